"""The Point Cloud Library's `.pcd`, organised or not."""

import struct
from collections.abc import Iterator
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from pypcd4 import Encoding, MetaData, PointCloud

from depthmark.calibration import InputError
from depthmark.stream.formats.checks import (
    MAX_BYTES,
    MAX_POINTS,
    check_complete,
    check_limit,
    library_errors,
)
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.formats.points import points_frame
from depthmark.stream.frame import Frame

_MOST_HEADER_LINES = 100
_MOST_VALUES_PER_POINT = 10_000


def read(path: Path, options: ReadOptions) -> Iterator[Frame]:
    with library_errors("a PCD file"), path.open("rb") as file:
        header = _header(file)
        xyz = _coordinates(file, header, path.stat().st_size - file.tell())
    shape = (3, header.height, header.width) if header.height > 1 else (3, -1)
    yield points_frame(xyz.reshape(shape), path, options, np.array(header.viewpoint[:3]))


def _header(file: BufferedReader) -> MetaData:
    lines = []
    for _ in range(_MOST_HEADER_LINES):
        lines.append(file.readline(4096).decode("utf-8-sig", errors="replace").strip())
        if lines[-1].startswith("DATA"):
            break
    else:
        raise InputError(
            "not a point cloud in PCD format, or one cut short: its header has no DATA line"
        )
    fields = next((line.split()[1:] for line in lines if line.startswith("FIELDS")), [])
    if not {"x", "y", "z"} <= set(fields):
        raise InputError("its FIELDS do not include x, y and z")
    # COUNT is optional. Version 0.6, which pypcd4 refuses, is 0.7 without VIEWPOINT.
    header = MetaData.parse_header(["COUNT" + " 1" * len(fields), *lines, "VERSION 0.7"])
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
    tidied: Any = BytesIO(header.compose_header().encode() + file.read())
    points = PointCloud.from_fileobj(tidied).pc_data
    return np.array([points[axis] for axis in "xyz"], np.float32)
