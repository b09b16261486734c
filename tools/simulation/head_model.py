"""A morphable head: ICT-FaceKit, or the reduced copy of it that ships for the tests.

Everything is in the head's frame, in millimetres: the mean face's pronasale is the origin, x
points to the subject's left, y down and z into the head.
"""

import json
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache, cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from depthmark.calibration import InputError
from depthmark.detectors import LANDMARKS
from depthmark.stream.demo import SMALL_HEAD

CREDIT = "ICT-FaceKit, MIT licence, copyright 2020 USC Institute for Creative Technologies"
IBUG68 = tuple(f"ibug_{index:02}" for index in range(68))

_ICT_VERTICES = 26_719
_ICT_FACE_VERTICES = 9409
_ICT_AXES = np.array([1, -1, -1], np.float32)
# Model-labelled, in the order of LANDMARKS, and then moved to where people label real faces: the
# exocanthion by 4 mm outward and the endocanthion by 0.7 mm. Pairs are right, then left.
_ICT_LANDMARKS = (
    *(1125, 3345),
    *(23028, 21458),
    *(633, 2874),
    *(4853, 5312),
    *(5708, 6213),
    *(4857, 978, 1147, 964),
)
# The mesh has no vertex at the very tip of the nose, so the nearest slides towards the next.
_ICT_TIP, _ICT_BELOW_TIP, _TIP_SLIDE = 4857, 4841, 0.4
_SAME_IN_IBUG = {
    "ibug_27": "nasion",
    "ibug_30": "pronasale",
    "ibug_33": "subnasale",
    "ibug_36": "exocanthion_right",
    "ibug_39": "endocanthion_right",
    "ibug_42": "endocanthion_left",
    "ibug_45": "exocanthion_left",
    "ibug_48": "cheilion_right",
    "ibug_54": "cheilion_left",
}


class Part(IntEnum):
    FACE = 0
    HEAD = 1  # the rest of the skin: scalp, ears and neck
    MOUTH = 2
    TEETH = 3
    EYE = 4


_ICT_POLYGONS = (
    (Part.MOUTH, range(11144, 13226)),
    (Part.HEAD, range(11144)),
    (Part.TEETH, range(17006, 21496)),
    (Part.EYE, range(21496, 22296)),
    (Part.EYE, range(23094, 23894)),
)


