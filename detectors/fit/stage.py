"""One stage of the fit: features, a small network, and what its outputs mean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from depthmark.detectors.compiled import kernel
from depthmark.detectors.fit.network import Layer, run_network, widths
from depthmark.detectors.fit.probes import Patches, read_features
from depthmark.detectors.fit.shape import Shape, lay, move
from depthmark.detectors.range_image import RangeImage

Vector = tuple[float, float, float]
STILL: Vector = (0.0, 0.0, 0.0)

_LARGEST_LOG_ERROR = 5.0


@dataclass(slots=True, eq=False)
class Fit:
    """A stage's result for one face.

    `errors_mm` (n,) are the points' expected errors, and `log_odds` are those of there being a face
    with the shape on it. `values` are all of the network's, from its features to its outputs.
    `error_terms` replace the model's own where an adaptation applied.
    """

    shape: Shape
    errors_mm: np.ndarray
    log_odds: float
    values: np.ndarray
    error_terms: tuple[float, float] | None = None

    def second(self, log_odds: float) -> None:
        """Take the mean with an earlier verdict: coarse and fine stages fall for other things."""
        self.log_odds = (self.log_odds + log_odds) / 2


@dataclass(frozen=True, eq=False)
class Stage:
    """A `rigid` stage starts from the mean face in the given pose, so that no error builds up.

    The last of its `layers` gives a step for `move`, each point's log error, and the log odds.
    """

    patches: Patches
    layers: tuple[Layer, ...]
    rigid: bool

    def __call__(self, image: RangeImage, start: Shape, drift_mm: Vector = STILL) -> Fit:
        """The fit that begins at `start`, shifted by `drift_mm`."""
        patches, weights, biases, width = self._for_kernel
        shape = Shape(start.axes.copy(), start.points.copy())
        errors_mm = np.empty(len(shape.points), np.float32)
        values = np.empty((1, width), np.float32)
        log_odds = _run(
            image[:], patches, weights, biases, self.rigid, drift_mm, *shape, errors_mm, values
        )
        return Fit(shape, errors_mm, log_odds, values[0])

    @cached_property
    def _for_kernel(self) -> tuple[tuple, tuple, tuple, int]:
        """Its arrays in plain tuples, which numba takes fastest, and its count of values."""
        weights, biases = zip(*self.layers, strict=True)
        return self.patches[:], weights, biases, sum(widths(self.layers))


@kernel
def _run(
    image: tuple[np.ndarray, float, float, float, float, float],
    patches: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    weights: tuple[np.ndarray, ...],
    biases: tuple[np.ndarray, ...],
    rigid: bool,
    drift_mm: Vector,
    axes: np.ndarray,
    points: np.ndarray,
    errors_mm: np.ndarray,
    values: np.ndarray,
) -> float:
    """One call does it all: between live frames the caches go cold, and Python suffers most."""
    for n in range(len(points)):
        for axis in range(3):
            points[n, axis] += drift_mm[axis]
    if rigid:
        lay(axes, points, patches[-1], points)
    face = axes, points, values[0]
    read_features(*(image + patches + face))
    run_network(weights, biases, values)
    outputs = values[0, -len(biases[-1]) :]
    move(axes, points, outputs)
    for n in range(len(points)):
        errors_mm[n] = np.exp(min(outputs[n - 1 - len(points)], _LARGEST_LOG_ERROR))
    return outputs[-1]
