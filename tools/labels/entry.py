"""What a label file says about one face, before its scan has been opened."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

import numpy as np

from depthmark.calibration import InputError
from depthmark.tools.axes import Axes

Points = dict[str, np.ndarray]  # by landmark: (3,) for xyz, or (2,) for uv

MAX_COORDINATE = 1e9


class Review(StrEnum):
    """What a person made of a point. `ACCEPTED` is a detector's point that they left alone."""

    CORRECTED = "corrected"
    ACCEPTED = "accepted"
    HIDDEN = "hidden"


class Verdict(StrEnum):
    """What a person made of a scan, or of one frame of a recording."""

    ACCEPTED = "accepted"
    REJECTED = "rejected"


@dataclass
class Entry:
    """`where` is the label file and line. `frame` counts in recordings, `face` within a frame.

    `twins` has the uv of each point that was given as xyz too, and the line that says so.
    `axes`, where the label file states them, hold whatever the user says.
    """

    where: str
    file: str
    subject: str = ""
    frame: str = ""
    face: str = ""
    points: Points = field(default_factory=dict)
    twins: dict[str, tuple[np.ndarray, str]] = field(default_factory=dict)
    reviews: dict[str, Review] = field(default_factory=dict)
    verdict: Verdict | None = None
    axes: Axes | None = None
    copied_from: str = ""  # the `stamp` of the label file that it was taken over from

    def __post_init__(self) -> None:
        if whole := re.fullmatch(r"0*([0-9]{1,18})(\.0*)?", self.frame):  # pandas writes 12.0
            self.frame = whole[1]

    def add(self, name: str, position: Iterable[float], twin_uv: Sequence[float] = ()) -> None:
        point = _possible(name, position)
        if name in self.points and self.points[name].tolist() != point.tolist():
            raise InputError(
                f"{name} of {self.file!r} is labelled twice, in different places; "
                "if these are two people, give each a subject"
            )
        self.points[name] = point
        if twin_uv:
            self.twins[name] = _possible(name, twin_uv), self.where

    def renamed(self, names: dict[str, str]) -> "Entry":
        """With only the points in `names`, under the names that it gives them."""
        members: dict[str, Any] = {
            member: {names[name]: v for name, v in getattr(self, member).items() if name in names}
            for member in ("points", "twins", "reviews")
        }
        return replace(self, **members)


def _possible(name: str, coordinates: Iterable[float]) -> np.ndarray:
    point = [float(value) for value in coordinates]
    if not all(math.isfinite(value) and abs(value) < MAX_COORDINATE for value in point):
        raise InputError(f"{name} has the impossible position {point}")
    return np.array(point)


def by_face(entries: Iterable[Entry]) -> list[list[Entry]]:
    """The `entries` of one file, with those of each face together, in order of first mention."""
    faces: dict[tuple[str, ...], list[Entry]] = {}
    subjects: dict[tuple[str, ...], str] = {}
    for entry in entries:
        key = (entry.frame or "0", entry.face)
        # People write the subject on a scan's first row only.
        subjects[key] = entry.subject or subjects.get(key, "")
        faces.setdefault((*key, subjects[key]), []).append(entry)
    return list(faces.values())


def merged(entries: Sequence[Entry]) -> Entry:
    """One face's `entries` as one."""
    face = replace(entries[0], points={}, twins={}, reviews={})
    for entry in entries:
        try:
            if entry.axes != face.axes:
                raise InputError(f"the lines of {entry.file!r} differ in their axes")
            for name, point in entry.points.items():
                face.add(name, point)
        except InputError as error:
            raise InputError(f"{entry.where}: {error}") from None
        face.twins |= entry.twins
        face.reviews |= entry.reviews
    return face
