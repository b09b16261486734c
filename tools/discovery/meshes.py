"""A training set from a folder of registered meshes, of any kind of object."""

from collections import Counter
from collections.abc import Hashable, Sequence
from hashlib import sha256
from itertools import compress
from pathlib import Path

import numpy as np
from natsort import natsorted
from trimesh.registration import procrustes

from depthmark.calibration import InputError
from depthmark.stream.formats.mesh import read_mesh
from depthmark.tools.discovery.head_fit import fit_head
from depthmark.tools.discovery.surface import TriangleMesh, thin
from depthmark.tools.discovery.training_set import FROM_PLUS_Z, TrainingSet, require_enough
from depthmark.tools.progress import progress_bars
from depthmark.tools.simulation.head_model import small_heads

SUFFIXES = (".obj", ".ply")
MOST_EDGE_CHANGE = 0.6  # the mean change of a mesh's edges, as a share of their usual length
NAMES_SHOWN = 10


def load_meshes(folder: Path, mm_per_unit: float = 1.0, vertices: int = 4000) -> TrainingSet:
    """The meshes under `folder`, in their own frame, in millimetres."""
    paths = _mesh_files(folder)
    require_enough(len(paths), f"OBJ or PLY files in {folder}")
    shapes, topologies = [], []
    with progress_bars() as bars:
        for path in bars.track(paths, description="Reading meshes"):
            mesh = _read_mesh(path)
            shapes.append(mesh.vertices * np.float32(mm_per_unit))
            topologies.append(_topology(mesh.triangles))

    names = [str(path.relative_to(folder)) for path in paths]
    _refuse(names, _in_minority([len(shape) for shape in shapes]), "another number of vertices")
    _refuse(names, _in_minority(topologies), "other triangles, or vertices in another order")
    _refuse(names, _stretched(shapes, mesh), "another unit, or vertices in another order")
    return registered_set(shapes, mesh.triangles, vertices)


def registered_set(
    shapes: Sequence[np.ndarray], triangles: np.ndarray, vertices: int
) -> TrainingSet:
    """`shapes`, each (n, 3), thinned to at most `vertices`, with a front view if they are faces."""
    mean = _mean_shape(shapes)
    # Exporters repeat vertices along texture seams, which would pass for the surface's rim.
    kept = np.unique(triangles)
    first, merged = np.unique(mean[kept], axis=0, return_index=True, return_inverse=True)[1:]
    kept, triangles = kept[first], merged[np.searchsorted(kept, triangles)]
    if len(kept) > vertices:
        fewer, triangles = thin(TriangleMesh(mean[kept], triangles), vertices)
        kept = kept[fewer]
    if not len(triangles) or not TriangleMesh(mean[kept], triangles).triangle_areas.any():
        raise InputError("the meshes' triangles do not make a surface")
    template = _facing_outward(TriangleMesh(mean[kept], triangles))
    face = fit_head(template, small_heads(), any_unit=False)
    return TrainingSet(
        kind="meshes",
        shapes=np.array([shape[kept] for shape in shapes]),
        template=template,
        view=face.pose.rotation.T if face else FROM_PLUS_Z,
        anatomical=face.anatomical(template, small_heads()) if face else {},
    )


def _mesh_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    return natsorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def _read_mesh(path: Path) -> TriangleMesh:
    """The mesh with its vertices in the file's order, which is what makes them correspond."""
    try:
        points, triangles = read_mesh(path)
        surface = TriangleMesh(points.astype(np.float32), triangles)
        if not len(surface.triangles):
            raise InputError("it has no triangles")
        if not np.isfinite(surface.vertices).all():
            raise InputError("it has a vertex that is not a finite number")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return surface


def _topology(triangles: np.ndarray) -> bytes:
    """A digest that the order and winding of `triangles` do not change."""
    corners = np.sort(triangles, axis=1).astype(np.int64)
    return sha256(corners[np.lexsort(corners.T)].tobytes()).digest()


def _in_minority(keys: Sequence[Hashable]) -> list[bool]:
    usual = Counter(keys).most_common(1)[0][0]
    return [key != usual for key in keys]


def _stretched(shapes: Sequence[np.ndarray], mesh: TriangleMesh) -> list[bool]:
    start, end = mesh.edges[:: len(mesh.triangles) // 2000 + 1].T
    lengths = np.array([np.linalg.norm(shape[start] - shape[end], axis=1) for shape in shapes])
    usual = np.median(lengths, axis=0)
    return list(np.abs(lengths - usual).mean(axis=1) > MOST_EDGE_CHANGE * usual.mean())


def _refuse(names: list[str], is_odd: list[bool], difference: str) -> None:
    if odd := list(compress(names, is_odd)):
        listed = ", ".join(map(repr, odd[:NAMES_SHOWN]))
        more = f" and {len(odd) - NAMES_SHOWN} more" if len(odd) > NAMES_SHOWN else ""
        raise InputError(
            f"meshes must correspond vertex for vertex, and {len(odd)} of the {len(names)} have "
            f"{difference}: {listed}{more}"
        )


def _mean_shape(shapes: Sequence[np.ndarray]) -> np.ndarray:
    """The mean (n, 3) in the shapes' mean pose. They are aligned first, or it would shrink."""

    def moved(shape: np.ndarray, onto: np.ndarray) -> np.ndarray:
        return procrustes(shape, onto, reflection=False, scale=False)[1]

    mean = sum((moved(shape, shapes[0]) for shape in shapes), np.zeros(3)) / len(shapes)
    return moved(mean, np.mean(shapes, axis=0, dtype=float))


def _facing_outward(surface: TriangleMesh) -> TriangleMesh:
    """`surface`, wound so that most of it is convex, whichever way its files were."""
    corners = surface.vertices[surface.triangles[:, 0]] - surface.vertices.mean(axis=0)
    inside_out = np.vecdot(corners, surface.triangle_areas).sum() < 0
    return surface._replace(triangles=surface.triangles[:, ::-1]) if inside_out else surface
