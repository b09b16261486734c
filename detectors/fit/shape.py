"""The state of the fit, and the ways in which it moves."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from depthmark.detectors.compiled import helper, kernel
from depthmark.detectors.face import PRONASALE
from depthmark.detectors.fit.outputs import POSE_STEP

# A turn or a change of size is stated as how far it moves a point this far from the face's centre.
LEVER_MM = 50.0

_AGREEMENT_MM = 8.0


class Shape(NamedTuple):
    """One face, as float32 in the upright camera's frame.

    `axes` (3, 3) is the head's rotation times its size, the mean face's being 1. `points` (n, 3)
    are its landmarks in millimetres.
    """

    axes: np.ndarray
    points: np.ndarray

    @property
    def nose_mm(self) -> list[float]:
        return self.points[PRONASALE].tolist()


def facing_camera(nose_mm: Sequence[float], mean_points: np.ndarray) -> Shape:
    """The upright mean face (n, 3) that looks at the camera, with its nose at `nose_mm`."""
    shape, (x, y, z) = Shape(np.empty((3, 3), np.float32), np.empty_like(mean_points)), nose_mm
    _face_camera(x, y, z, mean_points, *shape)
    return shape


@kernel
def _face_camera(
    x: float, y: float, z: float, mean_points: np.ndarray, axes: np.ndarray, points: np.ndarray
) -> None:
    """The rotation turns z towards the nose, and keeps x level."""
    length, level = np.sqrt(x * x + y * y + z * z), np.sqrt(x * x + z * z)
    axes[0, 0], axes[0, 1], axes[0, 2] = z / level, -x * y / (level * length), x / length
    axes[1, 0], axes[1, 1], axes[1, 2] = 0, level / length, y / length
    axes[2, 0], axes[2, 1], axes[2, 2] = -x / level, -y * z / (level * length), z / length
    for n in range(len(points)):
        points[n, 0], points[n, 1], points[n, 2] = x, y, z
        for row in range(3):
            for axis in range(3):
                offset_mm = mean_points[n, axis] - mean_points[PRONASALE, axis]
                points[n, row] += axes[row, axis] * offset_mm


def drawn_to(shape: Shape, hits_mm: np.ndarray) -> Shape:
    """`shape`, with its first m points half way to those `hits_mm` (m, 3) that agree."""
    points = shape.points.tolist()
    for n, ((x, y, z), (a, b, c)) in enumerate(zip(points, hits_mm.tolist(), strict=False)):
        if math.hypot(a - x, b - y, c - z) < _AGREEMENT_MM:
            points[n] = (x + a) / 2, (y + b) / 2, (z + c) / 2
    return Shape(shape.axes, np.array(points, np.float32))


@helper
def lay(axes: np.ndarray, points: np.ndarray, centred: np.ndarray, laid: np.ndarray) -> None:
    """Fill `laid` (m, 3) with the face `centred` (m, 3), in a shape's pose. It may be `points`."""
    for row in range(3):
        centre = 0.0
        for n in range(len(points)):
            centre += points[n, row] / len(points)
        a, b, c = axes[row, 0], axes[row, 1], axes[row, 2]
        for n in range(len(centred)):
            laid[n, row] = centre + a * centred[n, 0] + b * centred[n, 1] + c * centred[n, 2]


@helper
def move(axes: np.ndarray, points: np.ndarray, step_mm: np.ndarray) -> None:
    """Move a shape in place by `step_mm`: a turn (3), growth (1), then each point's shift (3n).

    All are in the head's frame.
    """
    x, y, z = step_mm[0] / LEVER_MM, step_mm[1] / LEVER_MM, step_mm[2] / LEVER_MM
    angle = np.sqrt(x * x + y * y + z * z) + 1e-9
    x, y, z = x / angle, y / angle, z / angle
    sin, cos, growth = np.sin(angle), np.cos(angle), np.exp(step_mm[3] / LEVER_MM)
    for row in range(3):
        a, b, c = axes[row, 0], axes[row, 1], axes[row, 2]
        along = (a * x + b * y + c * z) * (1 - cos)  # Rodrigues' formula
        axes[row, 0] = growth * (a * cos + (b * z - c * y) * sin + x * along)
        axes[row, 1] = growth * (b * cos + (c * x - a * z) * sin + y * along)
        axes[row, 2] = growth * (c * cos + (a * y - b * x) * sin + z * along)
        for n in range(len(points)):
            shift_mm = step_mm[POSE_STEP + 3 * n :]
            points[n, row] += a * shift_mm[0] + b * shift_mm[1] + c * shift_mm[2]
