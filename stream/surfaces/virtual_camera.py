"""A camera for a surface that has none."""

import numpy as np

from depthmark.calibration import Camera
from depthmark.stream.surfaces.render import render_mesh

_LONGEST_SIDE_PX = 1600
_WIDEST_SLOPE = 3.0  # a field of view of 143 degrees
_MARGIN_PX = 8
_SAMPLES = 20_000


def bounds(points: np.ndarray) -> np.ndarray:
    """The lowest and highest (2, d) coordinates of `points` (n, d), less a few strays."""
    return np.quantile(points[:: len(points) // _SAMPLES + 1], [0.002, 0.998], axis=0)


def render_whole(
    vertices_mm: np.ndarray, triangles: np.ndarray, focal_px: float
) -> tuple[np.ndarray, Camera]:
    """Depth of a surface in the camera's frame, in an image just large enough, and that camera.

    Some vertices must lie ahead. The focal length is cut where the image would be too large.
    """
    ahead = vertices_mm[vertices_mm[:, 2] > 0]
    low, high = bounds(ahead[:, :2] / ahead[:, 2:]).clip(-_WIDEST_SLOPE, _WIDEST_SLOPE)
    focal_px = float(np.clip(focal_px, 1, _LONGEST_SIDE_PX / max(*(high - low), 0.01)))
    size = np.ceil((high - low) * focal_px).astype(int) + 2 * _MARGIN_PX
    cx, cy = (size - 1) / 2 - (low + high) / 2 * focal_px
    camera = Camera(focal_px, focal_px, cx, cy)
    return render_mesh(vertices_mm, triangles, camera, (size[1], size[0])), camera
