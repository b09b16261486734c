"""Whether a face is still the person whom its id was given to."""

import math

import numpy as np

from depthmark.detectors.compiled import entry, three
from depthmark.detectors.face import LANDMARKS
from depthmark.detectors.fit.stage import Fit
from depthmark.detectors.surface import layout as at
from depthmark.detectors.surface.fitting import View
from depthmark.detectors.surface.model import Metric
from depthmark.detectors.surface.portrait import Portrait

ABRUPT_MM = 1.9  # few people are so alike that their landmarks' distances differ by less

# Squared distances between views, in the metric's units, as they are for real people whom it has
# not seen. A view's scatter is its distance from the mean of that person's.
_LEAST_SCATTER, _SAME_PERSON, _PER_SCATTER = 46.0, 35.0, 1.1
_LEAST_RATE = 0.1

# A sensor's bias in pixels. From the first, noise no longer averages out, and scatter rises.
_SHARP, _SOFTEST = 0.36, 0.55

_TELLING = 1.5  # after landmarks change by so many expected errors, one strange view is enough
_MOST_BENEFIT = 0.6
_COUNT = len(LANDMARKS)


class Identity:
    """A person's portrait, and how much one view of them strays from the next."""

    def __init__(self, metric: Metric, view: View) -> None:
        self._metric, self._portrait = metric, Portrait(metric, view)
        self._embedding, self._latest = metric.embedding[:-1], view.estimate[at.IDENTITY].copy()
        self._views, self._scatter = 1, 0.0
        self._uncovered = view.estimate.item(at.UNCOVERED)
        self._blur = _blur(view)
        self._doubt, self._benefit = 0.0, _MOST_BENEFIT

    @property
    def doubted(self) -> bool:
        """Whether the last view was too strange to accept, but not enough to refuse."""
        return self._doubt > 0

    def portrait_for(self, view: View | None) -> Portrait:
        """What is known of the face in the last `view`. In doubt, that is the view alone."""
        return Portrait(self._metric, view) if view and self.doubted else self._portrait

    def strangeness(self, view: View, *, lenient: bool = False) -> float:
        """How unlike both the portrait and the last view `view` is. Under 1 is the same person.

        If `lenient`, it allows for how much more of the face is covered than was before.
        """
        own, least = view.estimate[at.IDENTITY], _LEAST_SCATTER * self._softness
        views_own = max(self._scatter, least)
        # The portrait has averaged out only what was seen to vary.
        portraits_own = views_own - self._scatter * (1 - 1 / self._views)
        if lenient:
            views_own /= min(max(view.estimate.item(at.UNCOVERED) / self._uncovered, 0.4), 1) ** 2
        nearest = min(
            self._distance(own, known) for known in (self._portrait.identity, self._latest)
        )
        return nearest / (_SAME_PERSON + _PER_SCATTER * (views_own + portraits_own))

    def holds_for(self, view: View, change: float = 0.0) -> bool:
        """Whether a face keeps its id, whose landmarks changed by so many expected errors.

        Noise makes a view strange now and then. So the less the landmarks changed, the more benefit
        of the doubt it gets, and a run of views may exceed even that by as much again in all.
        """
        benefit = min(max(_TELLING * self._softness / (change + 1e-6) - 1, 0), self._benefit)
        excess = self.strangeness(view, lenient=True) - 1 - benefit
        if excess <= 0:
            self.add(view)
            return True
        self._doubt, self._benefit = self._doubt + excess, benefit
        return self._doubt <= benefit

    def add(self, view: View) -> None:
        """Take `view` to be of this person."""
        own, rate = view.estimate[at.IDENTITY].copy(), max(1 / self._views, _LEAST_RATE)
        self._scatter += rate * (self._distance(own, self._latest) / 2 - self._scatter)
        self._uncovered += _LEAST_RATE * (view.estimate.item(at.UNCOVERED) - self._uncovered)
        self._blur += rate / 2 * (_blur(view) - self._blur)
        self._latest, self._views = own, self._views + 1
        self._doubt, self._benefit = 0.0, _MOST_BENEFIT
        self._portrait.add(view)

    @property
    def _softness(self) -> float:
        return max(self._blur / _SHARP, 1)

    def _distance(self, one: np.ndarray, other: np.ndarray) -> float:
        gap = (one - other) @ self._embedding
        return float(gap @ gap)


def _blur(view: View) -> float:
    in_pixels = math.exp(view.estimate.item(at.LOG_BIAS) - view.estimate.item(at.LOG_PIXEL))
    return min(in_pixels, _SOFTEST)


def shape_change_mm(before: Fit, after: Fit) -> float:
    """How much a face's landmarks moved against each other. Pose does not count."""
    if len(before.remaining) != len(after.remaining):  # a budget coarsened one of them
        return 0.0
    return _change_mm(before.shape.points, after.shape.points, after.errors_mm)


@entry
def _change_mm(before_mm: np.ndarray, after_mm: np.ndarray, errors_mm: np.ndarray) -> float:
    """The RMS change in the distances between landmarks, of which the surest count most."""
    total = weights = np.float32(1e-12)
    for i in range(_COUNT):
        (x, y, z), (p, q, r) = three(before_mm, i), three(after_mm, i)
        for j in range(i):
            (a, b, c), (d, e, f) = three(before_mm, j), three(after_mm, j)
            change_mm = np.sqrt((x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2)
            change_mm -= np.sqrt((p - d) ** 2 + (q - e) ** 2 + (r - f) ** 2)
            weight = np.float32(1) / (errors_mm[i] * errors_mm[j]) ** 2
            total, weights = total + weight * change_mm**2, weights + weight
    return np.sqrt(total / weights)
