"""The Point Cloud Library's `.pcd`, organised or not."""

import struct
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path

import numpy as np
from pypcd4.pypcd4 import Encoding, MetaData, _parse_pc_data

from depthmark.calibration import InputError
from depthmark.stream.formats.checks import (
    MAX_BYTES,
    MAX_POINTS,
    check_complete,
    check_limit,
    library_errors,
)
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.frame import Frame
from depthmark.stream.surfaces.grid import grid_frame

_FURTHEST_M = 50  # a typical distance beyond this cannot be a depth camera's, in metres
_MOST_HEADER_LINES = 100
_MOST_VALUES_PER_POINT = 10_000


def read(path: Path, options: ReadOptions) -> Iterator[Frame]:
    with library_errors("a PCD file"), path.open("rb") as file:
        header = _header(file)
        xyz = _coordinates(file, header, path.stat().st_size - file.tell())
    if header.height <= 1:
        from depthmark.stream.surfaces.viewpoint import surface_frame

        yield surface_frame(xyz.T, np.empty((0, 3), int), path, options)
        return
    xyz = xyz.reshape(3, header.height, header.width)
    with np.errstate(over="ignore", invalid="ignore"):  # a file may hold any bits at all
        distances = np.abs(xyz).max(axis=0)
        valid = np.isfinite(distances) & (distances > 0)
        if np.count_nonzero(distances[valid] < _FURTHEST_M) > valid.sum() / 2:
            xyz *= 1000
    yield grid_frame(xyz, valid, path, options.camera)


def _header(file: BufferedReader) -> MetaData:
    lines = []
    for _ in range(_MOST_HEADER_LINES):
        lines.append(file.readline(4096).decode("utf-8-sig", errors="replace").strip())
        if lines[-1].startswith("DATA"):
            break
    else:
        raise InputError("cut short, or not a PCD file: its header has no DATA line")
    fields = next((line.split()[1:] for line in lines if line.startswith("FIELDS")), [])
    if not {"x", "y", "z"} <= set(fields):
        raise InputError("its FIELDS do not include x, y and z")
    header = MetaData.parse_header(["COUNT" + " 1" * len(fields), *lines])  # COUNT is optional
    check_limit(header.points, MAX_POINTS, "points")
    check_limit(sum(header.count), _MOST_VALUES_PER_POINT, "values to a point")
    if not header.points or header.points != header.width * max(header.height, 1):
        raise InputError(f"it has {header.points} POINTS for {header.width}x{header.height}")
    return header


def _coordinates(file: BufferedReader, header: MetaData, bytes_left: int) -> np.ndarray:
    """x, y and z (3, n), once the sizes that the file promises are known to be sound."""
    check_limit(bytes_left, MAX_BYTES, "bytes")
    dtype = header.build_dtype()
    promised = header.points * dtype.itemsize
    check_limit(promised, MAX_BYTES, "bytes")
    if header.data == Encoding.ASCII:  # pypcd4 allows nothing but single spaces
        names = dtype.names or ()
        xyz = np.loadtxt(file, np.float32, usecols=[names.index(axis) for axis in "xyz"], ndmin=2)
        check_complete(len(xyz), header.points, "points")
        check_limit(len(xyz), header.points, "points")
        return np.ascontiguousarray(xyz.T)
    if header.data == Encoding.BINARY:
        check_complete(bytes_left, promised, "bytes of points")
    else:
        packed, unpacked = struct.unpack("<II", file.read(8))
        check_complete(bytes_left - 8, packed, "bytes of points")
        if unpacked != promised:
            raise InputError(f"damaged: it unpacks to {unpacked:,} bytes, not {promised:,}")
        file.seek(-8, 1)
    points = _parse_pc_data(file, header)
    return np.array([points[axis] for axis in "xyz"], np.float32)
