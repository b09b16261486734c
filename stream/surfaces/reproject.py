"""Rendering a grid of points that no pinhole camera at the origin explains."""

import numpy as np

from depthmark.calibration import Camera
from depthmark.calibration.pinhole import PinholeFit
from depthmark.stream.frame import Placement
from depthmark.stream.surfaces.virtual_camera import bounds, render_whole

_NEARLY_PINHOLE = 0.03  # of the grid's width: a lens's distortion, or a slightly moved origin
_DISTANCE_IN_WIDTHS = 4
_LONGEST_EDGE_PX = 12  # a longer one spans a gap in depth, or leads to a spike


def reproject(
    points_mm: np.ndarray, fit: PinholeFit | None, axes_known: bool
) -> tuple[np.ndarray, Camera, Placement | None]:
    """Depth, its camera and where that stands, for a grid (h, w, 3) that is NaN where empty.

    The view is along z, or, where the file's axes are not known, across its rows and columns.
    """
    across, down = (_typical_step(points_mm, axis) for axis in (1, 0))
    ahead = np.cross(across, down)
    if not ahead.any():  # no surface, so no face
        return np.zeros(points_mm.shape[:2], np.float32), Camera(1, 1), None

    rotation, position_mm = np.eye(3), np.zeros(3)
    if fit and fit.residual_px < _NEARLY_PINHOLE * max(points_mm.shape):
        focal_px = min(fit.camera.fx, fit.camera.fy)
    else:
        if not axes_known:
            rotation = np.column_stack([across, np.cross(ahead, across), ahead])
            rotation /= np.linalg.norm(rotation, axis=0)
        low, high = bounds(points_mm[~np.isnan(points_mm[..., 2])] @ rotation)
        distance_mm = _DISTANCE_IN_WIDTHS * max(high[:2] - low[:2])
        position_mm = rotation @ [*(low + high)[:2] / 2, low[2] - distance_mm]
        focal_px = distance_mm / max(np.linalg.norm([across, down], axis=1))

    grid_mm = ((points_mm - position_mm) @ rotation).astype(np.float32)
    if not (grid_mm[..., 2] > 0).any():
        return np.zeros(points_mm.shape[:2], np.float32), Camera(1, 1), None
    depth, camera = render_whole(grid_mm.reshape(-1, 3), _triangles(grid_mm, focal_px), focal_px)
    return depth, camera, Placement(rotation, position_mm, grid_mm=grid_mm)


def _typical_step(points_mm: np.ndarray, axis: int) -> np.ndarray:
    """The median step (3,) from a point to the next along `axis`; zero where there is none."""
    steps = np.diff(points_mm, axis=axis).reshape(-1, 3)
    steps = steps[~np.isnan(steps[:, 2])]
    return (
        np.median(steps[:: len(steps) // 5000 + 1], axis=0).astype(float)
        if len(steps)
        else np.zeros(3)
    )


def _triangles(grid_mm: np.ndarray, focal_px: float) -> np.ndarray:
    """Two triangles (m, 3) for each cell of the grid, where its corners lie on one surface."""
    width = grid_mm.shape[1]
    points = grid_mm.reshape(-1, 3)
    rows, columns = np.nonzero(~np.isnan(grid_mm[:-1, 1:, 2] + grid_mm[1:, :-1, 2]))
    corners = (rows * width + columns)[:, None]
    triangles = np.add(corners, [0, 1, width, width + 1, width, 1]).reshape(-1, 3)
    edges = points[triangles[:, 1:]] - points[triangles[:, :1]]
    longest_mm = _LONGEST_EDGE_PX * points[triangles[:, :1], 2] / focal_px
    return triangles[(np.einsum("tei,tei->te", edges, edges) < longest_mm**2).all(axis=1)]
