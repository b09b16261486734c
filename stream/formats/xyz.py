"""Clouds as text, `.xyz`: a point a line, perhaps with a colour or a normal after it."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from depthmark.calibration import InputError
from depthmark.calibration.values import scalar
from depthmark.stream.formats.checks import MAX_BYTES, MAX_POINTS, check_limit
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.formats.points import points_frame
from depthmark.stream.frame import Frame

_LONGEST_HEADER = 10_000
_INNER_COMMA = "\u066b"  # stands for a comma within a number, while those between numbers remain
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
    header, body = text[: first.start()], re.sub("#.*", "", text[first.start() :])
    check_limit(body.count("\n"), 2 * MAX_POINTS, "lines")
    line = body.partition("\n")[0]
    delimiter = _delimiter(line)
    above = (header.strip("\n").splitlines() or [""])[-1]
    if _is_a_bad_point(above.split(delimiter), len(line.split(delimiter))):
        raise InputError(f"its first point is not all numbers: {above!r:.80}")
    if delimiter == ",":
        body = re.sub(r'"[^"\n]*"', lambda quoted: quoted[0].replace(",", _INNER_COMMA), body)
    else:
        body = body.replace(",", _INNER_COMMA)
    if delimiter and line.rstrip().endswith(delimiter):
        body = re.sub(rf"(?m){delimiter} *$", "", body)
    lines = filter(lambda each: each.strip(" \t,;\n"), io.StringIO(_with_decimal_points(body)))
    try:
        table = np.loadtxt(lines, delimiter=delimiter, quotechar='"', ndmin=2)
    except ValueError as error:
        cause = str(error).partition("; use")[0]
        raise InputError(f"not all of its lines are points: {cause:.200}") from None
    check_limit(len(table), MAX_POINTS, "points")
    return table[:, _columns(above, table.shape[1])]


def _delimiter(line: str) -> str | None:
    """None is any white space."""
    if ";" in line:
        return ";"
    if '",' in line or ',"' in line:
        return ","
    words = line.split()
    return None if len(words) >= 3 and all(word.strip(",") == word for word in words) else ","


def _is_a_bad_point(fields: list[str], count: int) -> bool:
    """Whether the line above the first point is one too, and no header."""
    numbers = sum(isinstance(scalar(field.replace(",", ".")), float) for field in fields)
    return len(fields) == count and numbers >= count - 1 and not fields[0].startswith("#")


def _with_decimal_points(body: str) -> str:
    """A comma within a number is its decimal mark, unless it may separate thousands."""
    if _INNER_COMMA not in body:
        return body
    numbers = re.findall(rf"[\d{_INNER_COMMA}]+", body[:_LONGEST_HEADER])[:-1]
    marked = [number for number in numbers if _INNER_COMMA in number]
    like_thousands = all(re.fullmatch(r"[1-9]\d{0,2}.\d{3}", number) for number in marked)
    if "." in body or (like_thousands and 2 * len(marked) < len(numbers)):
        raise InputError("its commas may separate thousands; save its numbers without them")
    return body.replace(_INNER_COMMA, ".")


def _columns(header: str, count: int) -> list[int]:
    """Those called x, y and z in the line above the points, or else the first three."""
    names = re.findall(r"\w+", re.sub(r"\(.*?\)|\[.*?]", "", header.lower()))
    if len(names) == count and {"x", "y", "z"} <= set(names):
        return [names.index(axis) for axis in "xyz"]
    if count < 3:
        raise InputError(f"its lines have {count} numbers, not x y z")
    return [0, 1, 2]
