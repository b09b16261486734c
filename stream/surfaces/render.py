"""Triangle meshes to range images."""

import numpy as np

from depthmark.calibration import Camera
from depthmark.detectors.compiled import helper, kernel

_NEAREST_MM = 1.0
_SLACK = 1e-6  # so that shared edges leave no cracks


def render_mesh(
    vertices_mm: np.ndarray, triangles: np.ndarray, camera: Camera, shape: tuple[int, int]
) -> np.ndarray:
    """Depth (h, w) float32 in mm, 0 where there is nothing, as a pinhole `camera` sees a mesh.

    `vertices_mm` (n, 3) are in the camera's frame. Both sides of `triangles` (m, 3) are drawn.
    """
    vertices = np.array(vertices_mm, np.float32, order="C")
    corners = np.array(triangles, np.int32, order="C").reshape(-1, 3)
    if corners.size and not 0 <= corners.min() <= corners.max() < len(vertices):
        raise ValueError("a triangle names a vertex that does not exist")
    cx, cy = camera.centre(shape)
    # 1/z is linear across a triangle's picture, and its 0 stands for nothing.
    nearness = np.zeros(shape, np.float32)
    _rasterise(
        vertices, corners, float(camera.fx), float(camera.fy), float(cx), float(cy), nearness
    )
    return np.divide(1, nearness, out=nearness, where=nearness > 0)


@helper
def _corner(vertices: np.ndarray, i: int) -> tuple[float, float, float]:
    """In double precision, as single would leave cracks. numba's `float` does not widen."""
    return np.float64(vertices[i, 0]), np.float64(vertices[i, 1]), np.float64(vertices[i, 2])


@kernel
def _rasterise(
    vertices: np.ndarray,
    triangles: np.ndarray,
    fx: float,
    fy: float,
    cx: float,
    cy: float,
    nearness: np.ndarray,
) -> None:
    """Projects `vertices` in place to (u, v, 1/z), then keeps the largest 1/z of each pixel."""
    height, width = nearness.shape
    for i in range(len(vertices)):
        inverse_z = 1 / vertices[i, 2] if vertices[i, 2] > _NEAREST_MM else np.nan
        vertices[i, 0] = vertices[i, 0] * inverse_z * fx + cx
        vertices[i, 1] = vertices[i, 1] * inverse_z * fy + cy
        vertices[i, 2] = inverse_z
    for t in range(len(triangles)):
        a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        (ua, va, near_a), (ub, vb, near_b) = _corner(vertices, a), _corner(vertices, b)
        uc, vc, near_c = _corner(vertices, c)
        left, right = max(np.ceil(min(ua, ub, uc)), 0), min(np.floor(max(ua, ub, uc)), width - 1)
        top, bottom = max(np.ceil(min(va, vb, vc)), 0), min(np.floor(max(va, vb, vc)), height - 1)
        area = (ub - ua) * (vc - va) - (uc - ua) * (vb - va)
        if not (left <= right and top <= bottom and 0 < abs(area) < np.inf):
            continue
        # The weights of corners b and c, and so the nearness, are linear in the pixel's place.
        b_per_u, b_per_v = (vc - va) / area, (ua - uc) / area
        c_per_u, c_per_v = (va - vb) / area, (ub - ua) / area
        to_b, to_c = near_b - near_a, near_c - near_a
        for v in range(int(top), int(bottom) + 1):
            b_start = (v - va) * b_per_v - ua * b_per_u
            c_start = (v - va) * c_per_v - ua * c_per_u
            line = nearness[v, int(left) : int(right) + 1]
            for i in range(len(line)):
                u = left + np.int32(i)
                weight_b, weight_c = b_start + u * b_per_u, c_start + u * c_per_u
                inside = min(weight_b, weight_c, 1 - weight_b - weight_c) >= -_SLACK
                here = np.float32(near_a + weight_b * to_b + weight_c * to_c)
                line[i] = here if inside & (here > line[i]) else line[i]
