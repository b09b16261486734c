"""The view of a grid of points that no pinhole camera at the origin explains."""

from typing import NamedTuple

import numpy as np

from depthmark.calibration import Camera, fit_pinhole
from depthmark.calibration.pinhole import PinholeFit, fit_viewpoint
from depthmark.stream.frame import Placement
from depthmark.stream.surfaces.virtual_camera import bounds, render_whole

_NEARLY_PINHOLE = 0.03  # of the grid's width: a lens's distortion, or a slightly moved origin
_DISTANCE_IN_WIDTHS = 4
_NEAR_MM = 1500.0
_LONGEST_EDGE_PX = 12  # a longer one spans a gap in depth, or leads to a spike


class _View(NamedTuple):
    """A camera's `axes` (3, 3) and `position_mm` (3,) in the file's frame, and its lens."""

    axes: np.ndarray
    position_mm: np.ndarray
    focal_px: float
    fit: PinholeFit | None = None


def reproject(
    points_mm: np.ndarray, fit: PinholeFit | None, axes_known: bool
) -> tuple[np.ndarray, Camera, Placement | None]:
    """Depth, its camera and where that stands, for a grid (h, w, 3) that is NaN where empty.

    The view is the sensor's own, if the points show where that was. Otherwise it is along z or,
    where the file's axes are not known, across its rows and columns.
    """
    nothing = np.zeros(points_mm.shape[:2], np.float32), Camera(1, 1), None
    steps = np.array([_typical_step(points_mm, axis) for axis in (1, 0)])
    if not np.cross(*steps).any():  # no surface, so no face
        return nothing
    moved = None if axes_known else _from_the_sensor(points_mm)
    view = (
        (moved if moved and moved.fit and moved.fit.exact else None)
        or _if_nearly_pinhole(np.eye(3), np.zeros(3), fit, points_mm.shape)
        or moved
        or _from_afar(points_mm, steps, axes_known)
    )
    grid_mm = ((points_mm - view.position_mm) @ view.axes).astype(np.float32)
    placement = Placement(view.axes, view.position_mm, grid_mm=grid_mm)
    if view.fit and view.fit.exact:
        return np.fmax(grid_mm[..., 2], 0), view.fit.camera, placement
    if not (grid_mm[..., 2] > 0).any():
        return nothing
    triangles = _triangles(grid_mm, view.focal_px)
    return *render_whole(grid_mm.reshape(-1, 3), triangles, view.focal_px), placement


def _from_the_sensor(points_mm: np.ndarray) -> _View | None:
    """Not if it is far off, as an orthographic scanner seems to be."""
    if (found := fit_viewpoint(points_mm)) is None:
        return None
    axes, position_mm = found
    seen_mm = (points_mm - position_mm) @ axes
    low, high = bounds(seen_mm[~np.isnan(seen_mm[..., 2])])
    if low[2] > max(_NEAR_MM, _DISTANCE_IN_WIDTHS * max(high[:2] - low[:2])):
        return None
    return _if_nearly_pinhole(axes, position_mm, fit_pinhole(seen_mm), points_mm.shape)


def _if_nearly_pinhole(
    axes: np.ndarray, position_mm: np.ndarray, fit: PinholeFit | None, shape: tuple[int, ...]
) -> _View | None:
    if fit is None or fit.residual_px > _NEARLY_PINHOLE * max(shape):
        return None
    return _View(axes, position_mm, min(fit.camera.fx, fit.camera.fy), fit)


def _from_afar(points_mm: np.ndarray, steps: np.ndarray, axes_known: bool) -> _View:
    """`steps` (2, 3) lead from a point to the next in its row, and in its column."""
    axes, ahead = np.eye(3), np.cross(*steps)
    if not axes_known:
        axes = np.column_stack([steps[0], np.cross(ahead, steps[0]), ahead])
        axes /= np.linalg.norm(axes, axis=0)
    low, high = bounds(points_mm[~np.isnan(points_mm[..., 2])] @ axes)
    distance_mm = _DISTANCE_IN_WIDTHS * max(high[:2] - low[:2])
    position_mm = axes @ [*(low + high)[:2] / 2, low[2] - distance_mm]
    return _View(axes, position_mm, distance_mm / max(np.linalg.norm(steps, axis=1)))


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
