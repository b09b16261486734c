"""A surface through an unorganised cloud of points, so that it renders as a mesh does."""

import numpy as np
from scipy.spatial import KDTree

_MOST_POINTS = 400_000  # a whole frame of a depth camera; on a head, finer than any pixel
_NEIGHBOURS = 12
_WIDEST_GAP = np.radians(160)  # a wider one between neighbours is the surface's edge


def triangulate(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Vertices and triangles for `points` (n, 3): a fan from each point to its neighbours.

    The fans overlap, which a range image does not show.
    """
    if len(points) > _MOST_POINTS:
        points = np.random.default_rng(0).choice(points, _MOST_POINTS, replace=False)
    points = points[np.lexsort(points.T[::-1])]
    points = points[np.diff(points, axis=0, prepend=np.inf).any(axis=1)]  # np.unique is far slower
    if len(points) <= _NEIGHBOURS:
        return points, np.empty((0, 3), int)
    distances, near = KDTree(points).query(points, range(2, _NEIGHBOURS + 2))
    offsets = points.take(near, axis=0) - points[:, None]
    tangents = np.linalg.eigh(offsets.mT @ offsets).eigenvectors[..., 1:]
    flat = offsets @ tangents
    angles = np.arctan2(flat[..., 0], flat[..., 1])
    # A stray point is much further from its neighbours than they are from theirs.
    linked = distances < 2.5 * distances[near, -1]

    order = np.argsort(angles, axis=1)
    near, angles, linked = (np.take_along_axis(a, order, axis=1) for a in (near, angles, linked))
    gaps = (np.roll(angles, -1, axis=1) - angles) % (2 * np.pi)
    kept = (gaps < _WIDEST_GAP) & linked & np.roll(linked, -1, axis=1)
    return points, np.column_stack([kept.nonzero()[0], near[kept], np.roll(near, -1, axis=1)[kept]])
