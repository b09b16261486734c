"""A face turned to look straight ahead and cut from its surroundings, for recognisers."""

import math

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.detectors.compiled import helper, kernel
from depthmark.detectors.face import Crop, Face
from depthmark.detectors.range_image import RangeImage, range_image, read_mm

RADIUS_MM = 100.0  # around the nose tip: chin and forehead, but no neck, shoulder or wall
# A face lies behind the trough z = x² / FRONT_CURVE_MM - FRONT_MM. What is before it covers it.
FRONT_MM = 12.0
FRONT_CURVE_MM = 120.0
MAX_SLOPE = 4.0  # 76 degrees. A steeper step between neighbours is an edge that hides something.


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
    to_head = np.empty((3, 4))
    to_head[:, :3], to_head[:, 3] = rotation.T, -nose @ rotation
    x, y, z = nose.tolist()
    crop = np.full((size, size), np.nan, np.float32)
    if z > 0 and np.isfinite(to_head).all():
        left, right = _pixels_near(x, z, image.fx, image.cx, image.shape[1])
        top, bottom = _pixels_near(y, z, image.fy, image.cy, image.shape[0])
        # A camera finer than the crop is read at every few pixels.
        step = max(1, int(min(mm_per_pixel * image.fx / z, 64)))
        _render(image, (left, top, right, bottom), step, to_head, float(mm_per_pixel), crop)
    return Crop(crop.astype(np.float16), mm_per_pixel)


def _pixels_near(offset: float, z: float, focal: float, centre: float, n: int) -> tuple[int, int]:
    """The first and past-the-last pixel, along one axis, of the ball around the nose tip."""
    direction = math.atan2(offset, z)
    spread = math.asin(min(1.0, RADIUS_MM / math.hypot(offset, z)))
    first = centre + focal * math.tan(max(direction - spread, -1.5))
    last = centre + focal * math.tan(min(direction + spread, 1.5))
    return min(max(int(first), 0), n), min(max(int(last) + 2, 0), n)


@kernel
def _render(
    image: RangeImage,
    window: tuple[int, int, int, int],
    step: int,
    to_head: np.ndarray,
    mm_per_pixel: float,
    crop: np.ndarray,
) -> None:
    """Join neighbouring pixels into triangles, and draw them from the front into `crop`."""
    left, top, right, bottom = window
    centre = (len(crop) - 1) / 2
    columns = max(0, (right - left + step - 1) // step)
    # Two rows of vertices: column and row in the crop, z in the head's frame, the camera's depth.
    vertices = np.empty((2 * columns, 4))
    pixels, line_mm = np.empty((2, columns), np.int32), np.empty(columns, np.float32)
    for row in range((bottom - top + step - 1) // step):
        v = top + row * step
        here, above = row % 2 * columns, (row + 1) % 2 * columns
        for i in range(columns):
            pixels[0, i], pixels[1, i] = left + i * step, v
        read_mm(image, pixels[0], pixels[1], columns, line_mm)
        for i in range(columns):
            u, d = left + i * step, line_mm[i]
            right_mm, down_mm = (u - image.cx) / image.fx * d, (v - image.cy) / image.fy * d
            x = to_head[0, 0] * right_mm + to_head[0, 1] * down_mm + to_head[0, 2] * d
            y = to_head[1, 0] * right_mm + to_head[1, 1] * down_mm + to_head[1, 2] * d
            z = to_head[2, 0] * right_mm + to_head[2, 1] * down_mm + to_head[2, 2] * d
            x, y, z = x + to_head[0, 3], y + to_head[1, 3], z + to_head[2, 3]
            near_nose = x * x + y * y + z * z < RADIUS_MM**2
            on_face = near_nose and z > x * x / FRONT_CURVE_MM - FRONT_MM
            vertices[here + i, 0] = centre + x / mm_per_pixel
            vertices[here + i, 1] = centre + y / mm_per_pixel
            vertices[here + i, 2] = z
            vertices[here + i, 3] = d if on_face else 0.0
        if row == 0:
            continue
        for i in range(columns - 1):
            a, b = above + i + 1, here + i  # the diagonal that the cell's two triangles share
            if vertices[a, 3] > 0 and vertices[b, 3] > 0:
                max_step_mm = MAX_SLOPE * max(1.0, step * vertices[a, 3] / image.fx)
                _draw_triangle(vertices, above + i, a, b, max_step_mm, crop)
                _draw_triangle(vertices, here + i + 1, b, a, max_step_mm, crop)


@helper
def _draw_triangle(
    vertices: np.ndarray, a: int, b: int, c: int, max_step_mm: float, crop: np.ndarray
) -> None:
    """Keep the nearer of `crop` and the triangle, whose corner `a` lies between `b` and `c`."""
    ax, ay, az, ad = vertices[a, 0], vertices[a, 1], vertices[a, 2], vertices[a, 3]
    bx, by, bz, bd = vertices[b, 0], vertices[b, 1], vertices[b, 2], vertices[b, 3]
    cx, cy, cz, cd = vertices[c, 0], vertices[c, 1], vertices[c, 2], vertices[c, 3]
    area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
    if ad == 0 or area <= 0 or max(abs(bd - ad), abs(cd - ad)) > max_step_mm:
        return
    last, slack = len(crop) - 1, 1e-6  # slack: no pixel may fall between two triangles
    first_x, last_x = math.ceil(min(ax, bx, cx) - slack), math.floor(max(ax, bx, cx) + slack)
    first_y, last_y = math.ceil(min(ay, by, cy) - slack), math.floor(max(ay, by, cy) + slack)
    for y in range(max(first_y, 0), min(last_y, last) + 1):
        for x in range(max(first_x, 0), min(last_x, last) + 1):
            toward_b = ((x - ax) * (cy - ay) - (cx - ax) * (y - ay)) / area
            toward_c = ((bx - ax) * (y - ay) - (x - ax) * (by - ay)) / area
            if min(toward_b, toward_c, 1 - toward_b - toward_c) >= -slack:
                z = az + toward_b * (bz - az) + toward_c * (cz - az)
                if not crop[y, x] <= z:  # also where it is still NaN
                    crop[y, x] = z
