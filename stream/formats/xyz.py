"""Clouds as text, `.xyz`: a point a line, perhaps with a colour or a normal after it."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from depthmark.calibration import InputError
from depthmark.stream.formats.checks import MAX_BYTES, MAX_POINTS, check_limit
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.formats.points import points_frame
from depthmark.stream.frame import Frame

_LONGEST_HEADER = 10_000
_NUMBER = r"[-+]?(?:\d[\d.]{0,40}|\.\d{1,40}|nan|inf)(?:e[-+]?\d{1,4})?"
_POINT_LINE = re.compile(rf"(?im)^[ \t\"]*{_NUMBER}(?:[ \t,;\"]+{_NUMBER}){{2}}.*")


def read(path: Path, options: ReadOptions) -> Iterator[Frame]:
    yield points_frame(read_points(path).T, path, options)


def read_points(path: Path) -> np.ndarray:
    """The points (n, 3). Any title, count or names of columns come before the first."""
    check_limit(path.stat().st_size, MAX_BYTES, "bytes")
    text = path.read_text("utf-8-sig", errors="replace")
    first = _POINT_LINE.search(text, 0, _LONGEST_HEADER)
    if first is None:
        raise InputError("not a cloud, which is UTF-8 text with a line of x y z for each point")
    header, body = text[: first.start()], text[first.start() :]
    check_limit(body.count("\n"), 2 * MAX_POINTS, "lines")
    body = body.replace('",', ";").replace(',"', ";").replace('"', " ")
    if _has_decimal_commas(body[:_LONGEST_HEADER]):
        if "." in body:
            raise InputError("its numbers have both commas and points; save them with points alone")
        body = body.replace(",", ".")
    try:
        spaced = io.StringIO(body.replace(",", " ").replace(";", " "))
        table = np.loadtxt(spaced, comments="#", ndmin=2)
    except ValueError as error:
        cause = str(error).partition("; use")[0]
        raise InputError(f"not all of its lines are points: {cause:.200}") from None
    check_limit(len(table), MAX_POINTS, "points")
    return table[:, _columns(header, table.shape[1])]


def _has_decimal_commas(text: str) -> bool:
    """Whether a comma stands within a number, on a line whose fields something else separates."""
    lines = (line.replace(";", " ").split() for line in text.splitlines())
    return any(
        len(fields) >= 3 and any(re.fullmatch(r"[-+]?[\d.]*,\d[^,]*", each) for each in fields)
        for fields in lines
    )


def _columns(header: str, count: int) -> list[int]:
    """Those called x, y and z in the line above the points, or else the first three."""
    above = re.sub(r"\(.*?\)|\[.*?]", "", (header.strip().splitlines() or [""])[-1].lower())
    names = re.findall(r"\w+", above)
    if len(names) == count and {"x", "y", "z"} <= set(names):
        return [names.index(axis) for axis in "xyz"]
    if count < 3:
        raise InputError(f"its lines have {count} numbers, not x y z")
    return [0, 1, 2]
