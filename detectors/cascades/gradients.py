"""From raw depth to the paper's four gradient images, and their integral images.

Depth gives scale, so the images are made on patches whose cells have one size in millimetres, and
hold slopes. Nothing is smoothed and no hole is filled.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from depthmark.detectors.compiled import entry, helper
from depthmark.detectors.range_image import RangeImage, pixel_index, read_mm, upright_shape

GRADIENTS = ("y-gradient", "x-gradient", "mirrored x-gradient", "x-abs-gradient")
Y_GRADIENT, X_GRADIENT, MIRRORED_X_GRADIENT, X_ABS_GRADIENT = range(4)
STEEPEST = 3.0  # slopes are cut off here, so that a spike or an outline weighs little
DEEPEST_MM = 130.0  # what lies further before or behind a patch's centre is not the same head
_EDGE_MM = 40.0


class GradientPatches(NamedTuple):
    """Square patches of n by n cells around k `centres` (k, 3), parallel to the image plane.

    `heights` (k, n + 2, n + 2) is depth less the centre's, with a border for the gradients and NaN
    in holes. `integrals` (k, 4, n + 1, n + 1) are those of the GRADIENTS.
    """

    centres: np.ndarray
    cell_mm: float
    heights: np.ndarray
    integrals: np.ndarray

    @property
    def gradients(self) -> np.ndarray:
        """The images themselves (k, 4, n, n), which only people look at."""
        return np.diff(np.diff(self.integrals, axis=2), axis=3).clip(-STEEPEST, STEEPEST)


def cut_patches(
    image: RangeImage, centres: np.ndarray, cell_mm: float, reach: int
) -> GradientPatches:
    """Patches that extend `reach` cells to each side of `centres` (k, 3 or more)."""
    count, size = len(centres), 2 * reach + 1
    patches = GradientPatches(
        centres=np.array(centres[:, :3], np.float32, order="C"),
        cell_mm=float(cell_mm),
        heights=np.empty((count, size + 2, size + 2), np.float32),
        integrals=np.empty((count, 4, size + 1, size + 1), np.float32),
    )
    _fill(image, patches)
    return patches


_CELLS = 512  # that are resampled together


@entry
def _fill(image: RangeImage, patches: GradientPatches) -> None:
    cells = max(_CELLS, patches.heights.shape[1])
    pixels, scratch = np.empty((2, 4 * cells), np.int32), np.empty((2, 4 * cells), np.float32)
    for patch in range(len(patches.centres)):
        heights = patches.heights[patch]
        band = cells // len(heights)
        for first in range(0, len(heights), band):
            rows = first, min(first + band, len(heights))
            _resample(image, patches, patch, rows, pixels, scratch)
        _integrate_slopes(heights, patches.cell_mm, patches.integrals[patch], scratch[0])


@helper
def _resample(
    image: RangeImage,
    patches: GradientPatches,
    patch: int,
    band: tuple[int, int],
    pixels: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Fill the heights of one patch in a `band` of rows, each from the four pixels around it."""
    (height, width), size, z = (
        upright_shape(image),
        patches.heights.shape[1],
        patches.centres[patch, 2],
    )
    du, dv = f32(patches.cell_mm * image.fx / z), f32(patches.cell_mm * image.fy / z)
    first_u = f32(patches.centres[patch, 0] * image.fx / z + image.cx - size // 2 * du)
    first_v = f32(patches.centres[patch, 1] * image.fy / z + image.cy - size // 2 * dv)
    count, per_size = (band[1] - band[0]) * size, f32(1 / size)
    columns, rows, taps = pixels[0], pixels[1], scratch[0]
    acrosses, downs = scratch[1], scratch[1, count:]
    for i in range(count):
        line = np.floor((f32(i) + f32(0.5)) * per_size)
        u = first_u + (f32(i) - line * f32(size)) * du
        v = first_v + (line + f32(band[0])) * dv
        column, row = pixel_index(u), pixel_index(v)
        inside = (column >= 0) & (column < width - 1) & (row >= 0) & (row < height - 1)
        columns[i], rows[i] = column if inside else np.int32(-2), row
        acrosses[i], downs[i] = u - f32(column), v - f32(row)
    _copy_on(columns, rows, count)
    _copy_on(rows, columns, 2 * count)
    read_mm(image, columns, rows, 4 * count, taps)
    heights = patches.heights[patch].reshape(-1)[band[0] * size :]
    second, third, fourth = taps[count:], taps[2 * count :], taps[3 * count :]
    for i in range(count):
        a, b, c, d, across, down = taps[i], second[i], third[i], fourth[i], acrosses[i], downs[i]
        upper, lower = a + (b - a) * across, c + (d - c) * across
        z_mm = upper + (lower - upper) * down
        if abs(a - d) + abs(b - c) + abs(a - b) > f32(_EDGE_MM):  # a blend would invent a surface
            upper, lower = (b, d) if across > f32(0.5) else (a, c)
            z_mm = lower if down > f32(0.5) else upper
        seen = (z_mm > f32(0)) & (abs(z_mm - z) < f32(DEEPEST_MM))
        heights[i] = z_mm - z if seen else f32(np.nan)


@helper
def _copy_on(stepped: np.ndarray, kept: np.ndarray, count: int) -> None:
    """Add the neighbours of the first `count` pixels after them: one further on in `stepped`."""
    further, same = stepped[count:], kept[count:]
    for i in range(count):
        further[i], same[i] = stepped[i] + 1, kept[i]


@helper
def _integrate_slopes(
    heights: np.ndarray, cell_mm: float, integrals: np.ndarray, scratch: np.ndarray
) -> None:
    """As in the paper, a surface that comes nearer to the right, or downwards, is bright."""
    scale, white, zero, size = f32(0.5 / cell_mm), f32(STEEPEST), f32(0), len(heights) - 2
    down, across, steep = scratch, scratch[size:], scratch[2 * size :]
    for kind in range(4):
        for i in range(size + 1):
            integrals[kind, 0, i] = integrals[kind, i, 0] = 0
    for row in range(size):
        for i in range(size):
            slope = (heights[row, i + 1] - heights[row + 2, i + 1]) * scale
            down[i] = _cut(slope) if slope == slope else zero
            slope = (heights[row + 1, i] - heights[row + 1, i + 2]) * scale
            across[i] = _cut(slope) if slope == slope else zero
            steep[i] = abs(_cut(slope)) if slope == slope else white
        y = x = absolute = zero
        for i in range(size):
            y, x, absolute = y + down[i], x + across[i], absolute + steep[i]
            down[i], across[i], steep[i] = y, x, absolute
        _add_row(integrals[Y_GRADIENT], row, down, f32(1))
        _add_row(integrals[X_GRADIENT], row, across, f32(1))
        _add_row(integrals[MIRRORED_X_GRADIENT], row, across, f32(-1))
        _add_row(integrals[X_ABS_GRADIENT], row, steep, f32(1))


@helper
def _cut(slope: f32) -> f32:
    return f32(STEEPEST) if slope > f32(STEEPEST) else max(slope, f32(-STEEPEST))


@helper
def _add_row(integral: np.ndarray, row: int, running_sums: np.ndarray, sign: f32) -> None:
    above, below = integral[row, 1:], integral[row + 1, 1:]
    for i in range(len(below)):
        below[i] = above[i] + sign * running_sums[i]
