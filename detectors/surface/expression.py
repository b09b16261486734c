"""One face's expression, under ARKit's names."""

import numpy as np
from numpy import float32 as f32

from depthmark.detectors.compiled import entry, helper
from depthmark.detectors.surface import layout as at
from depthmark.detectors.surface.fitting import View
from depthmark.detectors.surface.model import Actions

_MOST_AT_REST = 0.3  # what stays above this is an expression that is held, and not a face's build
_VIEWS_TO_TRUST = 15
_LEAST_GAIN = 0.25
# What is kept of each weight: its last value, a slow mean of that, and the least of that mean.
_SMOOTH, _SLOW, _LOWEST = range(3)


class Expression:
    """Weights that are 0 for this face at rest, which is the least that it has been seen to do."""

    def __init__(self, actions: Actions, smooth: bool) -> None:
        self._actions, self._names, self._smooth = actions, actions.names.tolist(), bool(smooth)
        self._memory, self._views = np.empty((3, len(self._names)), f32), 0

    def __call__(self, view: View) -> dict[str, float]:
        weights, (_, mixing, resting) = np.empty(len(self._names)), self._actions
        _read(view.estimate, mixing, resting, self._views, self._smooth, self._memory, weights)
        self._views += 1
        return dict(zip(self._names, weights.tolist(), strict=True))


@helper
def following(squared_step: f32, jitter: f32) -> f32:
    """The share of a step to take: a little of what may be `jitter`, and all of a real move."""
    return min(f32(_LEAST_GAIN) + squared_step / (f32(9) * jitter * jitter), f32(1))


@entry
def _read(
    estimate: np.ndarray,
    mixing: np.ndarray,
    resting: np.ndarray,
    views: int,
    smooth: bool,
    memory: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Fill `weights` (a,), and bring `memory` (3, a) of that many earlier `views` up to date."""
    log_noise, log_bias = estimate[at.LOG_NOISE], estimate[at.LOG_BIAS]
    for a in range(len(weights)):
        weight = f32(0)
        for e in range(len(mixing)):
            weight += estimate[at.EXPRESSION.start + e] * mixing[e, a]
        usual = resting[0, a] * log_noise + resting[1, a] * log_bias + resting[2, a]
        usual = min(max(usual, f32(0.01)), f32(0.5))
        if views and smooth:
            step = weight - memory[_SMOOTH, a]
            weight = memory[_SMOOTH, a] + following(step * step, usual / f32(2)) * step
        slow = memory[_SLOW, a] + f32(0.15) * (weight - memory[_SLOW, a]) if views else weight
        lowest = min(memory[_LOWEST, a], slow) if views else min(slow, f32(_MOST_AT_REST))
        memory[_SMOOTH, a], memory[_SLOW, a], memory[_LOWEST, a] = weight, slow, lowest
        rest = usual + max(lowest - usual / f32(2), f32(0)) * views / (views + _VIEWS_TO_TRUST)
        weights[a] = min(max((weight - rest) / (1 - rest), 0), 1)
