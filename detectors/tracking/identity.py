"""Whether a face is still the person whom its id was given to."""

import math

import numpy as np

from depthmark.detectors.compiled import entry, three
from depthmark.detectors.face import LANDMARKS
from depthmark.detectors.fit.stage import Fit, Vector
from depthmark.detectors.surface import layout as at
from depthmark.detectors.surface.fitting import View
from depthmark.detectors.surface.model import Metric
from depthmark.detectors.surface.portrait import Portrait

_ABRUPT_MM = 1.9  # few people are so alike that their landmarks' distances differ by less
_PER_JUMP = 0.3  # what a millimetre of unforeseen movement counts for

# Squared distances in the metric's units, as they are for real people whom it has not seen. A
# view's scatter is its distance from the mean of that person's. Two shapes of one person differ by
# their own scatters, and by the margin at most.
_LEAST_SCATTER, _MOST_ON_RETURN, _MOST_SCATTER, _MARGIN = 59.0, 70.0, 120.0, 57.0
_LEAST_RATE, _ENOUGH_VIEWS = 0.1, 5

# A sensor's bias in pixels. From the first, noise no longer averages out, and scatter rises.
_SHARP, _SOFTEST = 0.3, 0.43
_HALF_HIDDEN, _ALL_SHOWN = 0.4, 0.9  # shares of what usually shows of a face

_TELLING = 1.0  # in expected errors: after such a change, one strange view is enough
_MOST_BENEFIT = 0.6
_COUNT = len(LANDMARKS)


class Identity:
    """A person's portrait, and how much one view of them strays from the next."""

    def __init__(self, metric: Metric, view: View) -> None:
        self._metric, self._portrait = metric, Portrait(metric, view)
        self._embedding, self._latest = metric.embedding[:-1], view.estimate[at.IDENTITY].copy()
        self._views, self._scatter = 1, 0.0
        self._uncovered, self._blur = view.estimate.item(at.UNCOVERED), _blur(view)
        self._doubt, self._benefit = 0.0, _MOST_BENEFIT

    @property
    def doubted(self) -> bool:
        """Whether the last view was too strange to accept, but not enough to refuse."""
        return self._doubt > 0

    @property
    def sketchy(self) -> bool:
        """Whether it rests on so few views that their noise would cost the person their id."""
        return self._views < _ENOUGH_VIEWS

    @property
    def abrupt_mm(self) -> float:
        """The `change_mm` that calls for a view at once. A soft sensor's noise alone makes more."""
        return _ABRUPT_MM * max(self._blur / _SHARP, 1)

    def portrait_for(self, view: View | None) -> Portrait:
        """What is known of the face in the last `view`. In doubt, that is the view alone."""
        return Portrait(self._metric, view) if view and self.doubted else self._portrait

    def is_back(self, view: View) -> bool | None:
        """Whether `view` is of this person, who was lost. None if too much is covered to say.

        A new id costs less than a wrong one, so it allows for little noise, and only if seen.
        """
        scatter = min(max(self._scatter, _LEAST_SCATTER), _MOST_ON_RETURN)
        if self._strangeness(view, scatter) < 1:
            return True
        return None if self._strangeness(view, scatter, self._covering(view)) < 1 else False

    def distance_to(self, view: View) -> float:
        """The squared distance to the portrait or to the last view, whichever is less."""
        own = view.estimate[at.IDENTITY]
        return min(self._distance(own, one) for one in (self._portrait.identity, self._latest))

    def holds_for(self, view: View, change: float = 0.0) -> bool:
        """Whether a face keeps its id, whose landmarks changed by so many expected errors.

        Noise makes a view strange now and then. So the less the landmarks changed, the more benefit
        of the doubt it gets, and a run of views may exceed even that by as much again in all.
        """
        benefit = min(max(_TELLING * self._noisiness**2 / (change + 1e-6) - 1, 0), self._benefit)
        scatter = _LEAST_SCATTER * self._noisiness
        excess = self._strangeness(view, scatter, self._covering(view)) - 1 - benefit
        if excess <= 0:
            self.add(view)
            return True
        self._doubt, self._benefit = self._doubt + excess, benefit
        return self._doubt <= benefit

    def add(self, view: View) -> None:
        """Take `view` to be of this person."""
        own, rate = view.estimate[at.IDENTITY].copy(), max(1 / self._views, _LEAST_RATE)
        scatter = min(self._distance(own, self._latest) / 2, _MOST_SCATTER)
        self._scatter += rate * (scatter - self._scatter)
        self._uncovered += _LEAST_RATE * (view.estimate.item(at.UNCOVERED) - self._uncovered)
        self._blur += rate / 2 * (_blur(view) - self._blur)
        self._latest, self._views = own, self._views + 1
        self._doubt, self._benefit = 0.0, _MOST_BENEFIT
        self._portrait.add(view)

    def _strangeness(self, view: View, scatter: float, covering: float = 1.0) -> float:
        """Under 1 is the same person. Views have `scatter`, and this one `covering` times that."""
        averaged_out = min(self._scatter, scatter) * (1 - 1 / self._views)  # what was seen to vary
        return self.distance_to(view) / (covering * scatter + scatter - averaged_out + _MARGIN)

    def _covering(self, view: View) -> float:
        """How many times more a view strays for showing less of the face than is usual."""
        shown = view.estimate.item(at.UNCOVERED) / self._uncovered
        return (_ALL_SHOWN / min(max(shown, _HALF_HIDDEN), _ALL_SHOWN)) ** 2

    @property
    def _noisiness(self) -> float:
        """A view's scatter against the least, by what has been seen or by the sensor's blur."""
        return max(self._scatter / _LEAST_SCATTER, self._blur / _SHARP, 1)

    def _distance(self, one: np.ndarray, other: np.ndarray) -> float:
        gap = (one - other) @ self._embedding
        return float(gap @ gap)


def _blur(view: View) -> float:
    in_pixels = math.exp(view.estimate.item(at.LOG_BIAS) - view.estimate.item(at.LOG_PIXEL))
    return min(in_pixels, _SOFTEST)


def change_mm(before: Fit, after: Fit, drift_mm: Vector) -> float:
    """How abruptly a face changed that was expected to move by `drift_mm`: in shape, or in pose."""
    points_mm = before.shape.points, after.shape.points
    strain_mm, jump_mm = _changes_mm(*points_mm, after.errors_mm, drift_mm)
    comparable = len(before.remaining) == len(after.remaining)  # a budget may coarsen either
    return max(strain_mm * comparable, jump_mm * _PER_JUMP)


@entry
def _changes_mm(
    before_mm: np.ndarray, after_mm: np.ndarray, errors_mm: np.ndarray, drift_mm: Vector
) -> tuple[float, float]:
    """The RMS change of the landmarks' distances, of which the surest count most, and places."""
    strain = jump = weights = np.float32(1e-12)
    for i in range(_COUNT):
        (x, y, z), (p, q, r) = three(before_mm, i), three(after_mm, i)
        jump += (x + drift_mm[0] - p) ** 2 + (y + drift_mm[1] - q) ** 2 + (z + drift_mm[2] - r) ** 2
        for j in range(i):
            (a, b, c), (d, e, f) = three(before_mm, j), three(after_mm, j)
            gain_mm = np.sqrt((p - d) ** 2 + (q - e) ** 2 + (r - f) ** 2)
            gain_mm -= np.sqrt((x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2)
            weight = np.float32(1) / (errors_mm[i] * errors_mm[j]) ** 2
            strain, weights = strain + weight * gain_mm**2, weights + weight
    return np.sqrt(strain / weights), np.sqrt(jump / _COUNT)
