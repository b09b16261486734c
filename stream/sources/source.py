"""What every source of frames is, be it a camera, a user's script or files."""

import time
from collections.abc import Generator
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.stream.frame import Frame


class Source(Protocol):
    """A recipe, which is pickled and then followed in the acquisition process."""

    @property
    def name(self) -> str: ...

    @property
    def live(self) -> bool:
        """Whether frames come at their own pace, so that the newest wins and silence is a fault."""

    def events(self) -> Generator["Event", None, None]:
        """`Opened`, then the rest. A frame's pixels need be valid only until the next event.

        A failure is an `InputError`. Its notes, if it has any, are shown before its message.
        """


class Opened(NamedTuple):
    """The source is there. `device` is for the status, and has its `fps` if that is known.

    `again` is the source to open if this one is lost, where it differs.
    """

    device: dict[str, Any] | None = None
    again: Source | None = None


class Lost(NamedTuple):
    """A live source has stopped, or a try at opening it again has failed."""

    cause: str


class NextFile(NamedTuple):
    """What follows is from `source`, which is file `number` of `total`, counted from 1."""

    source: str
    number: int
    total: int


class BadFile(NamedTuple):
    """A file that could not be read, or not to its end. The other files still follow."""

    source: str
    message: str


Event = Opened | Frame | Lost | NextFile | BadFile


class UserFrames:
    """Makes live frames of what a user's code gives: numbered, and with a time of capture."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._count = 0
        self._numbered = False  # by the user

    def frame(self, given: object) -> Frame:
        """`given` is (depth, camera), or a `Frame`, which keeps any number and times it has."""
        count, self._count = self._count, self._count + 1
        if isinstance(given, Frame):
            _check(given.depth)
            self._numbered |= given.index != 0
            index = given.index if self._numbered else count
            if given.index == index and given.captured_ns is not None:
                return given
            return replace(given, index=index, captured_ns=given.captured_ns or time.time_ns())
        parts = given if isinstance(given, tuple) else (given,)
        if len(parts) != 2 or not isinstance(parts[1], Camera):
            kinds = ", ".join(type(part).__name__ for part in parts)
            raise InputError(f"a frame is (depth, Camera) or a Frame, not ({kinds})")
        _check(depth := np.asarray(parts[0]))
        return Frame(depth, parts[1], self._source, count, time.time_ns())


def _check(depth: np.ndarray) -> None:
    """Before it goes into shared memory, where an array of objects would be pointers."""
    if depth.ndim != 2 or depth.dtype.kind not in "uif" or not depth.size:
        found = f"{depth.dtype}{depth.shape}"
        raise InputError(f"depth must be an (h, w) array of numbers, not {found}")
