"""The state of the fit, and the ways in which it moves."""

import math
from typing import NamedTuple

import numpy as np

from depthmark.detectors.compiled import helper
from depthmark.detectors.face import PRONASALE

# A turn or a change of size is stated as how far it moves a point this far from the face's centre.
LEVER_MM = 50.0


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


def facing_camera(noses_mm: np.ndarray, mean_points: np.ndarray) -> list[Shape]:
    """Upright mean faces (n, 3) that look at the camera, with noses at `noses_mm` (k, 3)."""
    axes = np.array([_towards(*nose_mm) for nose_mm in noses_mm.tolist()], np.float32)
    offsets_mm = mean_points - mean_points[PRONASALE]
    return list(map(Shape, axes, offsets_mm @ axes.mT + noses_mm[:, None].astype(np.float32)))


def _towards(x: float, y: float, z: float) -> list[list[float]]:
    """The rotation that turns z towards a point in front of the camera, and keeps x level."""
    length = math.hypot(x, y, z)
    x, y, z, level = x / length, y / length, z / length, math.hypot(x, z) / length
    return [[z / level, -x * y / level, x], [0, level, y], [-x / level, -y * z / level, z]]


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

    All are in the head's frame. Numbers after those are ignored.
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
            shift = a * step_mm[4 + 3 * n] + b * step_mm[5 + 3 * n] + c * step_mm[6 + 3 * n]
            points[n, row] += shift
