"""FRGC's `.abs` and `.abs.gz`: a text header, then all flags, all X, all Y and all Z."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from isal import igzip

from depthmark.calibration import InputError
from depthmark.stream.formats.checks import (
    MAX_POINTS,
    check_size,
    library_errors,
)
from depthmark.stream.formats.numbers import parse_numbers
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.frame import Frame
from depthmark.stream.surfaces.grid import Y_UP, grid_frame

_CHUNK_BYTES = 256 * 1024  # stays in the processor's cache between inflating and parsing
_HEADER = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(\d{1,18})\s+rows\s+(\d{1,18})\s+columns\s+"
    rb"pixels\s*\(\s*flag\s+X\s+Y\s+Z\s*\)\s*:",
    re.IGNORECASE,
)


def read(path: Path, options: ReadOptions) -> Iterator[Frame]:
    chunks = _chunks(path)
    start = next(chunks, b"")
    header = _HEADER.match(start)
    if header is None:
        raise InputError(
            "not an FRGC scan, which is ASCII text that starts with the three lines "
            "'480 rows', '640 columns' and 'pixels (flag X Y Z):'"
        )
    height, width = map(int, header.groups())
    check_size(height, width, MAX_POINTS)
    text = chain([start[header.end() :]], chunks)
    planes = parse_numbers(text, 4 * height * width).reshape(4, height, width)

    flags, xyz = planes[0], planes[1:]
    valid = flags == 1
    if np.count_nonzero(valid) != np.count_nonzero(flags != 0):
        raise InputError("its flags are not all 0 or 1: the header's size or the layout is wrong")
    yield grid_frame(xyz, valid, path, options.camera, Y_UP)


def _chunks(path: Path) -> Iterator[bytes]:
    """The file's text. Browsers unpack a `.gz` and keep its name, so the content decides."""
    with path.open("rb") as file:
        packed = file.peek(2).startswith(b"\x1f\x8b")
        source = igzip.IGzipFile(fileobj=file) if packed else file
        while True:
            with library_errors("a gzip file"):
                chunk = source.read(_CHUNK_BYTES)
            if not chunk:
                return
            yield chunk
