"""Results as CSV: a row for each face, or an empty one for a frame with none.

The columns are those of a label file, so that results can be corrected and then trained on.
"""

import csv
from collections.abc import Sequence
from typing import TextIO

import numpy as np

from depthmark.detectors import Face
from depthmark.stream.output import printable
from depthmark.stream.wire.record import Result

FRAME_COLUMNS = ("file", "frame", "captured_ns", "unit")
FACE_COLUMNS = ("face", "confidence", "yaw", "pitch", "roll")
POINT_COLUMNS = ("x", "y", "z", "u", "v", "error_mm", "measured")


class CsvRows:
    """Writes the header at once, and then the rows of each result that is added."""

    def __init__(self, output: TextIO, landmark_names: Sequence[str]) -> None:
        self._names = landmark_names
        self._writer = csv.writer(output, lineterminator="\n")
        points = [_as_text(f"{name}_{c}", "'") for name in landmark_names for c in POINT_COLUMNS]
        header = [*FRAME_COLUMNS, *FACE_COLUMNS, *points]
        self._width = len(header)
        self._writer.writerow(header)

    def add(self, result: Result, signs: tuple[int, int, int] = (1, 1, 1)) -> None:
        """x, y and z are multiplied by `signs`."""
        file = _as_text(result.source, "./")  # which leaves it the same path
        frame = [file, result.frame, result.captured_ns, result.mesh_unit or "mm"]
        for face in [self._face_cells(face, signs) for face in result.faces] or [[]]:
            self._writer.writerow(frame + face + [""] * (self._width - len(frame) - len(face)))

    def _face_cells(self, face: Face, signs: tuple[int, int, int]) -> list[str]:
        angles = [face.pose.yaw, face.pose.pitch, face.pose.roll] if face.pose else [None] * 3
        numbers = [face.confidence, *angles]
        for name in self._names:
            if point := face.landmarks.get(name):
                xyz = np.multiply(point.xyz, signs).tolist()
                numbers += [*xyz, *point.uv.tolist(), point.error_mm, point.measured]
            else:
                numbers += [None] * len(POINT_COLUMNS)
        return [str(face.id), *("" if number is None else f"{number:.7g}" for number in numbers)]


def _as_text(cell: str, prefix: str) -> str:
    """`cell`, after `prefix` if a spreadsheet would otherwise run it as a formula."""
    cell = printable(cell)
    return prefix + cell if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
