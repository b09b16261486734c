"""Meshes, and the clouds that their formats hold: OBJ, OFF, PLY, STL and glTF."""

import io
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from depthmark.calibration import InputError
from depthmark.stream.formats import binary_ply
from depthmark.stream.formats.checks import (
    MAX_BYTES,
    MAX_POINTS,
    MAX_TRIANGLES,
    check_complete,
    check_limit,
    library_errors,
)
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.frame import Frame
from depthmark.stream.surfaces.viewpoint import surface_frame

logging.getLogger("trimesh").setLevel(logging.CRITICAL)  # it logs tracebacks, mostly of textures

_STL_HEADER_BYTES, _STL_TRIANGLE_BYTES = 84, 50
_NO_TRIANGLES = np.empty((0, 3), int)

Parts = Iterable[tuple[np.ndarray, np.ndarray]]


def read(path: Path, options: ReadOptions) -> Iterator[Frame]:
    yield surface_frame(*read_mesh(path), path, options)


def read_mesh(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Vertices (n, 3) as the file has them, and triangles (m, 3), of which a cloud has none."""
    check_limit(path.stat().st_size, MAX_BYTES, "bytes")
    kind = path.suffix[1:].lower()
    vertices, triangles, vertex_count, triangle_count = [], [], 0, 0
    with library_errors(f"a mesh in {kind.upper()} format"):
        for points, faces in _parts(path, kind):
            corners = np.reshape(faces, (-1, 3)).astype(int)
            if corners.size and not 0 <= corners.min() <= corners.max() < len(points):
                raise InputError("damaged: a face names a vertex that does not exist")
            vertices.append(np.asarray(points, float).reshape(len(points), 3))
            triangles.append(corners + vertex_count)
            vertex_count, triangle_count = vertex_count + len(points), triangle_count + len(corners)
            check_limit(vertex_count, MAX_POINTS, "vertices")
            check_limit(triangle_count, MAX_TRIANGLES, "triangles")
    if not vertex_count:
        raise InputError(f"not a mesh in {kind.upper()} format: it has no vertices")
    return np.concatenate(vertices), np.concatenate(triangles)


def _parts(path: Path, kind: str) -> Parts:
    if kind in ("glb", "gltf"):
        from depthmark.stream.formats import gltf

        return gltf.parts(path.read_bytes(), path)
    return {"obj": _obj, "off": _off, "ply": _ply, "stl": _stl}[kind](path.read_bytes())


def _load(data: bytes, kind: str) -> Parts:
    """From bytes, so that the materials and textures that a file names are never opened."""
    import trimesh

    scene = trimesh.load_scene(
        io.BytesIO(data),
        kind,
        process=False,
        skip_materials=True,
        maintain_order=True,
        fix_texture=False,
    )
    return [
        (part.vertices, getattr(part, "faces", _NO_TRIANGLES)) for part in scene.geometry.values()
    ]


def _utf8(data: bytes) -> bytes:
    """Names and comments may be in any encoding; trimesh takes UTF-8, and spaces between words."""
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace").read()
    return text.replace("\t", " ").encode()


def _without_blank_lines(text: bytes) -> bytes:
    return b"".join(line + b"\n" for line in text.splitlines() if line.strip())


def _obj(data: bytes) -> Parts:
    # trimesh would split and reorder the vertices by material, texture coordinate and normal.
    data = re.sub(rb"(?m)^(?:usemtl|mtllib|vt|vn|[ogs])\b.*|/\S*|#.*", b"", _utf8(data))
    check_limit(count := (b"\n" + data).count(b"\nv "), MAX_POINTS, "vertices")
    return _load(data, "obj") if count else []


def _off(data: bytes) -> Parts:
    data = _without_blank_lines(re.sub(rb"#.*", b"", _utf8(data)))
    header = re.match(rb"\s*[CNST]*OFF\s*(\d{1,18}) +(\d{1,18}).*\n", data)
    if header is None:
        raise InputError("not a mesh in OFF format, which is text that starts with OFF and counts")
    check_limit(int(header[1]), MAX_POINTS, "vertices")
    check_limit(int(header[2]), MAX_TRIANGLES, "faces")
    # trimesh would take what there is.
    check_complete(data.count(b"\n", header.end()), int(header[1]) + int(header[2]), "lines")
    return _load(data, "off")


def _ply(data: bytes) -> Parts:
    if not re.match(rb"(?i)(\xef\xbb\xbf)?\s*ply", data):
        raise InputError("not a mesh in PLY format, which starts with the word ply")
    found = re.match(rb".{0,65536}?end_header[ \t]*\r?\n", data, re.DOTALL)
    if found is None:
        raise InputError("cut short: it has no end_header line")
    header, body = _without_blank_lines(_utf8(found[0])), data[found.end() :]
    counts = {name: int(n) for name, n in re.findall(rb"(?m)^element\s+(\S+)\s+(\d{1,18})", header)}
    check_limit(counts.get(b"vertex", 0), MAX_POINTS, "vertices")
    check_limit(max(counts.values()), MAX_TRIANGLES, "faces")
    if re.search(rb"format\s+ascii", header):  # trimesh would take what there is
        body = _without_blank_lines(body)
        check_complete(body.count(b"\n"), sum(counts.values()), "lines")
        return _load(header + body, "ply")
    return [binary_ply.read_body(header.decode(), body)]


def _stl(data: bytes) -> Parts:
    count = int.from_bytes(data[_STL_HEADER_BYTES - 4 : _STL_HEADER_BYTES], "little")
    size = _STL_HEADER_BYTES + _STL_TRIANGLE_BYTES * count
    if size != len(data) and re.search(rb"(?i)facet\s+normal", data[:1000]):
        if b"endsolid" not in data[-1000:].lower():
            raise InputError("cut short: it has no endsolid line")
        return _load(_utf8(data), "stl_ascii")
    if len(data) < size:
        raise InputError(
            f"not a mesh in STL format, or one cut short: it promises {count:,} triangles "
            f"in {len(data):,} bytes"
        )
    check_limit(3 * count, MAX_POINTS, "vertices")
    return _load(data[:size], "stl")
