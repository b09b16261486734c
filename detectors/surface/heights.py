"""How far the measured surface lies above given points of a face."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from depthmark.detectors.compiled import helper, kernel, three
from depthmark.detectors.fit.shape import Shape
from depthmark.detectors.range_image import RangeImage, pixel_index, read_mm

_REACH_MM = 20.0  # along the line of sight: beyond it lies an occluder or the background


class Heights(NamedTuple):
    """For each of n points, `mm` is the distance along its normal, in the mean face's millimetres.

    `facing` is the cosine between that normal and the way to the camera, `found` the share of its
    four taps that met a surface, and `rough_mm` how far those are from lying in a plane.
    """

    mm: np.ndarray
    facing: np.ndarray
    found: np.ndarray
    rough_mm: np.ndarray


@kernel
def read_heights(
    image: RangeImage, pose: Shape, points: np.ndarray, normals: np.ndarray, spacing_mm: f32
) -> Heights:
    """Those at `points` (3n,) of the head's frame, all x and then y and z, with `normals` (3n,).

    The `pose` has one point, which is that frame's origin. Four taps `spacing_mm` apart count
    equally, which halves the noise. With no spacing, they are interpolated at the point itself.
    """
    count, (axes, origin) = len(normals) // 3, pose
    heights = np.empty(5 * count, f32)
    above, facing = heights[:count], heights[count : 2 * count]
    found, rough = heights[2 * count : 3 * count], heights[3 * count : 4 * count]
    aside = heights[4 * count :]  # what the surface rises by between a point and its taps' middle
    pixels, taps = np.empty(8 * count, np.int32), np.empty(4 * count, f32)
    columns, rows = pixels[: 4 * count], pixels[4 * count :]
    fx, fy, cx, cy = f32(image.fx), f32(image.fy), f32(image.cx), f32(image.cy)
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = three(axes, 0), three(axes, 1), three(axes, 2)
    ox, oy, oz = three(origin, 0)
    per_size = f32(1) / np.sqrt(xx * xx + xy * xy + xz * xz)
    spread = spacing_mm * fx / oz + f32(0.5)
    stride = np.int32(spread if 1 < spread < 1000 else f32(1))
    margin = f32(0.5) * f32(stride - 1)

    pxs, pys, pzs = points[:count], points[count:], points[2 * count :]
    nxs, nys, nzs = normals[:count], normals[count:], normals[2 * count :]
    # The camera, in the head's frame and at the head's size.
    eye_x = -(xx * ox + yx * oy + zx * oz) * per_size * per_size
    eye_y = -(xy * ox + yy * oy + zy * oz) * per_size * per_size
    eye_z = -(xz * ox + yz * oy + zz * oz) * per_size * per_size
    for i in range(count):
        px, py, pz = pxs[i], pys[i], pzs[i]
        z = oz + zx * px + zy * py + zz * pz
        per_z = f32(1) / z if z > f32(0) else f32(np.nan)
        above[i] = z
        found[i] = (ox + xx * px + xy * py + xz * pz) * per_z * fx + cx - margin
        rough[i] = (oy + yx * px + yy * py + yz * pz) * per_z * fy + cy - margin
    for i in range(count):
        towards = nxs[i] * (eye_x - pxs[i]) + nys[i] * (eye_y - pys[i]) + nzs[i] * (eye_z - pzs[i])
        facing[i] = towards / (above[i] * per_size) if above[i] > f32(0) else f32(-1)
    even = spacing_mm > 0
    for i in range(count):
        column, row = pixel_index(found[i]), pixel_index(rough[i])
        inside = (column >= 0) & (row >= 0)
        across, down = found[i] - f32(column), rough[i] - f32(row)
        right_way = (xx * nxs[i] + xy * nys[i] + xz * nzs[i]) * (f32(0.5) - across) / fx
        down_way = (yx * nxs[i] + yy * nys[i] + yz * nzs[i]) * (f32(0.5) - down) / fy
        rise = (right_way + down_way) * above[i] * per_size * per_size
        aside[i] = rise if inside & even else f32(0)
        found[i] = across if inside & (not even) else f32(0.5)
        rough[i] = down if inside & (not even) else f32(0.5)
        columns[i], rows[i] = column if inside else np.int32(-1 - stride), row
    _repeat(columns, count, stride)
    _repeat(rows, count, np.int32(0))
    _repeat(columns, 2 * count, np.int32(0))
    _repeat(rows, 2 * count, stride)
    read_mm(image, columns, rows, 4 * count, taps)

    first, right, below, last = taps[:count], taps[count:], taps[2 * count :], taps[3 * count :]
    for i in range(count):
        z, across, down = above[i], found[i], rough[i]
        a, a_share = _tap(first[i], z, (f32(1) - across) * (f32(1) - down))
        b, b_share = _tap(right[i], z, across * (f32(1) - down))
        c, c_share = _tap(below[i], z, (f32(1) - across) * down)
        d, d_share = _tap(last[i], z, across * down)
        share = a_share + b_share + c_share + d_share
        nearer_mm = (a * a_share + b * b_share + c * c_share + d * d_share) / (share + f32(1e-6))
        above[i] = nearer_mm * facing[i] * per_size + aside[i] * share
        found[i], rough[i] = share, abs(a - b - c + d)
    return Heights(above, facing, found, rough)


@helper
def _repeat(pixels: np.ndarray, count: int, step: np.int32) -> None:
    further = pixels[count:]
    for i in range(count):
        further[i] = pixels[i] + step


@helper
def _tap(tap_mm: f32, point_mm: f32, share: f32) -> tuple[f32, f32]:
    """How much nearer a tap is than its point, and its share, if it is on the face."""
    near = (tap_mm > f32(0)) & (abs(point_mm - tap_mm) < f32(_REACH_MM))
    return point_mm - tap_mm if near else f32(0), share if near else f32(0)
