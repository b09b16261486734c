"""Smoothing that removes a still face's jitter and follows a moving one closely."""

import numpy as np

from depthmark.detectors.compiled import helper, kernel
from depthmark.detectors.fit.shape import Shape

_SPEED_CUTOFF_HZ = 1.5
_STILL_CUTOFF_HZ = 0.5
_ONE_HZ_SPEED = 11.0  # the speed, in expected errors a second, that raises the cutoff by 1 Hz


class Smoother:
    """The One Euro filter on one face's points.

    Here the cutoff rises with the square of the speed, and speed is measured against each point's
    expected error: a clean scan is hardly smoothed, and a noisy one much.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = Shape(shape.axes.copy(), shape.points.copy())
        self._last_points = shape.points.copy()
        self._velocities = np.zeros_like(self._last_points)

    def __call__(self, shape: Shape, errors_mm: np.ndarray, elapsed_s: float) -> Shape:
        """The smoothed shape, valid until the next call. `errors_mm` (n,) are those of `shape`."""
        _filter(*shape, errors_mm, elapsed_s, *self._shape, self._last_points, self._velocities)
        return self._shape


@helper
def _gain(cutoff_hz: float, elapsed_s: float) -> float:
    return 1 - np.exp(-2 * np.pi * cutoff_hz * elapsed_s)


@kernel
def _filter(
    axes: np.ndarray,
    points: np.ndarray,
    errors_mm: np.ndarray,
    elapsed_s: float,
    smooth_axes: np.ndarray,
    smooth_points: np.ndarray,
    last_points: np.ndarray,
    velocities: np.ndarray,
) -> None:
    speed_gain, mean_gain = _gain(_SPEED_CUTOFF_HZ, elapsed_s), 0.0
    for n in range(len(points)):
        squared_speed = 0.0
        for axis in range(3):
            velocity = (points[n, axis] - last_points[n, axis]) / elapsed_s
            velocities[n, axis] += speed_gain * (velocity - velocities[n, axis])
            last_points[n, axis] = points[n, axis]
            squared_speed += velocities[n, axis] ** 2
        # A hidden point's large error is no reason for it to trail behind the head.
        scale = _ONE_HZ_SPEED * min(errors_mm[n], 2.5)
        gain = _gain(_STILL_CUTOFF_HZ + squared_speed / scale**2, elapsed_s)
        for axis in range(3):
            smooth_points[n, axis] += gain * (points[n, axis] - smooth_points[n, axis])
        mean_gain += gain / len(points)
    for row in range(3):
        for column in range(3):
            smooth_axes[row, column] += mean_gain * (axes[row, column] - smooth_axes[row, column])
