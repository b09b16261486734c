"""One person's shape, from every view of them so far, and the signature that it gives."""

import math

import numpy as np

from depthmark.detectors.compiled import entry
from depthmark.detectors.surface import layout as at
from depthmark.detectors.surface.fitting import View, take_step
from depthmark.detectors.surface.model import Metric

_LEAST_RATE = 1 / 200  # so that a long stay in one pose does not outweigh all that follows


class Portrait:
    """The mean `identity` (i,) of some views, by their worth."""

    def __init__(self, metric: Metric, view: View) -> None:
        self._metric, self._worth = metric, _worth(view)
        self.identity = view.estimate[at.IDENTITY].copy()

    def add(self, view: View) -> None:
        worth = _worth(view)
        self._worth = (1 - _LEAST_RATE) * self._worth + worth
        self.identity += worth / self._worth * (view.estimate[at.IDENTITY] - self.identity)

    @property
    def signature(self) -> np.ndarray:
        return signature_of(self.identity, self._metric)

    def impose_on(self, view: View) -> None:
        """Give `view` this identity, with the pose and expression that then explain its depth."""
        _impose(self.identity, self._metric.steadying, view)


def signature_of(identities: np.ndarray, metric: Metric) -> np.ndarray:
    """Unit vectors (..., k) for `identities` (..., i)."""
    embedded = identities @ metric.embedding[:-1] + metric.embedding[-1]
    return embedded / np.sqrt(np.vecdot(embedded, embedded))[..., None]


def _worth(view: View) -> float:
    """What a view tells beyond what is known of every face, whose weights have an error of 1."""
    information = math.exp(-2 * view.estimate.item(at.LOG_ERROR)) - 1
    return max(information, 0.05) * view.estimate.item(at.UNCOVERED) ** 2 + 1e-6


@entry
def _impose(identity: np.ndarray, steadying: np.ndarray, view: View) -> None:
    weights, errors = view.estimate, np.empty(len(identity), np.float32)
    for i in range(len(identity)):
        errors[i] = weights[at.IDENTITY.start + i] - identity[i]
    for i in range(len(identity)):
        for j in range(at.CORRECTED):
            weights[j] -= errors[i] * steadying[i, j]
    take_step(view.pose, weights)
