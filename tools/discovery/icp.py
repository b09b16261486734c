"""Iterative closest points, point to plane, for a rigid or a morphable shape."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from depthmark.detectors import Pose
from depthmark.tools.discovery.surface import TriangleMesh

OUTLIER_MM = 4.0  # a point this far from the surface counts half


class Alignment(NamedTuple):
    """The `pose` and mode `weights` (m,) found, and each point's distance (n,) from the surface."""

    pose: Pose
    weights: np.ndarray
    distances_mm: np.ndarray


class Target:
    """A surface to bring points onto."""

    def __init__(self, surface: TriangleMesh) -> None:
        self._vertices, self._normals = surface.vertices, surface.normals
        self._tree = KDTree(surface.vertices)
        self._spacing_mm = float(np.median(surface.graph().data))

    def align(
        self, points: np.ndarray, pose: Pose, steps: int, modes: np.ndarray | None = None
    ) -> Alignment:
        """Move `points` (n, 3) from `pose` onto the surface.

        `modes` (m, n, 3) may bend them, with weights that are expected to come from N(0, 1).
        """
        modes = np.zeros((0, *points.shape)) if modes is None else modes
        weights = np.zeros(len(modes))
        prior = np.concatenate([np.full(6, 1e-3), np.full(len(modes), 4.0)])
        for step in range(steps + 1):
            turned = (points + np.tensordot(weights, modes, 1)) @ pose.rotation.T
            heights, normals, distances = self._measure(turned + pose.translation)
            if step == steps:
                break
            bending = np.vecdot(modes, normals @ pose.rotation).T
            slopes = np.hstack([np.cross(turned, normals), normals, bending])
            trusted = slopes.T / (1 + (distances / OUTLIER_MM) ** 2)
            gradient = trusted @ heights + prior * np.concatenate([np.zeros(6), weights])
            change = -np.linalg.solve(trusted @ slopes + np.diag(prior), gradient)
            turn = Rotation.from_rotvec(change[:3]).as_matrix()
            pose = Pose(turn @ pose.rotation, pose.translation + change[3:6])
            weights = weights + change[6:]
        return Alignment(pose, weights, distances)

    def _measure(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each point's height over the nearest tangent plane, its normal, and the true distance."""
        gaps, nearest = self._tree.query(points)
        normals = self._normals[nearest]
        heights = np.vecdot(points - self._vertices[nearest], normals)
        return heights, normals, np.maximum(np.abs(heights), gaps - self._spacing_mm)
