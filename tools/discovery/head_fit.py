"""Fitting the head model to a template in any frame and unit, or finding that it is no face."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from depthmark.detectors import LANDMARKS, Pose
from depthmark.tools.discovery.descriptors import DESCRIPTORS, describe
from depthmark.tools.discovery.heads import visible_vertices
from depthmark.tools.discovery.icp import Alignment, Target
from depthmark.tools.discovery.surface import TriangleMesh, extent, spread_evenly, tangent_frames
from depthmark.tools.simulation.head_model import HeadModel

CORE_MM = 65.0  # from the nose tip: the eyes, mouth and cheeks, which every face template has
FACE_MM = 90.0
SIZES_MM = (200, 260, 155, 340, 440, 570, 740)  # from a tight crop to a head and shoulders
NOSE_RADIUS_MM = 25.0
NOSES_TRIED = 16
ROLLS_TRIED = 8
MOST_MISFIT_MM = 1.2
# Shrunk and bent far enough, a face lies on anything. Real ones need about half of these.
MOST_GROWTH = 2.5
MOST_ODDNESS = 9.0


class HeadFit(NamedTuple):
    """`shape` (n, 3) is the fitted head, in the head's frame.

    `pose` takes it onto the template's vertices times `scale`.
    """

    shape: np.ndarray
    pose: Pose
    scale: float
    misfit_mm: float

    def to_head(self, xyz: np.ndarray) -> np.ndarray:
        """Points (..., 3) of the template, beside `shape`."""
        return (xyz * self.scale - self.pose.translation) @ self.pose.rotation

    def anatomical(self, template: TriangleMesh, heads: HeadModel) -> dict[str, int]:
        """The template's vertex for each anatomical landmark that it reaches."""
        landmarks = self.shape[[heads.points[name] for name in LANDMARKS]]
        found = zip(
            LANDMARKS, *KDTree(self.to_head(template.vertices)).query(landmarks), strict=True
        )
        return {name: int(vertex) for name, gap_mm, vertex in found if gap_mm < 8}


def fit_head(template: TriangleMesh, heads: HeadModel, *, any_unit: bool) -> HeadFit | None:
    """The head that lies on `template`. With `any_unit`, other sizes are tried after its own."""
    visible = visible_vertices(heads, FACE_MM)
    probes = visible[spread_evenly(heads.mean[visible], 600)]
    points = heads.mean[probes].astype(float)
    in_core = np.linalg.norm(points, axis=1) < CORE_MM
    growth = 0.1 * heads.mean[None]  # one more mode, since sizes are tried in coarse steps
    modes = np.concatenate([growth, heads.identity])
    size = extent(template.vertices)
    scales = [1.0] if min(SIZES_MM) / 1.3 < size < max(SIZES_MM) * 1.3 else []
    scales += [size_mm / size for size_mm in SIZES_MM if any_unit]
    for scale in scales:
        scaled = TriangleMesh(template.vertices * scale, template.triangles)
        target = Target(scaled)
        rough = (target.align(points[in_core][:100], pose, 6) for pose in _starts(scaled))
        pose = min(rough, key=_misfit_mm).pose
        pose = target.align(points[in_core], pose, 10).pose
        fitted = target.align(points, pose, 15, modes[:, probes])
        misfit_mm = float(fitted.distances_mm[in_core].mean())
        growth_used, oddness = abs(fitted.weights[0]), np.linalg.norm(fitted.weights)
        if misfit_mm < MOST_MISFIT_MM and growth_used < MOST_GROWTH and oddness < MOST_ODDNESS:
            shape = heads.mean + np.tensordot(fitted.weights, modes, 1)
            return HeadFit(shape, fitted.pose, scale, misfit_mm)
    return None


def _misfit_mm(alignment: Alignment) -> float:
    return float(alignment.distances_mm.mean())


def _starts(surface: TriangleMesh) -> Iterator[Pose]:
    """Poses that put the nose on each of the surface's most prominent tips, at several rolls."""
    vertices = surface.vertices
    # The winding may be inside out, so a tip is far from its local plane on either side.
    # Averaging over each vertex's neighbours passes over a scanner's spikes.
    heights = describe(surface, NOSE_RADIUS_MM)[DESCRIPTORS.index("distance_to_plane")]
    neighbours = surface.graph() > 0
    prominence = np.abs(neighbours @ heights) / np.maximum(neighbours.sum(axis=1), 3)
    rolls = np.linspace(0, 2 * np.pi, ROLLS_TRIED, endpoint=False)
    for _ in range(NOSES_TRIED):
        tip = vertices[prominence.argmax()]
        distances = np.linalg.norm(vertices - tip, axis=1)
        prominence[distances < NOSE_RADIUS_MM] = 0
        offsets = vertices[distances < CORE_MM] - tip
        centre = offsets.mean(axis=0)
        inward = np.linalg.eigh((offsets - centre).T @ (offsets - centre))[1][:, 0]
        frame = tangent_frames(inward if inward @ centre > 0 else -inward).T
        for roll in Rotation.from_rotvec(np.outer(rolls, (0, 0, 1))).as_matrix():
            yield Pose(frame @ roll, tip)
