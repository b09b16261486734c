"""One depth frame, from any source, and how it relates to the file that it came from."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from depthmark.calibration import Camera

MM_PER_UNIT = {"mm": 1.0, "m": 1000.0, "cm": 10.0, "in": 25.4}
UNKNOWN_UNIT = "unknown"
_NEIGHBOURS = 24  # enough to reach across a hole at a pupil


@dataclass(frozen=True, slots=True, eq=False)
class Placement:
    """Where the camera stood that rendered a frame from a mesh or from a grid of points.

    A point in that camera's frame is `rotation` (3, 3) @ point + `position_mm` (3,) in the input's.
    A mesh has a `mesh_unit`: a key of `MM_PER_UNIT`, or `UNKNOWN_UNIT`, which was rendered as
    `assumed_mm`. A grid has `grid_mm` (h, w, 3): its points in the rendering camera's frame, NaN
    where it has none.
    """

    rotation: np.ndarray
    position_mm: np.ndarray
    mesh_unit: str | None = None
    grid_mm: np.ndarray | None = None
    assumed_mm: float = 1.0

    @property
    def mm_per_unit(self) -> float:
        return MM_PER_UNIT.get(self.mesh_unit or "mm", self.assumed_mm)

    def to_input(self, xyz_mm: np.ndarray) -> np.ndarray:
        """Points (..., 3) from the rendering camera's frame to the input's frame and unit."""
        return (xyz_mm @ self.rotation.T + self.position_mm) / self.mm_per_unit

    def to_camera(self, xyz: np.ndarray) -> np.ndarray:
        """The inverse of `to_input`."""
        return (xyz * self.mm_per_unit - self.position_mm) @ self.rotation

    def grid_uv(self, xyz_mm: np.ndarray) -> np.ndarray:
        """Where (n, 2) on the grid the points (n, 3) of the rendering camera's frame lie."""
        uv, points = self._grid_samples()
        return _interpolate(points, uv, xyz_mm)

    def grid_xyz(self, uv: np.ndarray) -> np.ndarray:
        """The inverse of `grid_uv`."""
        return _interpolate(*self._grid_samples(), uv)

    def _grid_samples(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.grid_mm is not None
        rows, columns = np.nonzero(~np.isnan(self.grid_mm[..., 2]))
        return np.column_stack([columns, rows]), self.grid_mm[rows, columns]


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """`depth` (h, w) is uint16 or float, in the camera's unit; 0 or NaN is no depth.

    `index` counts within a file, or is a camera's own frame number. Times are Unix nanoseconds,
    but for `device_ns`, which is the camera's own clock.

    Results are given in the input's frame. That is the camera's, or its `to_world`, unless `depth`
    was rendered from the input, which a `placement` says. Multiplying by `file_axes` takes a point
    between the input's frame and the numbers in the file: (1, -1, -1) for FRGC and Bosphorus.
    `scale_from` says what the millimetres rest on; all but a device's are doubted where a frame
    shows no face.
    """

    depth: np.ndarray
    camera: Camera
    source: str
    index: int = 0
    captured_ns: int | None = None
    device_ns: int | None = None
    placement: Placement | None = None
    file_axes: tuple[int, int, int] = (1, 1, 1)
    scale_from: Literal["device", "camera file", "points"] = "device"

    @property
    def mesh_unit(self) -> str | None:
        """The unit of results for a mesh or an unorganised cloud. Others are in millimetres."""
        return self.placement.mesh_unit if self.placement else None

    @property
    def mm_per_unit(self) -> float:
        """What turns a distance between results into millimetres."""
        return self.placement.mm_per_unit if self.placement else 1.0

    def to_camera(self, xyz: np.ndarray) -> np.ndarray:
        """Points (..., 3) of the input's frame, in the frame of `camera`, in millimetres."""
        return self.camera.from_world(self.placement.to_camera(xyz) if self.placement else xyz)

    def to_input(self, xyz_mm: np.ndarray) -> np.ndarray:
        """The inverse of `to_camera`."""
        xyz_mm = self.camera.in_world(xyz_mm)
        return self.placement.to_input(xyz_mm) if self.placement else xyz_mm

    def pixels(self, xyz: np.ndarray) -> np.ndarray:
        """Where (..., 2) in `depth` points (..., 3) of the input's frame lie."""
        return self.camera.project(self.to_camera(xyz), self.depth.shape)

    def pixels_of_uv(self, uv: np.ndarray) -> np.ndarray:
        """Where (n, 2) in `depth` pixels (n, 2) of the input lie."""
        if self.placement is None or self.placement.grid_mm is None:
            return uv
        return self.camera.project(self.placement.grid_xyz(uv), self.depth.shape)

    def points(self) -> np.ndarray:
        """Each pixel's point (h, w, 3) in the input's frame, NaN where there is no depth."""
        return self.to_input(self.camera.points(self.depth))


def _interpolate(keys: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`values` at `wanted`, taken as linear in the first two coordinates of the nearest `keys`."""
    from scipy.spatial import KDTree

    tree = KDTree(keys, leafsize=256, balanced_tree=False, compact_nodes=False)
    near = tree.query(wanted, range(1, min(_NEIGHBOURS, len(keys)) + 1))[1]
    offsets = keys[near, :2] - wanted[:, None, :2]
    terms = np.dstack([np.ones(near.shape), offsets])
    return (np.linalg.pinv(terms) @ values[near])[:, 0]
