"""Writing frames as FRGC scans, 16-bit PNG images and PLY clouds."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from isal import igzip
from PIL import Image

from depthmark.calibration import Camera, InputError, camera_json, load_camera
from depthmark.detectors import Mesh
from depthmark.stream.formats.image import own_camera_file
from depthmark.stream.formats.numbers import format_numbers
from depthmark.stream.frame import Frame
from depthmark.stream.output import private_file, whole_file
from depthmark.stream.surfaces.grid import Y_UP

_NO_POINT = -999999.0
_CAMERA_AXES = "mm, x right, y down, z forward"
_PNG_UNITS_MM = (0.1, 1.0, 10.0)


def write_frame(frame: Frame, path: Path, force: bool = False) -> None:
    """Write `frame` in the format that `path` ends in: .abs, .abs.gz, .png or .ply."""
    suffix, placement = path.suffix.lower(), frame.placement
    if suffix == ".png":
        _write_png(frame.depth, frame.camera, path, force)
    elif placement and placement.grid_mm is not None:  # the input's own points, not a rendering
        write_points(frame.to_input(placement.grid_mm), path, force, axes_of(frame))
    elif suffix == ".ply":
        write_points(frame.points(), path, force, axes_of(frame))
    else:  # .abs is a true picture, in its camera's frame and in millimetres
        points = frame.camera.points(frame.depth)
        write_points(points[:, ::-1] if frame.camera.mirrored else points, path, force)


def axes_of(frame: Frame) -> str:
    """The unit and axes of results for `frame`, in words."""
    if frame.mesh_unit:
        return f"unit {frame.mesh_unit}, in the source mesh's axes"
    return "mm, in the world's axes" if frame.camera.to_world else _CAMERA_AXES


def write_points(
    points: np.ndarray, path: Path, force: bool = False, axes: str = _CAMERA_AXES
) -> None:
    """Write a grid (h, w, 3) in our axes, NaN where it is empty, as .abs, .abs.gz or .ply."""
    name = path.name.lower()
    if not name.endswith((".abs", ".abs.gz", ".ply")):
        raise InputError(f"{path}: points are written as .abs, .abs.gz or .ply")
    valid = np.isfinite(points[..., 2])
    with whole_file(path, force) as partial:
        data = _ply(points[valid], axes) if name.endswith(".ply") else _abs(points, valid)
        partial.write_bytes(igzip.compress(data, mtime=0) if name.endswith(".gz") else data)


def write_mesh(mesh: Mesh, path: Path, axes: str) -> None:
    """Write a PLY file whose vertices keep their order, and say whether they were `measured`."""
    vertices = np.empty(len(mesh.vertices), [("xyz", "<f4", 3), ("measured", "u1")])
    vertices["xyz"], vertices["measured"] = mesh.vertices, mesh.measured
    faces = np.empty(len(mesh.triangles), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, mesh.triangles
    corners = f"element face {len(faces)}", "property list uchar int vertex_indices"
    with whole_file(path, force=False) as partial:
        header = _ply_header(len(vertices), axes, "property uchar measured", *corners)
        partial.write_bytes(header + vertices.tobytes() + faces.tobytes())


def _abs(points: np.ndarray, valid: np.ndarray) -> bytes:
    height, width = valid.shape
    lines = [f"{height} rows\n{width} columns\npixels (flag X Y Z):\n".encode()]
    lines.append(format_numbers(valid, decimals=0))
    for axis, sign in enumerate(Y_UP):
        lines.append(
            format_numbers(np.where(valid, sign * points[..., axis], _NO_POINT), decimals=4)
        )
    return b"".join(lines)


def _ply(points: np.ndarray, axes: str) -> bytes:
    return _ply_header(len(points), axes) + points.astype("<f4").tobytes()


def _ply_header(vertices: int, axes: str, *further: str) -> bytes:
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment {axes}",
        f"element vertex {vertices}",
        *(f"property float {axis}" for axis in "xyz"),
        *further,
        "end_header\n",
    ]
    return "\n".join(header).encode()


def _write_png(depth: np.ndarray, camera: Camera, path: Path, force: bool) -> None:
    if depth.dtype != np.uint16:
        depth_mm = np.where(np.isfinite(depth) & (depth > 0), depth, 0) * camera.depth_unit_mm
        unit_mm = next((unit for unit in _PNG_UNITS_MM if depth_mm.max() / unit <= 65535), None)
        if unit_mm is None:
            raise InputError(f"{path}: depths up to {depth_mm.max():.3g} mm do not fit 16 bits")
        depth = np.rint(depth_mm / unit_mm).astype(np.uint16)
        camera = replace(camera, depth_unit_mm=unit_mm)
    with whole_file(path, force) as partial:
        Image.fromarray(depth).save(partial, "PNG", compress_level=1)
        write_camera(camera, path, force)


def write_camera(camera: Camera, image: Path, force: bool) -> None:
    """Put `camera` beside `image`. camera.json is never replaced: other images may need it."""
    shared, own = image.with_name("camera.json"), own_camera_file(image)
    with suppress(FileExistsError), private_file(shared, force=False) as file:  # one process wins
        file.write(camera_json(camera).encode())
    with suppress(InputError):
        if load_camera(own if own.exists() else shared) == camera:
            return
    with whole_file(own, force) as partial:
        partial.write_text(camera_json(camera))
