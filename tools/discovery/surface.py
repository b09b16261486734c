"""Triangle meshes: normals, edges, and thinning to fewer vertices."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import Delaunay, KDTree


class TriangleMesh(NamedTuple):
    """`vertices` (V, 3) in mm, and `triangles` (T, 3) that wind anticlockwise from outside."""

    vertices: np.ndarray
    triangles: np.ndarray

    @property
    def triangle_areas(self) -> np.ndarray:
        """(T, 3): each triangle's outward normal times its area."""
        a, b, c = self.vertices[self.triangles.T]
        return np.cross(b - a, c - a) / 2

    @property
    def vertex_areas(self) -> np.ndarray:
        """(V,): the area that each vertex stands for, which is never quite 0."""
        return self.share_out(np.linalg.norm(self.triangle_areas, axis=1)) + 1e-9

    @property
    def normals(self) -> np.ndarray:
        """(V, 3) outward unit vectors."""
        return unit(self.share_out(self.triangle_areas))

    @property
    def edges(self) -> np.ndarray:
        """(3T, 2): every triangle's sides, so an inner edge is listed twice."""
        return self.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)

    def share_out(self, per_triangle: np.ndarray) -> np.ndarray:
        """Give a third of each triangle's value (T, ...) to each of its vertices (V, ...)."""
        corners = self.triangles.ravel()
        owners = np.arange(len(corners)) // 3
        shape = len(self.vertices), len(self.triangles)
        return coo_array((np.full(len(corners), 1 / 3), (corners, owners)), shape) @ per_triangle

    def graph(self) -> csr_array:
        """(V, V): the length of each edge."""
        start, end = np.unique(np.vstack([self.edges, self.edges[:, ::-1]]), axis=0).T
        lengths = np.linalg.norm(self.vertices[start] - self.vertices[end], axis=1)
        return csr_array((lengths, (start, end)), shape=(len(self.vertices),) * 2)

    def near_rim(self, distance_mm: float) -> np.ndarray:
        """Which vertices (V,) lie near where the surface was cut out. Small holes do not count."""
        edges, uses = np.unique(np.sort(self.edges, axis=1), axis=0, return_counts=True)
        start, end = edges[uses == 1].T
        links = coo_array((np.ones(len(start)), (start, end)), shape=(len(self.vertices),) * 2)
        loop_of = connected_components(links, directed=False)[1]
        near = np.zeros(len(self.vertices), bool)
        for loop in np.unique(loop_of[start]):
            border = self.vertices[loop_of == loop]
            if extent(border) > extent(self.vertices) / 3:
                near |= KDTree(border).query(self.vertices)[0] < distance_mm
        return near


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def extent(points: np.ndarray) -> float:
    """About the greatest distance between two of `points` (n, 3), whichever way they are turned."""
    return 2 * float(np.linalg.norm(points - points.mean(axis=0), axis=1).max())


def tangent_frames(normals: np.ndarray) -> np.ndarray:
    """Rotations (..., 3, 3) whose rows are two tangents and the unit normal (..., 3)."""
    first = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=-1)]))
    return np.stack([first, np.cross(normals, first), normals], axis=-2)


def spread_evenly(points: np.ndarray, count: int, first: Sequence[int] = (0,)) -> np.ndarray:
    """Indices of up to `count` of `points` (n, 3): `first`, then always the farthest one."""
    columns = np.ascontiguousarray(points.T, np.float32)
    chosen: list[int] = []
    squared = np.full(len(points), np.inf, np.float32)
    while len(chosen) < count and squared.any():
        chosen.append(first[len(chosen)] if len(chosen) < len(first) else int(squared.argmax()))
        np.minimum(squared, ((columns - columns[:, chosen[-1], None]) ** 2).sum(0), out=squared)
    return np.array(chosen)


def thin(surface: TriangleMesh, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices of `count` evenly spread vertices, and triangles (T, 3) that join them.

    Every vertex goes to the kept vertex that is nearest along the surface. A triangle whose corners
    go to three different ones survives.
    """
    kept = spread_evenly(surface.vertices, count)
    nearest = dijkstra(surface.graph(), indices=kept, min_only=True, return_predecessors=True)[2]
    renumber = np.zeros(len(surface.vertices), int)
    renumber[kept] = np.arange(len(kept))
    triangles = renumber[nearest.clip(0)][surface.triangles]
    ordered = np.sort(triangles, axis=1)
    distinct = np.unique(ordered, axis=0, return_index=True)[1]
    return kept, triangles[distinct[np.diff(ordered[distinct]).all(axis=1)]]


def sheet(points: np.ndarray) -> TriangleMesh:
    """Join `points` (n, 3), all seen by a camera that looks along +z, into one surface."""
    delaunay = Delaunay(points[:, :2])
    triangles = delaunay.simplices[:, ::-1]  # scipy's face +z
    longest = np.linalg.norm(points[triangles] - points[np.roll(triangles, 1, 1)], axis=2).max(1)
    # Delaunay fills the convex hull. Peel off the slivers that span the outline's bays.
    kept = np.append(np.ones(len(triangles), bool), False)  # a neighbour of -1 is the outside
    too_long = longest > 2.5 * np.median(longest)
    while (peel := kept[:-1] & too_long & ~kept[delaunay.neighbors].all(axis=1)).any():
        kept[:-1] &= ~peel
    return TriangleMesh(points, triangles[kept[:-1]])
