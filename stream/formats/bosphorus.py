"""Bosphorus range images (`.bnt`) and their landmarks (`.lm3`)."""

import re
import struct
from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path

import numpy as np

from depthmark.calibration import InputError
from depthmark.stream.formats.checks import MAX_POINTS, check_complete, check_limit, check_size
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.frame import Frame
from depthmark.stream.surfaces.grid import Y_UP, grid_frame

_HEADER = struct.Struct("<HHdH")  # rows, columns, background value, length of the name
_COUNT_BYTES = 4
_PLANES = 5  # X, Y, Z, and the texture's u and v
_MOST_LM3_BYTES = 64_000
_LM3_COUNT = re.compile(r"(\d{1,9}) landmarks\W*")
_MIDLINE = {"nose tip": "pronasale", "chin middle": "pogonion"}
_PAIRED = {
    "outer {} eye corner": "exocanthion",
    "inner {} eye corner": "endocanthion",
    "{} nose peak": "alare",
    "{} mouth corner": "cheilion",
}


def read(path: Path, options: ReadOptions) -> Iterator[Frame]:
    size = path.stat().st_size
    with path.open("rb") as file:
        check_complete(size, _HEADER.size, "bytes of header")
        height, width, background, name_bytes = _HEADER.unpack(file.read(_HEADER.size))
        start = file.seek(name_bytes, 1) + _COUNT_BYTES
        count = int.from_bytes(file.read(_COUNT_BYTES), "little")
        if not count or count != _PLANES * height * width:
            raise InputError(f"not a Bosphorus scan: {count:,} values for {width}x{height} pixels")
        check_size(height, width, MAX_POINTS)
        check_complete(size, start + 8 * count, "bytes")
        planes = np.fromfile(file, "<f8", 3 * height * width).reshape(3, height, width)
    xyz = planes[:, ::-1]  # the bottom row comes first
    yield grid_frame(xyz, xyz[2] != background, path, options.camera, Y_UP, "structured-light")


def read_lm3(path: Path) -> dict[str, np.ndarray]:
    """Those of our landmarks that an `.lm3` file holds, as (3,) in the file's own axes."""
    try:
        check_limit(path.stat().st_size, _MOST_LM3_BYTES, "bytes")
        points = _named_points(path.read_text("utf-8-sig", errors="replace"))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    sides = ("left", "right") if _left_is_the_subjects(points) else ("right", "left")
    names = _MIDLINE | {
        theirs.format(their_side): f"{ours}_{our_side}"
        for theirs, ours in _PAIRED.items()
        for their_side, our_side in zip(sides, ("left", "right"), strict=True)
    }
    return {names[name]: point for name, point in points.items() if name in names}


def _named_points(text: str) -> dict[str, np.ndarray]:
    lines = [" ".join(line.lower().split()) for line in text.splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    lines = list(dropwhile(lambda line: not _LM3_COUNT.fullmatch(line), lines))  # any information
    header = _LM3_COUNT.fullmatch(lines[0]) if lines else None
    if header is None:
        raise InputError("not an .lm3 file, which is text that has a line such as '24 landmarks'")
    check_complete(len(lines) - 1, 2 * int(header[1]), "lines of landmarks")
    points = {}
    for name, numbers in zip(lines[1::2], lines[2::2], strict=False):
        try:
            points[name] = np.array([float(word) for word in numbers.split()]).reshape(3)
            if not (np.abs(points[name]) < 1e9).all():
                raise ValueError
        except ValueError:
            raise InputError(f"{name!r:.40} is followed by {numbers!r:.40}, not x y z") from None
    return points


def _left_is_the_subjects(points: dict[str, np.ndarray]) -> bool:
    """Whether the points named left lie on the subject's left, even in a one-sided profile."""
    sided = {name: point for name, point in points.items() if re.search("left|right", name)}
    leftward = np.zeros(3)
    for name, point in sided.items():
        sign = 1 if "left" in name else -1
        twin = name.replace("left", "right") if sign > 0 else name.replace("right", "left")
        for further_in in (twin, name.replace("outer", "inner")):
            leftward += sign * (point - sided.get(further_in, point))
    up, forward, nose = np.array([0, 1, 0]), np.array([0, 0, 1]), points.get("nose tip")
    if nose is not None and leftward.any():
        forward = nose - np.mean(list(sided.values()), axis=0)
    elif nose is not None:
        leftward += sum((p - nose) * (1 if "left" in name else -1) for name, p in sided.items())
    return bool(leftward @ np.cross(up, forward) >= 0)
