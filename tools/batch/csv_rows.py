"""Results as CSV: a row for each face, an empty one for a frame with none, and one for a bad file.

The columns are those of a label file, so that results can be corrected and then trained on.
"""

import csv
import io
from collections.abc import Sequence

import numpy as np

from depthmark.detectors import Face
from depthmark.stream.output import printable
from depthmark.stream.wire.record import Result

FRAME_COLUMNS = ("file", "frame", "captured_ns", "unit")
FACE_COLUMNS = ("face", "confidence", "yaw", "pitch", "roll")
POINT_COLUMNS = ("x", "y", "z", "u", "v", "error_mm", "measured")


class CsvRows:
    """The text of the `header`, and of the rows under it."""

    def __init__(self, landmark_names: Sequence[str], expression_names: Sequence[str] = ()) -> None:
        self._names, self._expression_names = landmark_names, expression_names
        points = [_as_text(f"{name}_{c}", "'") for name in landmark_names for c in POINT_COLUMNS]
        headings = [*FRAME_COLUMNS, *FACE_COLUMNS, *points, *expression_names]
        self._width = len(headings)
        self.header = self._row(headings, "error")

    def of_result(self, result: Result, signs: tuple[int, int, int] = (1, 1, 1)) -> str:
        """x, y and z are multiplied by `signs`."""
        frame = [_file_cell(result.source), result.frame, result.captured_ns]
        faces = [self._face_cells(face, signs) for face in result.faces] or [[]]
        return "".join(self._row([*frame, result.mesh_unit or "mm", *face]) for face in faces)

    def of_bad_file(self, source: str, message: str) -> str:
        return self._row([_file_cell(source)], _as_text(message, "'"))

    def _row(self, cells: Sequence[object], error: str = "") -> str:
        text, blanks = io.StringIO(), [""] * (self._width - len(cells))
        csv.writer(text, lineterminator="\n").writerow([*cells, *blanks, error])
        return text.getvalue()

    def _face_cells(self, face: Face, signs: tuple[int, int, int]) -> list[str]:
        angles = [face.pose.yaw, face.pose.pitch, face.pose.roll] if face.pose else [None] * 3
        numbers = [face.confidence, *angles]
        for name in self._names:
            if point := face.landmarks.get(name):
                xyz = np.multiply(point.xyz, signs).tolist()
                numbers += [*xyz, *point.uv.tolist(), point.error_mm, point.measured]
            else:
                numbers += [None] * len(POINT_COLUMNS)
        numbers += map((face.expression or {}).get, self._expression_names)
        return [str(face.id), *("" if number is None else f"{number:.7g}" for number in numbers)]


def _file_cell(source: str) -> str:
    return _as_text(source, "./")  # which leaves it the same path


def _as_text(cell: str, prefix: str) -> str:
    """`cell`, after `prefix` if a spreadsheet would otherwise run it as a formula."""
    cell = printable(cell)
    return prefix + cell if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
