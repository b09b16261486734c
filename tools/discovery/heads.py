"""A training set of random faces from the head model, as the paper's is from the Basel one."""

import numpy as np
from scipy.ndimage import grey_opening
from scipy.spatial import KDTree

from depthmark.calibration import Camera
from depthmark.detectors import LANDMARKS
from depthmark.stream.surfaces.render import render_mesh
from depthmark.tools.discovery.surface import TriangleMesh, sheet, spread_evenly
from depthmark.tools.discovery.training_set import FROM_PLUS_Z, TrainingSet
from depthmark.tools.simulation.head_model import HeadModel, Part

PIT_MM = 8.0  # no sensor measures the floor of a narrower pit, such as a nostril


def sample_heads(
    heads: HeadModel, count: int = 200, vertices: int = 2000, crop_mm: float = 100.0, seed: int = 0
) -> TrainingSet:
    """`count` faces without expression, in the frame of the head model's files, in millimetres."""
    visible = visible_vertices(heads, crop_mm)
    kept = visible[_spread_symmetrically(heads.mean[visible], vertices)]
    weights = np.random.default_rng(seed).standard_normal((count, len(heads.identity)))
    shapes = heads.mean[kept] + np.tensordot(weights, heads.identity[:, kept], 1)
    face = sheet(heads.mean[kept])
    nearest = KDTree(face.vertices).query(heads.mean[[heads.points[name] for name in LANDMARKS]])
    return TrainingSet(
        kind="heads",
        shapes=heads.to_source_frame(shapes),
        template=TriangleMesh(heads.to_source_frame(face.vertices), face.triangles),
        view=FROM_PLUS_Z,
        anatomical=dict(zip(LANDMARKS, nearest[1].tolist(), strict=True)),
    )


def visible_vertices(heads: HeadModel, crop_mm: float) -> np.ndarray:
    """The mean head's vertices within `crop_mm` of the nose tip that can be seen from the front."""
    distance_mm, mm_per_pixel, shape = 3000.0, 0.5, (601, 601)
    camera = Camera(distance_mm / mm_per_pixel, distance_mm / mm_per_pixel)
    points = heads.mean + np.array([0, 0, distance_mm])
    depth = render_mesh(points, heads.triangles, camera, shape)
    depth[depth == 0] = np.inf
    without_pits = grey_opening(depth, round(PIT_MM / mm_per_pixel))
    column, row = camera.project(points, shape).round().astype(int).clip(0, shape[0] - 1).T
    # The slack allows for the slope within a pixel, and for shallow creases.
    seen = points[:, 2] < np.minimum(depth + 1, without_pits + 3)[row, column]
    outside = np.isin(heads.parts, (Part.FACE, Part.HEAD, Part.EYE))
    return np.flatnonzero(seen & outside & (np.linalg.norm(heads.mean, axis=1) <= crop_mm))


def _spread_symmetrically(points: np.ndarray, count: int) -> np.ndarray:
    """Indices of `count` evenly spread `points` (n, 3) of a face, alike on its two sides.

    The midline then has vertices, and a landmark's mirror image is a vertex too.
    """
    midline = np.flatnonzero(np.abs(points[:, 0]) < 0.01)
    nose_tip = np.linalg.norm(points[midline], axis=1).argmin()
    midline = midline[spread_evenly(points[midline], round(1.2 * np.sqrt(count)), [nose_tip])]
    half = np.concatenate([midline, np.flatnonzero(points[:, 0] > 1)])
    chosen = half[spread_evenly(points[half], count, range(len(midline)))]
    mirrored = KDTree(points).query(points[chosen] * (-1, 1, 1))[1]
    both = np.column_stack([chosen, mirrored]).ravel()
    return both[np.sort(np.unique(both, return_index=True)[1])][:count]
