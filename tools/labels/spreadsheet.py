"""Labels in a CSV file, as spreadsheets save it: a row for each scan, or a row for each point."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from depthmark.calibration import InputError
from depthmark.detectors import LANDMARKS
from depthmark.tools.labels.entry import Entry, Review
from depthmark.tools.labels.names import landmark_name, words
from depthmark.tools.labels.numbers import DecimalMark

MAX_TITLE_ROWS = 50
HEADINGS = {
    "file": ("file", "filename", "file_name", "source", "path", "scan", "image"),
    "subject": ("subject", "subject_id", "person"),
    "frame": ("frame",),
    "face": ("face",),
    "landmark": ("landmark", "landmark_name", "point", "name", "label"),
}
AXES = ("x", "y", "z", "u", "v")
UNITS = ("mm", "px", "pixels")
EMPTY = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
SUMMARY_ROWS = {"total", "sum", "mean", "average"}


class Layout(NamedTuple):
    """Which column holds what. In `points`, the name "" stands for the row's own landmark."""

    fields: dict[str, int]
    points: dict[str, dict[str, int]]
    width: int
    from_detect: bool


def parse_spreadsheet(text: str, source: str) -> Iterator[Entry]:
    delimiter, header_line, header = _find_header(text, source)
    try:
        layout = _layout(header)
    except InputError as error:
        raise InputError(f"{source}, line {header_line}: {error}") from None
    rows = [
        (line, row)
        for line, row in _rows(text, delimiter, source, strict=True)
        if line > header_line and row != header and not _is_remark(row, layout)
    ]
    columns = [column for axes in layout.points.values() for column in axes.values()]
    numbers = (row[column] for _, row in rows for column in columns if column < len(row))
    mark = DecimalMark.used_in(numbers, delimiter)
    for line, row in rows:
        where = f"{source}, line {line}"
        try:
            yield _entry(row, layout, mark, where)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None


def _is_remark(row: list[str], layout: Layout) -> bool:
    """A comment or a line of totals. A full row that starts with # is a scan of that name."""
    if row[0].startswith("#"):
        return len(row) < layout.width or not any(row[1:])
    return row[0].lower() in SUMMARY_ROWS


def _rows(text: str, delimiter: str, source: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, with their line numbers.

    Unless it is `strict`, a quote that is never closed swallows the rows after it.
    """
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{source}, line {line}: check the quotes: {error}") from None


def _find_header(text: str, source: str) -> tuple[str, int, list[str]]:
    """The delimiter, line and cells of the first row that names a file column and a coordinate."""
    for delimiter in ",;\t|":
        for line, row in islice(_rows(text, delimiter, source, strict=False), MAX_TITLE_ROWS):
            if any("_".join(words(cell)) in HEADINGS["file"] for cell in row) and any(
                map(_coordinate_heading, row)
            ):
                return delimiter, line, row
    raise InputError(
        f"{source}: no header; it needs the columns file, landmark, x, y, z for a row a point, "
        "or file, pronasale_x, pronasale_y, ... for a row a scan (u and v for pixels)"
    )


def _coordinate_heading(heading: str) -> tuple[str, str] | None:
    """The landmark and axis that `pronasale_x`, `X nose tip` or `x (mm)` stands for."""
    parts = [word for word in words(heading) if word not in UNITS]
    for end in (-1, 0):
        if parts and parts[end] in AXES:
            axis = parts.pop(end)
            return landmark_name("_".join(parts)), axis
    return None


def _layout(header: list[str]) -> Layout:
    headings = ["_".join(words(cell)) for cell in header]
    fields = {}
    for role, spellings in HEADINGS.items():
        if heading := next((spelling for spelling in spellings if spelling in headings), None):
            if headings.count(heading) > 1:
                raise InputError(f"two columns are called {heading!r}")
            fields[role] = headings.index(heading)
    points: dict[str, dict[str, int]] = {}
    for column, cell in enumerate(header):
        if coordinate := _coordinate_heading(cell):
            name, axis = coordinate
            if points.setdefault(name, {}).setdefault(axis, column) != column:
                raise InputError(f"two columns are called {cell!r}")
    if "" in points:
        if "landmark" not in fields:
            raise InputError("a row a point needs a column called landmark")
        if also := [name for name in points if name in LANDMARKS]:
            raise InputError(f"{also[0]} has columns of its own, beside x, y and z; keep one kind")
        points = {"": points[""]}
    # x and y alone are pixels, unless other points have a z, and so this one has lost its own.
    in_3d = any("z" in axes for axes in points.values())
    for name, axes in points.items():
        if "".join(sorted(axes)) not in (("xyz", "uv", "uvxyz") if in_3d else ("xy", "uv")):
            raise InputError(
                f"{name or 'each point'} needs the columns x, y, z or u, v, not {', '.join(axes)}"
            )
    return Layout(fields, points, len(header), {"captured_ns", "confidence"} <= set(headings))


def _entry(row: list[str], layout: Layout, mark: DecimalMark, where: str) -> Entry:
    if any(row[layout.width :]):
        raise InputError(
            f"{len(row)} cells under {layout.width} headings; a comma in a cell needs quotes"
        )
    row = row + [""] * (layout.width - len(row))
    fields = {role: row[column] for role, column in layout.fields.items()}
    # ="007" is how exporters keep a spreadsheet from turning text into a number.
    fields = {role: re.sub(r'^="(.*)"$', r"\1", cell) for role, cell in fields.items()}
    own_name = landmark_name(fields.pop("landmark", ""))
    if fields.get("subject", "").lower() in EMPTY:
        fields["subject"] = ""
    entry = Entry(where, **fields)  # type: ignore[arg-type]
    for name, columns in layout.points.items():
        name = name or own_name
        cells = {axis: row[i] for axis, i in columns.items() if row[i].lower() not in EMPTY}
        if not cells:
            continue
        if not (name and entry.file):
            raise InputError(f"there are coordinates but no {'file' if name else 'landmark'}")
        given = [axes for axes in ("xyz" if "z" in columns else "xy", "uv") if cells.keys() & axes]
        if missing := [axis for axis in "".join(given) if axis not in cells]:
            raise InputError(f"{name} has no {missing[0]}; give all its coordinates or none")
        entry.add(name, *([mark.number(cells[axis]) for axis in axes] for axes in given))
        if layout.from_detect and len(given) == 2:  # a correction empties one or the other
            entry.reviews[name] = Review.ACCEPTED
    return entry
