"""A face turned to look straight ahead and cut from its surroundings, for recognisers."""

import math

import numpy as np
from numpy import float32 as f32

from depthmark.calibration import Camera, InputError
from depthmark.detectors.compiled import WHOLE_VECTORS, entry, helper, three
from depthmark.detectors.face import Crop, Face
from depthmark.detectors.range_image import RangeImage, range_image, read_mm

RADIUS_MM = 100.0  # around the nose tip: chin and forehead, but no neck, shoulder or wall
# A face lies behind the trough z = x² / FRONT_CURVE_MM - FRONT_MM. What is before it covers it.
FRONT_MM = 12.0
FRONT_CURVE_MM = 120.0
MAX_SLOPE = 4.0  # 76 degrees. A steeper step between neighbours is an edge that hides something.

_NAN = 0x7E00  # as float16
_FAR_MM = f32(1e4)  # the z of what nothing covers
_SLACK = f32(1e-4)  # so that no pixel falls between two triangles
# What is known of a vertex: its column and row in the crop, z in the head's frame, and its depth
# from the camera, which is 0 off the face.
_COLUMN, _ROW, _Z, _DEPTH = range(4)


def aligned_face(
    depth: np.ndarray, camera: Camera, face: Face, *, size: int = 112, mm_per_pixel: float = 1.5
) -> Crop:
    """The surface of `face` in `depth` (h, w), seen from the front without perspective.

    The crop (size, size) has the nose tip at its centre and at depth 0, with x along its rows and y
    down its columns. It is NaN wherever the camera did not see the face: nothing is filled in.
    """
    if face.pose is None:
        raise InputError("an aligned face needs a pose, which --method cascade does not give")
    image = range_image(depth, camera)
    rotation, nose = face.pose
    if camera.to_world:
        rotation, nose = np.array(camera.to_world)[:3, :3].T @ rotation, camera.from_world(nose)
    if camera.rotate:
        rotation, nose = camera.from_upright.T @ rotation, nose @ camera.from_upright
    to_head = np.empty((3, 4), f32)
    to_head[:, :3], to_head[:, 3] = rotation.T, -nose @ rotation
    x, y, z = nose.tolist()
    crop = np.full((size, size), np.nan, np.float16)
    if z > 0 and np.isfinite(to_head).all():
        left, right = _pixels_near(x, z, image.fx, image.cx, image.shape[1])
        top, bottom = _pixels_near(y, z, image.fy, image.cy, image.shape[0])
        # A camera finer than the crop is read at every few pixels.
        step = max(1, int(min(mm_per_pixel * image.fx / z, 64)))
        window = left, top, right, bottom
        _render(image, window, step, to_head, float(mm_per_pixel), crop.view(np.uint16))
    return Crop(crop, mm_per_pixel)


def _pixels_near(offset: float, z: float, focal: float, centre: float, n: int) -> tuple[int, int]:
    """The first and past-the-last pixel, along one axis, of the ball around the nose tip."""
    direction = math.atan2(offset, z)
    spread = math.asin(min(1.0, RADIUS_MM / math.hypot(offset, z)))
    first = centre + focal * math.tan(max(direction - spread, -1.5))
    last = centre + focal * math.tan(min(direction + spread, 1.5))
    return min(max(int(first), 0), n), min(max(int(last) + 2, 0), n)


