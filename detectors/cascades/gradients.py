"""From raw depth to the paper's four gradient images, and their integral images.

Depth gives scale, so the images are made on patches whose cells have one size in millimetres, and
hold slopes. Nothing is smoothed and no hole is filled.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from depthmark.detectors.compiled import kernel
from depthmark.detectors.range_image import RangeImage

GRADIENTS = ("y-gradient", "x-gradient", "mirrored x-gradient", "x-abs-gradient")
Y_GRADIENT, X_GRADIENT, MIRRORED_X_GRADIENT, X_ABS_GRADIENT = range(4)
STEEPEST = 3.0  # slopes are cut off here, so that a spike or an outline weighs little
DEEPEST_MM = 130.0  # what lies further before or behind a patch's centre is not the same head
_EDGE_MM = 40.0


class GradientPatches(NamedTuple):
    """Square patches of n by n cells around k `centres` (k, 3), parallel to the image plane.

    `heights` (k, n + 2, n + 2) is depth less the centre's, with a border for the gradients and NaN
    in holes. `gradients` is (k, 4, n, n), and `integrals` (k, 4, n + 1, n + 1).
    """

    centres: np.ndarray
    cell_mm: float
    heights: np.ndarray
    gradients: np.ndarray
    integrals: np.ndarray


def cut_patches(
    image: RangeImage, centres: np.ndarray, cell_mm: float, reach: int
) -> GradientPatches:
    """Patches that extend `reach` cells to each side of `centres` (k, 3 or more)."""
    count, size = len(centres), 2 * reach + 1
    centres = np.array(centres[:, :3], np.float32, order="C")
    heights = np.empty((count, size + 2, size + 2), np.float32)
    gradients = np.empty((count, 4, size, size), np.float32)
    integrals = np.empty((count, 4, size + 1, size + 1), np.float32)
    _resample(image, centres, cell_mm, heights)
    _differentiate(heights, cell_mm, gradients)
    _integrate(gradients, integrals)
    return GradientPatches(centres, cell_mm, heights, gradients, integrals)


@kernel
def _resample(image: RangeImage, centres: np.ndarray, cell_mm: float, heights: np.ndarray) -> None:
    """Fetching pixels has a loop of its own, so that the arithmetic is vectorised."""
    depth, size, one = image.depth, heights.shape[1], np.uint32(1)
    unit_mm, edge = f32(image.unit_mm), f32(_EDGE_MM / image.unit_mm)
    last_row, last_column = f32(depth.shape[0] - 1), f32(depth.shape[1] - 1)
    lefts, scratch = np.empty(size, np.uint32), np.empty((5, size), np.float32)
    shares, taps = scratch[0], scratch[1:]
    for patch in range(len(centres)):
        z = centres[patch, 2]
        du, dv = f32(cell_mm * image.fx / z), f32(cell_mm * image.fy / z)
        first_u = f32(centres[patch, 0] * image.fx / z + image.cx - size // 2 * du)
        first_v = f32(centres[patch, 1] * image.fy / z + image.cy - size // 2 * dv)
        for column in range(size):
            u = first_u + f32(column) * du
            inside = 0 <= u < last_column
            lefts[column] = np.int32(u) if inside else 0
            shares[column] = u - np.floor(u) if inside else np.nan
        for row in range(size):
            v, line = first_v + f32(row) * dv, heights[patch, row]
            if not (0 <= v < last_row and last_column > 0):
                for column in range(size):
                    line[column] = np.nan
                continue
            above, below, down = depth[int(v)], depth[int(v) + 1], v - np.floor(v)
            for column in range(size):
                left = lefts[column]
                taps[0, column], taps[1, column] = above[left], above[left + one]
                taps[2, column], taps[3, column] = below[left], below[left + one]
            for column in range(size):
                a, b, c, d = taps[0, column], taps[1, column], taps[2, column], taps[3, column]
                across = shares[column]
                upper, lower = a + (b - a) * across, c + (d - c) * across
                count = upper + (lower - upper) * down
                if abs(a - d) + abs(b - c) + abs(a - b) > edge:  # a blend would invent a surface
                    upper, lower = (b, d) if across > 0.5 else (a, c)
                    count = lower if down > 0.5 else upper
                height = count * unit_mm - z
                seen = (across == across) & (count > 0) & (abs(height) < f32(DEEPEST_MM))
                line[column] = height if seen else f32(np.nan)


@kernel
def _differentiate(heights: np.ndarray, cell_mm: float, gradients: np.ndarray) -> None:
    """As in the paper, a surface that comes nearer to the right, or downwards, is bright."""
    scale, white, zero = f32(0.5 / cell_mm), f32(STEEPEST), f32(0)
    size = gradients.shape[2]
    for patch in range(len(heights)):
        for row in range(size):
            for column in range(size):
                slope = (
                    heights[patch, row, column + 1] - heights[patch, row + 2, column + 1]
                ) * scale
                cut = white if slope > white else -white if slope < -white else slope
                gradients[patch, Y_GRADIENT, row, column] = cut if slope == slope else zero
            for column in range(size):
                slope = (
                    heights[patch, row + 1, column] - heights[patch, row + 1, column + 2]
                ) * scale
                cut = white if slope > white else -white if slope < -white else slope
                known = slope == slope
                gradients[patch, X_GRADIENT, row, column] = cut if known else zero
                gradients[patch, MIRRORED_X_GRADIENT, row, column] = -cut if known else zero
                gradients[patch, X_ABS_GRADIENT, row, column] = abs(cut) if known else white


@kernel
def _integrate(images: np.ndarray, integrals: np.ndarray) -> None:
    size = images.shape[2]
    for patch in range(len(images)):
        for kind in range(4):
            for column in range(size + 1):
                integrals[patch, kind, 0, column] = 0
            for row in range(size):
                total = f32(0)
                integrals[patch, kind, row + 1, 0] = 0
                for column in range(size):
                    total += images[patch, kind, row, column]
                    above = integrals[patch, kind, row, column + 1]
                    integrals[patch, kind, row + 1, column + 1] = above + total
