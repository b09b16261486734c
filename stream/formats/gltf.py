"""glTF scenes, `.gltf` and `.glb`, as the surfaces that they show."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import trimesh

from depthmark.calibration import InputError
from depthmark.stream.formats.checks import MAX_BYTES, MAX_TRIANGLES, check_complete, check_limit

_GLB_HEADER_BYTES = 20
_COMPRESSIONS = {"KHR_draco_mesh_compression", "EXT_meshopt_compression"}


def parts(data: bytes, path: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The vertices (n, 3) and triangles (m, 3) of each surface, where the scene puts it."""
    if binary := data.startswith(b"glTF"):
        check_complete(len(data), int.from_bytes(data[8:12], "little"), "bytes")
        header = data[_GLB_HEADER_BYTES:][: int.from_bytes(data[12:16], "little")]
    else:
        header = data = data.removeprefix(b"\xef\xbb\xbf")
    if not header.lstrip().startswith(b"{"):
        raise InputError("not a glTF scene, which is JSON")
    content = json.loads(header)
    if compressed := _COMPRESSIONS.intersection(content.get("extensionsRequired", ())):
        raise InputError(f"its mesh is compressed ({min(compressed)}); export it again without")
    # Positions, normals, colours, texture coordinates and three corners for each triangle.
    promised = sum(abs(accessor["count"]) for accessor in content.get("accessors", ()))
    check_limit(promised, 5 * MAX_TRIANGLES, "values")
    scene = trimesh.load_scene(
        io.BytesIO(data),
        "glb" if binary else "gltf",
        resolver=_buffers(content, path.parent),
        process=False,
        skip_materials=True,
    )
    for node in scene.graph.nodes_geometry:
        transform, name = scene.graph[node]
        if isinstance(part := scene.geometry[name], trimesh.Trimesh | trimesh.PointCloud):
            triangles = getattr(part, "faces", np.empty((0, 3), int))
            yield part.vertices @ transform[:3, :3].T + transform[:3, 3], triangles


def _buffers(content: dict, folder: Path) -> dict[str, bytes]:
    """The files of numbers that a scene names, which must lie in or under its own folder."""
    buffers, size = {}, 0
    for uri in {buffer.get("uri", "data:") for buffer in content.get("buffers", ())}:
        if not uri.startswith("data:"):
            name = Path(unquote(uri))
            if name.anchor or ".." in name.parts or not (folder / name).is_file():
                raise InputError(f"it needs {uri!r:.80}, which is not beside it")
            size += (folder / name).stat().st_size
            check_limit(size, MAX_BYTES, "bytes")
            buffers[uri] = buffers[unquote(uri)] = (folder / name).read_bytes()
    return buffers
