"""Meshes and unorganised point clouds: OBJ, PLY and STL."""

import io
import logging
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import trimesh

from depthmark.calibration import InputError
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


def read(path: Path, options: ReadOptions) -> Iterator[Frame]:
    yield surface_frame(*read_mesh(path), path, options)


def read_mesh(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Vertices (n, 3) as the file has them, and triangles (m, 3), of which a cloud has none."""
    check_limit(path.stat().st_size, MAX_BYTES, "bytes")
    kind = path.suffix[1:].lower()
    with library_errors(f"a file in {kind.upper()} format"):
        parts = {"obj": _obj, "ply": _ply, "stl": _stl}[kind](path.read_bytes())
        vertices, triangles, count = [np.empty((0, 3))], [np.empty((0, 3), int)], 0
        for part in parts:
            corners = np.reshape(getattr(part, "faces", triangles[0]), (-1, 3)).astype(int)
            if corners.size and not 0 <= corners.min() <= corners.max() < len(part.vertices):
                raise InputError("damaged: a face names a vertex that does not exist")
            vertices.append(np.asarray(part.vertices, float))
            triangles.append(corners + count)
            count += len(part.vertices)
        check_limit(count, MAX_POINTS, "vertices")
        check_limit(sum(map(len, triangles)), MAX_TRIANGLES, "triangles")
        if not count:
            raise ValueError("it has no vertices")
        return np.concatenate(vertices), np.concatenate(triangles)


def _load(data: bytes, kind: str) -> list[trimesh.Trimesh]:
    """From bytes, so that the materials and textures that a file names are never opened."""
    scene = trimesh.load_scene(
        io.BytesIO(data),
        kind,
        process=False,
        skip_materials=True,
        maintain_order=True,
        fix_texture=False,
    )
    return list(scene.geometry.values())


def _utf8(data: bytes) -> bytes:
    """Names and comments may be in any encoding; trimesh takes UTF-8, and spaces between words."""
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace").read()
    return text.replace("\t", " ").encode()


def _obj(data: bytes) -> list[trimesh.Trimesh]:
    # trimesh would split and reorder the vertices by material, texture coordinate and normal.
    data = re.sub(rb"(?m)^(?:usemtl|mtllib|vt|vn|[ogs])\b.*|/\S*|#.*", b"", _utf8(data))
    check_limit(data.count(b"\nv "), MAX_POINTS, "vertices")
    return _load(data, "obj")


def _ply(data: bytes) -> list[trimesh.Trimesh]:
    header = re.match(rb".{0,65536}?end_header[ \t]*\r?\n", data, re.DOTALL)
    if header is None:
        raise ValueError("it has no end_header line")
    counts = {name: int(n) for name, n in re.findall(rb"(?m)^element\s+(\S+)\s+(\d+)", header[0])}
    check_limit(counts.get(b"vertex", 0), MAX_POINTS, "vertices")
    check_limit(max(counts.values()), MAX_TRIANGLES, "faces")
    body = data[header.end() :]
    if re.search(rb"format\s+ascii", header[0]):  # trimesh would take what there is
        body = _without_blank_lines(body)
        check_complete(body.count(b"\n"), sum(counts.values()), "lines")
    return _load(_without_blank_lines(_utf8(header[0])) + body, "ply")


def _without_blank_lines(text: bytes) -> bytes:
    return b"".join(line + b"\n" for line in text.splitlines() if line.strip())


def _stl(data: bytes) -> list[trimesh.Trimesh]:
    count = int.from_bytes(data[_STL_HEADER_BYTES - 4 : _STL_HEADER_BYTES], "little")
    size = _STL_HEADER_BYTES + _STL_TRIANGLE_BYTES * count
    if size != len(data) and re.search(rb"(?i)facet\s+normal", data[:1000]):
        if b"endsolid" not in data[-1000:].lower():
            raise InputError("cut short: it has no endsolid line")
        return _load(_utf8(data), "stl_ascii")
    check_limit(3 * count, MAX_POINTS, "vertices")
    check_complete(len(data), size, "bytes")
    return _load(data[:size], "stl")
