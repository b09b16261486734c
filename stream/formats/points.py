"""What files of points share: they need no camera file, but they state no unit."""

from pathlib import Path

import numpy as np

from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.frame import MM_PER_UNIT, UNKNOWN_UNIT, Frame

_FURTHEST_M = 50  # a typical distance beyond this cannot be a depth camera's, in metres


def points_frame(
    xyz: np.ndarray, path: Path, options: ReadOptions, viewpoint: np.ndarray | None = None
) -> Frame:
    """The frame for a grid (3, h, w), which this overwrites, or for a cloud (3, n).

    `viewpoint` (3,) is where the file says that the sensor stood.
    """
    if xyz.ndim == 2 or options.unit == UNKNOWN_UNIT:
        from depthmark.stream.surfaces.viewpoint import surface_frame

        return surface_frame(xyz.reshape(3, -1).T, np.empty((0, 3), int), path, options, viewpoint)
    from depthmark.stream.surfaces.grid import grid_frame

    with np.errstate(over="ignore", invalid="ignore"):  # a file may hold any bits at all
        distances = np.abs(xyz).max(axis=0)
        valid = np.isfinite(distances) & (distances > 0)
        in_metres = np.count_nonzero(distances[valid] < _FURTHEST_M) > valid.sum() / 2
        xyz *= MM_PER_UNIT[options.unit or ("m" if in_metres else "mm")]
    return grid_frame(xyz, valid, path, options.camera)