@entry
def _render(
    image: RangeImage,
    window: tuple[int, int, int, int],
    step: int,
    to_head: np.ndarray,
    mm_per_pixel: float,
    halves: np.ndarray,
) -> None:
    """Join neighbouring pixels into cells, and draw those from the front into float16 `halves`."""
    (left, top, right, bottom), size = window, len(halves)
    count = max(0, (right - left + step - 1) // step)
    count += -count % WHOLE_VECTORS + 1
    vertices, work = np.empty((2, 4, count), f32), np.empty((5, count), f32)
    pixels, z_mm = np.empty((2, count), np.int32), np.full(size * size, _FAR_MM, f32)
    for line in range((bottom - top + step - 1) // step):
        upper, lower, row = vertices[1 - line % 2], vertices[line % 2], top + line * step
        for i in range(count):
            pixels[0, i], pixels[1, i] = left + i * step, row
        read_mm(image, pixels[0], pixels[1], count, lower[_DEPTH])
        ray = f32((left - image.cx) / image.fx), f32((row - image.cy) / image.fy)
        _place(ray, f32(step / image.fx), to_head, f32(1 / mm_per_pixel), size, lower)
        if line:
            _draw_cells(upper, lower, f32(step / image.fx), size, work, pixels[0], z_mm)
    _to_halves(z_mm, halves.reshape(-1))


@helper
def _place(
    ray: tuple[f32, f32], step: f32, to_head: np.ndarray, per_mm: f32, size: int, line: np.ndarray
) -> None:
    """Fill in a `line` (4, n) of vertices from their depths. Each `ray` is a `step` further."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = (
        three(to_head, 0),
        three(to_head, 1),
        three(to_head, 2),
    )
    ox, oy, oz, centre = to_head[0, 3], to_head[1, 3], to_head[2, 3], f32((size - 1) / 2)
    for i in range(line.shape[1]):
        across, down, depth_mm = ray[0] + f32(np.int32(i)) * step, ray[1], line[_DEPTH, i]
        x = (xx * across + xy * down + xz) * depth_mm + ox
        y = (yx * across + yy * down + yz) * depth_mm + oy
        z = (zx * across + zy * down + zz) * depth_mm + oz
        near_nose = x * x + y * y + z * z < f32(RADIUS_MM**2)
        uncovered = z > x * x * f32(1 / FRONT_CURVE_MM) - f32(FRONT_MM)
        line[_COLUMN, i], line[_ROW, i], line[_Z, i] = centre + x * per_mm, centre + y * per_mm, z
        line[_DEPTH, i] = depth_mm if near_nose & uncovered else f32(0)


@helper
def _draw_cells(
    upper: np.ndarray,
    lower: np.ndarray,
    step: f32,
    size: int,
    work: np.ndarray,
    listed: np.ndarray,
    z_mm: np.ndarray,
) -> None:
    """Keep the nearer of flat `z_mm` and the cells between two lines of vertices.

    Most cells cover one pixel at most, so the first of each is done in a loop that vectorises.
    """
    for i in range(upper.shape[1] - 1):
        left, right = _span(upper, lower, _COLUMN, i, size)
        top, bottom = _span(upper, lower, _ROW, i, size)
        work[0, i], work[1, i], work[2, i], work[3, i] = left, right, top, bottom
    for i in range(upper.shape[1] - 1):
        work[4, i] = _z_at(upper, lower, i, work[0, i], work[2, i], step)
    count = np.uint64(0)
    for i in range(upper.shape[1] - 1):
        listed[count] = i
        count += np.uint64((work[0, i] <= work[1, i]) & (work[2, i] <= work[3, i]))
    for n in range(count):
        i = int(np.int64(np.uint32(listed[n])))
        left, right, top, bottom = work[0, i], work[1, i], work[2, i], work[3, i]
        pixel = np.uint32(np.int32(top) * size + np.int32(left))
        z_mm[pixel] = _least(z_mm[pixel], work[4, i])
        if (left < right) | (top < bottom):
            for y in range(np.int32(top), np.int32(bottom) + 1):
                for x in range(np.int32(left) + (y == top), np.int32(right) + 1):
                    z = _z_at(upper, lower, i, f32(x), f32(y), step)
                    z_mm[np.uint32(y * size + x)] = _least(z_mm[np.uint32(y * size + x)], z)


@helper
def _span(upper: np.ndarray, lower: np.ndarray, axis: int, i: int, size: int) -> tuple[f32, f32]:
    """The first and last of the crop's columns or rows within cell `i`, if it is on the face."""
    a, b, c, d = upper[axis, i], upper[axis, i + 1], lower[axis, i], lower[axis, i + 1]
    a, d = a if upper[_DEPTH, i] > f32(0) else b, d if lower[_DEPTH, i + 1] > f32(0) else b
    low, high = _least(_least(a, b), _least(c, d)), -_least(_least(-a, -b), _least(-c, -d))
    on_face = (upper[_DEPTH, i + 1] > f32(0)) & (lower[_DEPTH, i] > f32(0))
    first, last = (
        np.ceil(-_least(_SLACK - low, f32(0))),
        np.floor(_least(high + _SLACK, f32(size - 1))),
    )
    return first, last if on_face else f32(-1)


@helper
def _z_at(upper: np.ndarray, lower: np.ndarray, i: int, x: f32, y: f32, step: f32) -> f32:
    """z of cell `i` at a pixel. Its two triangles share b and c, and differ in a."""
    bx, by, bz, bd = _vertex(upper, i + 1)
    cx, cy, cz, cd = _vertex(lower, i)
    px, py, p, q = x - bx, y - by, _vertex(upper, i), _vertex(lower, i + 1)
    side = (cx - bx) * py - (cy - by) * px
    s, t = f32(side > f32(0)), f32(side <= f32(0))  # a choice by `if` would not vectorise
    ax, ay, az, ad = (
        s * p[0] + t * q[0],
        s * p[1] + t * q[1],
        s * p[2] + t * q[2],
        s * p[3] + t * q[3],
    )
    per_area = f32(1) / ((cx - bx) * (ay - by) - (cy - by) * (ax - bx))
    to_a, to_c = side * per_area, (px * (ay - by) - py * (ax - bx)) * per_area
    inside = (to_a >= -_SLACK) & (to_c >= -_SLACK) & (to_a + to_c <= f32(1) + _SLACK)
    most_mm = f32(-MAX_SLOPE) * _least(f32(-1), -step * bd)
    joined = (ad > f32(0)) & (abs(bd - ad) <= most_mm) & (abs(cd - ad) <= most_mm)
    z = bz + to_a * (az - bz) + to_c * (cz - bz)
    return z if inside & joined else _FAR_MM


@helper
def _vertex(line: np.ndarray, i: int) -> tuple[f32, f32, f32, f32]:
    return line[_COLUMN, i], line[_ROW, i], line[_Z, i], line[_DEPTH, i]


@helper
def _least(a: f32, b: f32) -> f32:
    """Unlike `min`, it is one instruction."""
    return a if a < b else b


@helper
def _to_halves(z_mm: np.ndarray, halves: np.ndarray) -> None:
    """Write the bits of float16, which numba lacks, and NumPy takes ten times as long over."""
    bits = z_mm.view(np.uint32)
    for i in range(len(halves)):
        size = max(np.int32(((bits[i] & 0x7FFFFFFF) + 0x1000 >> 13) - (112 << 10)), np.int32(0))
        halves[i] = size | bits[i] >> 16 & 0x8000 if z_mm[i] < _FAR_MM else _NAN
