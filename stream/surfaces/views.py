"""The views in which a face on a surface is sought. A round is a set of them, at one scale."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import product

import numpy as np

from depthmark.stream.frame import Frame
from depthmark.stream.surfaces.surface import Surface

_HEAD_MM = 350.0  # corner to corner, as are the next two
_SMALLEST_MM, _LARGEST_MM = 110.0, 3200.0  # a child's face alone; a person with arms out
# Sizes to try for a surface of no known unit, the likeliest first. The detector spans each step.
_TRIAL_SIZES_MM = (350, 490, 250, 690, 180, 960, 1350, 1900, 2650)
_SENSOR_RANGE_MM = (150.0, 6000.0)
_WIDEST_VIEW = np.cos(np.radians(75))  # of a sensor, from its axis

Round = Iterable[Frame]


def at_scales(
    surface: Surface, scales: Iterable[float], sensors: list[np.ndarray]
) -> Iterator[Round]:
    """From the positions (3,) where `sensors` may have stood, along the axes, and at a slant."""
    scales = [scale for scale in scales if surface.size * scale > _SMALLEST_MM]
    for position, scale in product(sensors, scales):
        yield _as_sensed(surface, position, scale)
    scales = [scale for scale in scales if surface.size * scale < _LARGEST_MM]
    scales.sort(key=lambda scale: abs(np.log(surface.size * scale / _HEAD_MM)))
    for rotations, scale in product(_rotations(), scales):
        yield (surface.from_outside(rotation, scale) for rotation in rotations)


def at_any_scale(surface: Surface) -> Iterator[Round]:
    for rotations, size_mm in product(_rotations(), _TRIAL_SIZES_MM):
        yield (surface.from_outside(rotation, size_mm / surface.size) for rotation in rotations)


def _as_sensed(surface: Surface, position: np.ndarray, scale: float) -> Round:
    """Nothing, unless it all lies on one side of `position`, and within a sensor's range."""
    offsets = surface.samples - position
    rays = offsets / (np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-30)
    ahead = rays.mean(axis=0) / (np.linalg.norm(rays.mean(axis=0)) + 1e-30)
    nearest_mm = float(np.quantile(offsets @ ahead, 0.002)) * scale
    in_range = _SENSOR_RANGE_MM[0] < nearest_mm < _SENSOR_RANGE_MM[1]
    if in_range and np.quantile(rays @ ahead, 0.02) > _WIDEST_VIEW:
        for rotation in _looking(ahead):
            yield surface.from_point(rotation, position, scale, nearest_mm)


@cache
def _rotations() -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Cameras along the 6 axes; and in a cube's 26 directions, also rolled by 45 degrees."""
    square: list[np.ndarray] = []
    slanting: list[np.ndarray] = []
    for line in filter(any, product((0, -1, 1), repeat=3)):
        level, rolled = _looking(np.array(line) / np.linalg.norm(line))
        (square if np.count_nonzero(line) == 1 else slanting).append(level)
        slanting.append(rolled)
    return square, slanting


def _looking(ahead: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The axes (3, 3) of a camera that looks `ahead` (3,): level, and rolled by 45 degrees."""
    right = np.cross((0, -1, 0) if abs(ahead[1]) < 0.9 else (0, 0, 1), ahead)
    right /= np.linalg.norm(right)
    down = np.cross(ahead, right)
    rolled = np.array([right + down, down - right]) / np.sqrt(2)
    return np.column_stack([right, down, ahead]), np.column_stack([*rolled, ahead])
