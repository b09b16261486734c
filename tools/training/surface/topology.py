"""The face mesh: which of the head model's vertices it keeps, and the triangles that join them."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, diags_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve
from scipy.spatial import Delaunay, KDTree

from depthmark.calibration import Camera
from depthmark.detectors import LANDMARKS
from depthmark.stream.surfaces.render import render_mesh
from depthmark.tools.discovery.surface import TriangleMesh, spread_evenly
from depthmark.tools.simulation import props
from depthmark.tools.simulation.head_model import HeadModel, Part

_EYE_MM = (0, -2, 105)  # inside the head, from where the face's outline is a rounded oblong
_HALF_ANGLES = np.radians((68, 51))
_CORNERS = 2.6  # the power of that outline: 2 would be an ellipse
_MOST_STRETCH_MM = 11.0  # an edge that an open jaw lengthens by more joins the two lips
_SIDE, _FEWEST_VIEWS = 600, 6


class Topology(NamedTuple):
    """The head model's `vertices` (n,), LANDMARKS first, and `triangles` (m, 3) among them."""

    vertices: np.ndarray
    triangles: np.ndarray


def face_topology(heads: HeadModel, count: int) -> Topology:
    """About `count` vertices, the same on both sides, and closest where the face is most curved.

    The eyes and nostrils are closed over, and the mouth is open.
    """
    gape_mm = heads.expression[heads.expression_names.index("jawOpen")]
    named = np.array([heads.points[name] for name in LANDMARKS])
    eyeballs = np.flatnonzero(heads.parts == Part.EYE)
    inside = np.linalg.norm(_within_outline(heads.mean), _CORNERS, axis=1) < 1
    kept = inside & (heads.parts <= Part.HEAD)
    ajar_mm = heads.mean + gape_mm / 3
    kept &= _exposed(heads)
    skin = _largest_piece(TriangleMesh(ajar_mm, heads.triangles[kept[heads.triangles].all(1)]))
    patched = _patched(skin)
    flat = _flattened(patched, _within_outline(patched.vertices))
    on_skin, candidates = np.unique(patched.triangles), np.union1d(skin.triangles, named)
    # The pupils are no part of the skin, and take the places of the patches' middles.
    flat[named] = flat[on_skin[KDTree(patched.vertices[on_skin]).query(ajar_mm[named])[1]]]
    for side, corner in product(("right", "left"), ("exocanthion", "endocanthion")):
        ends = [heads.points[f"{name}_{side}"] for name in ("pupil", corner)]
        white_mm = heads.mean[ends].mean(axis=0)
        white = eyeballs[np.linalg.norm(heads.mean[eyeballs] - white_mm, axis=1).argmin()]
        flat[white], candidates = flat[ends].mean(axis=0), np.append(candidates, white)

    # Vertices are far apart if they face different ways, or if an open jaw parts them.
    places = np.hstack([heads.mean, 4 * heads.normals, gape_mm])
    left = candidates[heads.mean[candidates, 0] > -0.01]
    first = np.flatnonzero(np.isin(left, named))
    middle = np.flatnonzero(heads.mean[left, 0] < 0.01)
    middle = middle[spread_evenly(places[left[middle]], int(1.5 * count**0.5))]
    middle = middle[KDTree(places[left[first]]).query(places[left[middle]])[0] > 2]
    left = left[spread_evenly(places[left], count // 2, [*first, *middle])]
    right = candidates[KDTree(heads.mean[candidates]).query(heads.mean[left] * (-1, 1, 1))[1]]
    vertices = np.concatenate([named, np.setdiff1d(np.union1d(left, right), named)])

    triangles = Delaunay(flat[vertices]).simplices[:, ::-1]  # scipy's face +z
    closed, opened = (
        _edge_lengths_mm(shape[vertices], triangles) for shape in (heads.mean, heads.mean + gape_mm)
    )
    whole = (opened - closed).max(axis=1) < _MOST_STRETCH_MM
    whole &= closed.max(axis=1) < 16  # and not a sliver across a bay of the outline
    return Topology(vertices, triangles[whole].astype(np.int32))


def _within_outline(points_mm: np.ndarray) -> np.ndarray:
    """The direction (n, 2) of each point from inside the head, where the outline is at about 1."""
    offsets_mm = points_mm - _EYE_MM
    aside_mm = np.linalg.norm(offsets_mm[:, :2], axis=1, keepdims=True) + 1e-9
    return offsets_mm[:, :2] / aside_mm * np.arctan2(aside_mm, -offsets_mm[:, 2:]) / _HALF_ANGLES


def _exposed(heads: HeadModel) -> np.ndarray:
    """Which vertices (n,) show from several sides, unlike those inside the lids, nose and lips."""
    camera, views = Camera(fx=1500, fy=1500), np.zeros(len(heads.mean), int)
    for yaw, pitch in product((-60, -30, 0, 30, 60), (-45, -20, 0, 20, 45)):
        rotation = props.turn(yaw, pitch, 0)
        posed_mm = (heads.mean - (0, 0, 50)) @ rotation.T + (0, 0, 700)
        depth_mm = render_mesh(posed_mm, heads.triangles, camera, (_SIDE, _SIDE))
        pixels = np.rint(camera.project(posed_mm, depth_mm.shape)).astype(int)
        columns, rows = pixels.clip(0, _SIDE - 1).T
        facing = heads.normals @ rotation[2] < -0.2
        views += facing & (np.abs(depth_mm[rows, columns] - posed_mm[:, 2]) < 0.8)
    return views + views[KDTree(heads.mean).query(heads.mean * (-1, 1, 1))[1]] >= 2 * _FEWEST_VIEWS


def _largest_piece(mesh: TriangleMesh) -> TriangleMesh:
    pieces = connected_components(mesh.graph())[1][mesh.triangles[:, 0]]
    return mesh._replace(triangles=mesh.triangles[pieces == np.bincount(pieces).argmax()])


def _rim(mesh: TriangleMesh) -> np.ndarray:
    """The edges (r, 2) that only one triangle has."""
    _, first, uses = np.unique(
        np.sort(mesh.edges, axis=1), axis=0, return_index=True, return_counts=True
    )
    return mesh.edges[first[uses == 1]]


def _patched(mesh: TriangleMesh) -> TriangleMesh:
    """`mesh` with a fan over each hole, about a further vertex."""
    (vertices, triangles), rim = mesh, _rim(mesh)
    links = coo_array((np.ones(len(rim)), tuple(rim.T)), shape=(len(vertices),) * 2)
    loops = connected_components(links, directed=False)[1][rim[:, 0]]
    outermost = loops[np.abs(vertices[rim[:, 0], 0]).argmax()]
    for loop in np.setdiff1d(loops, outermost):
        edges = rim[loops == loop]
        fan = np.column_stack([edges[:, ::-1], np.full(len(edges), len(vertices))])
        around_mm = vertices[edges[:, 0]]
        middle_mm = (around_mm.min(axis=0) + around_mm.max(axis=0)) / 2
        vertices, triangles = np.vstack([vertices, middle_mm]), np.vstack([triangles, fan])
    return TriangleMesh(vertices, triangles)


def _flattened(mesh: TriangleMesh, outline: np.ndarray) -> np.ndarray:
    """`mesh` as a membrane (n, 2) stretched to its `outline` (n, 2), which keeps angles well."""
    pinned, corners_mm = _rim(mesh)[:, 0], mesh.vertices[mesh.triangles].astype(float)
    ahead, behind = (np.roll(corners_mm, -step, axis=1) - corners_mm for step in (1, 2))
    areas = np.linalg.norm(np.cross(ahead, behind), axis=2)
    cotangents = np.vecdot(ahead, behind) / areas.clip(1e-6)  # a reduced model has flat triangles
    ends = tuple(np.roll(mesh.triangles, -step, axis=1).ravel() for step in (1, 2))
    pulls = coo_array((cotangents.ravel(), ends), shape=(len(outline),) * 2).tocsr()
    pulls += pulls.T
    laplacian = (diags_array(pulls.sum(axis=1)) - pulls).tocsr()
    free, flat = np.setdiff1d(mesh.triangles, pinned), outline * _HALF_ANGLES
    flat[free] = spsolve(laplacian[free][:, free], -laplacian[free][:, pinned] @ flat[pinned])
    return flat


def _edge_lengths_mm(points_mm: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points_mm[triangles] - points_mm[np.roll(triangles, 1, axis=1)], axis=2)