@dataclass(frozen=True, eq=False)
class HeadModel:
    """A head is `mean` (n, 3) plus weighted modes.

    `identity` (i, n, 3) takes weights from N(0, 1), and `expression` (e, n, 3) from 0 to 1.
    `points` maps names to vertices: LANDMARKS first, then IBUG68. `parts` (n,) holds each vertex's
    Part, and `source_vertices` (n,) its number in ICT-FaceKit.
    """

    mean: np.ndarray
    triangles: np.ndarray
    identity: np.ndarray
    expression: np.ndarray
    expression_names: tuple[str, ...]
    points: dict[str, int]
    parts: np.ndarray
    source_vertices: np.ndarray
    source_origin_mm: np.ndarray

    def to_source_frame(self, xyz: np.ndarray) -> np.ndarray:
        """Points (..., 3) in the axes and origin of the OBJ files, still in millimetres."""
        return (xyz + self.source_origin_mm) * _ICT_AXES

    def from_source_frame(self, xyz: np.ndarray) -> np.ndarray:
        return xyz * _ICT_AXES - self.source_origin_mm

    @cached_property
    def normals(self) -> np.ndarray:
        """The mean head's outward unit normals (n, 3)."""
        a, b, c = self.mean[self.triangles].transpose(1, 0, 2)
        normals = np.zeros_like(self.mean)
        np.add.at(normals, self.triangles, np.cross(b - a, c - a)[:, None])
        return normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-9)

    def reduced(self, face_mm: float, elsewhere_mm: float, modes: int | None = None) -> "HeadModel":
        """Merge the vertices in each cell of a grid, keeping named points and the first `modes`."""
        fine = np.isin(self.parts, (Part.FACE, Part.EYE))
        cell_mm = np.where(fine, face_mm, elsewhere_mm)[:, None]
        # Lips and eyelids touch at rest, so where they move to has to keep them apart.
        movers = [self.expression_names.index(n) for n in ("jawOpen", "eyeBlink_L", "eyeBlink_R")]
        motion_mm = self.expression[movers, :, 1].sum(axis=0)[:, None]
        named = np.full(len(self.mean), -1)
        named[list(self.points.values())] = list(self.points.values())
        cells = np.column_stack([self.mean // cell_mm, motion_mm // 5, self.parts, named])
        _, kept, merged_into = np.unique(cells, axis=0, return_index=True, return_inverse=True)
        return self._keeping(kept, merged_into.ravel(), modes)

    def _keeping(self, kept: np.ndarray, renumbered: np.ndarray, modes: int | None) -> "HeadModel":
        triangles = renumbered[self.triangles].astype(np.int32)
        whole = (triangles != np.roll(triangles, 1, axis=1)).all(axis=1)
        return replace(
            self,
            mean=self.mean[kept],
            triangles=np.unique(triangles[whole], axis=0),
            identity=np.ascontiguousarray(self.identity[:modes, kept]),
            expression=np.ascontiguousarray(self.expression[:, kept]),
            points={name: int(renumbered[vertex]) for name, vertex in self.points.items()},
            parts=self.parts[kept],
            source_vertices=self.source_vertices[kept],
        )

    def save(self, path: Path) -> None:
        arrays = {name: getattr(self, name) for name in self.__dataclass_fields__}
        arrays["identity"] = self.identity.astype(np.float16)
        arrays["expression"] = self.expression.astype(np.float16)
        arrays["points"] = json.dumps(self.points)
        np.savez_compressed(path, credit=CREDIT, **arrays)


def similarity(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """The rotation (3, 3), scale and offset (3,) that best lay `source` (n, 3) on `target`."""
    centres = source.mean(axis=0), target.mean(axis=0)
    source, target = source - centres[0], target - centres[1]
    left, _, right = np.linalg.svd(target.T @ source)
    left[:, 2] *= np.linalg.det(left @ right)  # never a reflection
    rotation, scale = left @ right, float(np.linalg.norm(target) / np.linalg.norm(source))
    return rotation, scale, centres[1] - scale * rotation @ centres[0]


def load_heads(path: Path) -> HeadModel:
    """Read an ICT-FaceKit checkout (the folder that holds FaceXModel), or a saved HeadModel."""
    if path.suffix == ".npz":
        with np.load(path) as file:
            arrays = {name: file[name] for name in HeadModel.__dataclass_fields__}
        arrays["identity"] = arrays["identity"].astype(np.float32)
        arrays["expression"] = arrays["expression"].astype(np.float32)
        arrays["expression_names"] = tuple(arrays["expression_names"].tolist())
        arrays["points"] = json.loads(str(arrays["points"]))
        return HeadModel(**arrays)
    folder = path if path.name == "FaceXModel" else path / "FaceXModel"
    if not (folder / "generic_neutral_mesh.obj").is_file():
        raise InputError(
            f"{path} has no FaceXModel/generic_neutral_mesh.obj: "
            "--heads takes a checkout of github.com/ICT-VGL/ICT-FaceKit"
        )
    return _read_ict(folder)


@cache
def small_heads() -> HeadModel:
    """The reduced model inside the package."""
    return load_heads(SMALL_HEAD)


def _read_ict(folder: Path) -> HeadModel:
    neutral_path = folder / "generic_neutral_mesh.obj"
    neutral = _read_vertices_mm(neutral_path)
    index = json.loads((folder / "vertex_indices.json").read_bytes())
    with neutral_path.open() as lines:
        polygons = [
            [int(corner.split("/")[0]) - 1 for corner in line.split()[1:]]
            for line in lines
            if line.startswith("f ")
        ]
    parts = np.full(len(neutral), -1, np.int8)
    triangles = []
    for part, numbers in _ICT_POLYGONS:
        for polygon in (polygons[number] for number in numbers):
            parts[polygon] = part
            triangles += [(polygon[0], *polygon[i : i + 2]) for i in range(1, len(polygon) - 1)]
    parts[:_ICT_FACE_VERTICES] = Part.FACE

    def modes(paths: list[Path]) -> np.ndarray:
        return np.stack([_read_vertices_mm(path) - neutral for path in paths])

    vertices = (*_ICT_LANDMARKS, *index["idx_to_landmark_verts"])
    points = dict(zip(LANDMARKS + IBUG68, vertices, strict=True))
    points |= {ibug: points[name] for ibug, name in _SAME_IN_IBUG.items()}
    origin = neutral[points["pronasale"]]
    everything = HeadModel(
        mean=neutral - origin,
        triangles=np.array(triangles),
        identity=modes(sorted(folder.glob("identity[0-9]*.obj"))),
        expression=modes([folder / f"{name}.obj" for name in index["expressions"]]),
        expression_names=tuple(index["expressions"]),
        points=points,
        parts=parts,
        source_vertices=np.arange(len(neutral), dtype=np.int32),
        source_origin_mm=origin,
    )
    used = parts >= 0
    return everything._keeping(np.flatnonzero(used), np.cumsum(used) - 1, None)


def _read_vertices_mm(path: Path) -> np.ndarray:
    """Read only the vertex lines: a mesh library takes ten times as long over these 154 files."""
    with path.open() as lines:
        rows = list(islice((line for line in lines if line.startswith("v ")), _ICT_VERTICES))
    if len(rows) < _ICT_VERTICES:
        raise InputError(f"{path} has {len(rows)} vertices, and ICT-FaceKit has {_ICT_VERTICES}")
    vertices = np.loadtxt(rows, np.float32, usecols=(1, 2, 3)) * 10 * _ICT_AXES
    vertices[_ICT_TIP] += _TIP_SLIDE * (vertices[_ICT_BELOW_TIP] - vertices[_ICT_TIP])
    return vertices
