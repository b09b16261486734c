"""The fit's features: how far the measured surface lies from where the shape expects it."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from depthmark.detectors.compiled import helper, kernel, three
from depthmark.detectors.face import LANDMARKS
from depthmark.detectors.fit.shape import Shape
from depthmark.detectors.range_image import RangeImage, pixel_index, read_mm

FEATURES_VERSION = 1  # a model holds the version that it was trained on
PATCH_SIDE = 8
PROBES = PATCH_SIDE**2
PATCH_FEATURES = 2 * PROBES
DESCRIPTION = 5 + 3 * len(LANDMARKS)  # how many features describe the shape itself

_REACH = 4  # in units of a patch's softness: beyond it lies an occluder or the background
_ACROSS, _DOWN, _Z, _FACING = range(0, 4 * PROBES, PROBES)  # of each probe, in one scratch array


class Patches(NamedTuple):
    """Small grids of probes on the mean face, each of which moves with one landmark.

    `anchors` (g,) are those landmarks. `probes` (g, 6, PROBES) hold each probe's offset from its
    anchor in mm, then the outward normal there. Distances are squashed from `softness_mm` (g,) on.
    `mean_points` (n, 3) are the mean face's landmarks, about their centre.
    """

    anchors: np.ndarray
    probes: np.ndarray
    spacing_mm: np.ndarray
    softness_mm: np.ndarray
    mean_points: np.ndarray


@kernel
def read_features(image: RangeImage, patches: Patches, shape: Shape, features: np.ndarray) -> None:
    """Fill the start of flat `features`: PATCH_FEATURES for each patch, then for the shape.

    A probe gives two numbers: its squashed distance to the surface along its normal, and whether it
    is hidden (1) or finds nothing (-1). A hole and a wall behind the head thus look the same.
    """
    axes, points, anchors = shape.axes, shape.points, patches.anchors
    fx, fy, cx, cy = f32(image.fx), f32(image.fy), f32(image.cx), f32(image.cy)
    pixels, scratch = np.empty((2, 4 * PROBES), np.int32), np.empty((2, 4 * PROBES), np.float32)
    columns, rows, taps, probed = pixels[0], pixels[1], scratch[0], scratch[1]
    size = np.sqrt(axes[0, 0] ** 2 + axes[0, 1] ** 2 + axes[0, 2] ** 2)
    pixel_mm = f32(abs(points[0, 2] / fx) / size)
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = three(axes, 0), three(axes, 1), three(axes, 2)
    for g in range(len(anchors)):
        ax, ay, az = three(points, anchors[g])
        # The line of sight in the head's frame, with the length that turns depth into distance.
        scale = f32(1) / (az * size * size)
        sight_x = (xx * ax + yx * ay + zx * az) * scale
        sight_y = (xy * ax + yy * ay + zy * az) * scale
        sight_z = (xz * ax + yz * ay + zz * az) * scale
        # Four taps, spread out to average the noise where pixels are finer than the probes.
        spread = f32(0.55) * patches.spacing_mm[g] / pixel_mm + f32(0.5)
        stride = np.int32(spread if 1 < spread < 1000 else f32(1))
        gap, margin = f32(1) / f32(stride), f32(0.5) * f32(stride - 1)
        grid = patches.probes[g]
        for p in range(PROBES):
            px, py, pz = grid[0, p], grid[1, p], grid[2, p]
            z = az + zx * px + zy * py + zz * pz
            per_z = f32(1) / z if z > f32(0) else f32(np.nan)
            u = (ax + xx * px + xy * py + xz * pz) * per_z * fx + cx - margin
            v = (ay + yx * px + yy * py + yz * pz) * per_z * fy + cy - margin
            column, row = pixel_index(u), pixel_index(v)
            inside = (column >= 0) & (row >= 0)
            probed[_ACROSS + p] = (u - f32(column) + margin) * gap if inside else f32(0)
            probed[_DOWN + p] = (v - f32(row) + margin) * gap if inside else f32(0)
            probed[_Z + p] = z
            facing = grid[3, p] * sight_x + grid[4, p] * sight_y + grid[5, p] * sight_z
            probed[_FACING + p] = -facing
            columns[p], rows[p] = column if inside else np.int32(-1 - stride), row
        for p in range(PROBES):
            columns[PROBES + p], rows[PROBES + p] = columns[p] + stride, rows[p]
        for p in range(2 * PROBES):
            columns[2 * PROBES + p], rows[2 * PROBES + p] = columns[p], rows[p] + stride
        read_mm(image, columns, rows, 4 * PROBES, taps)
        out, per_softness = features[g * PATCH_FEATURES :], f32(1) / patches.softness_mm[g]
        for p in range(PROBES):
            facing, z = probed[_FACING + p], probed[_Z + p]
            gain, s, t = (
                max(facing, f32(0.3)) * per_softness,
                probed[_ACROSS + p],
                probed[_DOWN + p],
            )
            a = _weigh(taps[p], z, gain, (f32(1) - s) * (f32(1) - t))
            b = _weigh(taps[PROBES + p], z, gain, s * (f32(1) - t))
            c = _weigh(taps[2 * PROBES + p], z, gain, (f32(1) - s) * t)
            d = _weigh(taps[3 * PROBES + p], z, gain, s * t)
            distance = (a[0] + b[0] + c[0] + d[0]) / (a[1] + b[1] + c[1] + d[1] + f32(0.02))
            seen = min(max(f32(4) * facing + f32(1), f32(0)), f32(1))
            out[p] = seen * f32(3) * distance / (f32(1.5) + abs(distance))
            out[PROBES + p] = a[2] + b[2] + c[2] + d[2]
    description = features[len(anchors) * PATCH_FEATURES :]
    _describe(axes, points, patches.mean_points, size, pixel_mm, description)


@helper
def _weigh(tap_mm: f32, probe_mm: f32, gain: f32, weight: f32) -> tuple[f32, f32, f32]:
    """One tap's part in the distance, in the weight of the taps that count, and in the outliers."""
    distance = (probe_mm - tap_mm) * gain
    missing = (tap_mm == f32(0)) | (not distance > f32(-_REACH))
    if missing:
        return f32(0), f32(0), -weight
    if distance > f32(_REACH):
        return f32(0), f32(0), weight
    return weight * distance, weight, f32(0)


@helper
def _describe(
    axes: np.ndarray,
    points: np.ndarray,
    mean_points: np.ndarray,
    size: f32,
    pixel_mm: f32,
    out: np.ndarray,
) -> None:
    """The line of sight, the sizes of head and pixel, and how the shape differs from the mean."""
    count = len(mean_points)
    x = y = z = f32(0)
    for n in range(count):
        x, y, z = (
            x + points[n, 0] / f32(count),
            y + points[n, 1] / f32(count),
            z + points[n, 2] / f32(count),
        )
    range_mm = np.sqrt(x * x + y * y + z * z)
    for axis in range(3):
        a, b, c = axes[0, axis] / size, axes[1, axis] / size, axes[2, axis] / size
        out[axis] = 3 * (a * x + b * y + c * z) / range_mm - (2.5 if axis == 2 else 0)
        for n in range(count):
            along = a * (points[n, 0] - x) + b * (points[n, 1] - y) + c * (points[n, 2] - z)
            out[5 + 3 * n + axis] = (along / size - mean_points[n, axis]) / 3
    out[3] = 8 * (size - 1)
    out[4] = min(max(float(pixel_mm), 0.8), 4.0) - 1.6
    for spare in range(DESCRIPTION, PATCH_FEATURES):
        out[spare] = 0
