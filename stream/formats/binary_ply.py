"""The body of a binary PLY file, whose polygons may differ in length.

No library would do: trimesh and meshio misread such lists, miniply crashes on a damaged one, and
plyfile is under the GPL.
"""

import re
from collections.abc import Iterator

import numpy as np

from depthmark.calibration import InputError
from depthmark.detectors.compiled import helper, kernel
from depthmark.stream.formats.checks import MAX_TRIANGLES, check_complete, check_limit

_CLASSIC_TYPES = {"char": "i1", "short": "i2", "int": "i4", "float": "f4", "double": "f8"}
_CLASSIC_TYPES |= {"uchar": "u1", "ushort": "u2", "uint": "u4"}  # NumPy knows the others' names
_CORNERS = ("vertex_indices", "vertex_index")


def read_body(header: str, body: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Vertices (n, 3), and triangles (m, 3) that fan out from each polygon's first corner."""
    big_endian = re.search(r"format +binary_big_endian", header) is not None
    data, at = np.frombuffer(body, np.uint8), 0
    vertices, triangles = np.empty((0, 3)), np.empty((0, 3), np.int64)
    for name, count, properties in _elements(header):
        types = [_type(words[-2], big_endian) for words in properties]
        if name == "vertex" and all(words[0] != "list" for words in properties):
            row = np.dtype(
                [(words[-1], each) for words, each in zip(properties, types, strict=True)]
            )
            check_complete(len(body), at + count * row.itemsize, "bytes")
            rows = np.frombuffer(body, row, count, at)
            vertices, at = np.column_stack([rows[axis] for axis in "xyz"]), at + rows.nbytes
            continue
        layout = np.zeros((len(properties), 3), np.int64)
        for sizes, words, each in zip(layout, properties, types, strict=True):
            length_bytes = _type(words[1], big_endian).itemsize if words[0] == "list" else 0
            sizes[:] = length_bytes, each.itemsize, name == "face" and words[-1] in _CORNERS
        end, fans = _walk(data, at, count, layout, big_endian, triangles[:0])
        check_complete(len(body), end, "bytes")
        if fans:
            check_limit(fans, MAX_TRIANGLES, "triangles")
            triangles = np.empty((fans, 3), np.int64)
            _walk(data, at, count, layout, big_endian, triangles)
        at = end
    return vertices, triangles


def _elements(header: str) -> Iterator[tuple[str, int, list[list[str]]]]:
    """The name and count of each, and the words of each of its properties."""
    for text in re.split(r"\n *element ", header)[1:]:
        (name, count), *lines = (line.split() for line in text.splitlines())
        properties = [words[1:] for words in lines if words[0] == "property"]
        if not count.isdecimal():
            raise InputError(f"damaged: it is said to have {count:.40} of {name:.40}")
        yield name, int(count) if properties else 0, properties


def _type(name: str, big_endian: bool) -> np.dtype:
    found = np.dtype(_CLASSIC_TYPES.get(name, name))
    if found.kind not in "iuf":
        raise InputError(f"damaged: {name!r:.40} is no type of number")
    return found.newbyteorder(">" if big_endian else "<")


@kernel
def _walk(
    data: np.ndarray, at: int, count: int, layout: np.ndarray, big_endian: bool, out: np.ndarray
) -> tuple[int, int]:
    """Where `count` rows end, which is past `data` if they are cut short, and their triangles.

    Each property has a row of `layout` (p, 3): the bytes of its length, which only a list has; the
    bytes of a value; and whether it lists corners. Triangles fill `out` (m, 3), if it has room.
    """
    fans = 0
    for _ in range(count):
        for p in range(len(layout)):
            length_bytes, step = layout[p, 0], layout[p, 1]
            start = at + length_bytes
            if start > len(data):
                return start, fans
            length = (
                min(_unsigned(data, at, length_bytes, big_endian), 2**32) if length_bytes else 1
            )
            at = start + max(length, 0) * step
            if at > len(data):
                return at, fans
            for corner in range(start + 2 * step, at if layout[p, 2] else 0, step):
                if fans < len(out):
                    out[fans, 0] = _unsigned(data, start, step, big_endian)
                    out[fans, 1] = _unsigned(data, corner - step, step, big_endian)
                    out[fans, 2] = _unsigned(data, corner, step, big_endian)
                fans += 1
    return at, fans


@helper
def _unsigned(data: np.ndarray, at: int, size: int, big_endian: bool) -> int:
    value = 0
    for i in range(size):
        value = value << 8 | int(data[at + (i if big_endian else size - 1 - i)])
    return value
