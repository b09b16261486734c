"""Recovering the camera that took a grid of points."""

from typing import NamedTuple

import numpy as np

from depthmark.calibration.camera import Camera

_SAMPLES = 4000
_FEWEST_FOR_A_VIEWPOINT = 50
_EXACT_PX = 0.3


class PinholeFit(NamedTuple):
    """`residual_px` is how far from its own pixel a point projects, as a 90th percentile."""

    camera: Camera
    residual_px: float

    @property
    def exact(self) -> bool:
        """Whether the grid can be used as this camera's depth image."""
        return self.residual_px < _EXACT_PX


def fit_pinhole(points_mm: np.ndarray) -> PinholeFit | None:
    """The pinhole camera at the origin that best explains a grid (h, w, 3), NaN where it is empty.

    None where no camera could: the points are too few, behind the origin, or mirrored.
    """
    height, width = points_mm.shape[:2]
    rows, columns = _samples(points_mm)
    x, y, z = points_mm[rows, columns].astype(float).T
    if len(z) < 4 or z.min() <= 0:
        return None
    fx, cx, column_errors = _fit_axis(x / z, columns)
    fy, cy, row_errors = _fit_axis(y / z, rows)
    if not (1 < fx < 1e6 and 1 < fy < 1e6 and abs(cx) < 1e6 and abs(cy) < 1e6):
        return None
    errors = np.sort(np.hypot(column_errors, row_errors))
    # Rounded, so that the scans of one scanner share one camera.
    fx, fy, cx, cy = np.round([fx, fy, cx, cy], 3)
    camera = Camera(fx, fy, cx, cy, width=width, height=height)
    return PinholeFit(camera, float(errors[len(errors) * 9 // 10]))


def fit_viewpoint(points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The axes (3, 3) and position (3,) of the pinhole that took a grid (h, w, 3), in any frame.

    The axes are columns: along the grid's rows, down its columns, and ahead. They are left-handed
    where the grid is a mirror image of its points. None where the points, such as a flat wall's,
    do not tell. This is the direct linear transform.
    """
    rows, columns = _samples(points_mm)
    if len(rows) < _FEWEST_FOR_A_VIEWPOINT:
        return None
    points, pixels = points_mm[rows, columns].astype(float), np.column_stack([columns, rows])
    middle, spread = points.mean(axis=0), points.std(axis=0).max() + 1e-9
    points = np.column_stack([(points - middle) / spread, np.ones(len(points))])
    u, v = ((pixels - pixels.mean(axis=0)) / pixels.std(axis=0).max()).T[..., None]
    equations = np.block([[points, 0 * points, -u * points], [0 * points, points, -v * points]])
    _, misfits, solutions = np.linalg.svd(equations, full_matrices=False)
    projection = solutions[-1].reshape(3, 4) * np.sign(solutions[-1, -1])  # the middle is ahead
    if misfits[-2] < max(3 * misfits[-1], 1e-5 * misfits[0]) or not np.linalg.det(
        projection[:, :3]
    ):
        return None
    axes, lens = np.linalg.qr(projection[::-1, :3].T)
    position = middle - spread * np.linalg.solve(projection[:, :3], projection[:, 3])
    return (axes * np.sign(np.diag(lens)))[:, ::-1], position


def _samples(points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of some of a grid's points."""
    index = np.flatnonzero(~np.isnan(points_mm[..., 2]))
    return np.divmod(index[:: len(index) // _SAMPLES + 1], points_mm.shape[1])


def _fit_axis(slopes: np.ndarray, pixels: np.ndarray) -> tuple[float, float, np.ndarray]:
    """Fit pixels = focal * slopes + centre, then again without the worst tenth: spikes."""
    kept = np.arange(len(slopes))
    for _ in range(2):
        spread = slopes[kept] - slopes[kept].mean()
        focal = spread @ pixels[kept] / (spread @ spread + 1e-30)
        centre = pixels[kept].mean() - focal * slopes[kept].mean()
        errors = np.abs(focal * slopes + centre - pixels)
        kept = np.argsort(errors)[: len(errors) - len(errors) // 10]
    return focal, centre, errors
