"""What `run` shows of itself on standard error."""

import logging
import os
import statistics
import sys
import time
from collections import deque
from contextlib import suppress
from typing import Self

from depthmark.stream.pipeline import Pipeline
from depthmark.stream.stream import Stream
from depthmark.stream.wire.record import Result

_REDRAW_S = 0.25
_LONGEST_PAUSE_S = 60.0
_RECENT_FRAMES = 90

log = logging.getLogger("depthmark")


class StatusLine:
    """On a terminal, one line that is redrawn. Elsewhere, log lines at growing intervals.

    It is written between frames, so it needs no thread that would compete for the GIL.
    """

    def __init__(self, stream: Stream, pipeline: Pipeline) -> None:
        self._stream, self._publisher, self._pipeline = stream, stream.publisher, pipeline
        self._terminal = sys.stderr.isatty()
        self._pause_s = _REDRAW_S if self._terminal else 1.0
        self._due_s = time.monotonic() + self._pause_s
        self._drawn = 0  # characters
        self._newest: Result | None = None
        self._work_ms: deque[float] = deque(maxlen=_RECENT_FRAMES)
        self._frames = self._with_faces = self._over_budget = self._dropped = 0

    def __enter__(self) -> Self:
        log.addFilter(self._make_way)
        return self

    def __exit__(self, *_: object) -> None:
        if self._frames:
            summary = [f"{_count(self._frames, 'frame')}, {self._with_faces} with a face"]
            log.info("%s", ", ".join(summary + self._losses()))
        self._draw("")
        log.removeFilter(self._make_way)

    def update(self, result: Result | None) -> None:
        if result is not None:
            self._newest = result
            self._work_ms.append(self._stream.work_ms)
            self._frames += 1
            self._with_faces += bool(result.faces)
            self._over_budget += result.over_budget
            self._dropped += result.dropped
        if time.monotonic() < self._due_s:
            return
        if self._terminal:
            self._draw(self._text())
        else:
            log.info("%s", self._text())
            self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)
        self._due_s = time.monotonic() + self._pause_s

    def _text(self) -> str:
        status = self._publisher.status()
        if (playback := self._pipeline.playback) and not playback.started:
            return "waiting for the viewer's page to be opened"
        if playback and playback.paused:
            return "paused in the viewer"
        if status["state"] != "running" or self._newest is None:
            return status["state"]
        parts = [
            f"{status['fps']:.{2 if 0 < status['fps'] < 1 else 0}f} fps",
            _faces(self._newest),
            f"{statistics.median(self._work_ms):.2f} ms a frame",
            _count(self._publisher.subscribers, "subscriber"),
        ]
        if (file := self._pipeline.file) and file.total > 1:
            parts.insert(0, f"file {file.number} of {file.total}")
        return ", ".join(parts + self._losses())

    def _losses(self) -> list[str]:
        over_budget = [f"{self._over_budget} over budget"] if self._over_budget else []
        return [f"{self._dropped} dropped", *over_budget]

    def _draw(self, text: str) -> None:
        with suppress(OSError):  # the terminal has hung up
            if text:  # a line that wraps cannot be drawn over
                text = text[: (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1]
            if text or self._drawn:
                print(f"\r{text:{self._drawn}}\r{text}", end="", file=sys.stderr, flush=True)
        self._drawn = len(text)

    def _make_way(self, _: logging.LogRecord) -> bool:
        """Clear the line before a log message is written over it."""
        self._draw("")
        return True


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _faces(result: Result) -> str:
    text = _count(len(result.faces), "face")
    if result.faces and (pose := result.faces[0].pose) and result.coordinates == "camera":
        text += f" at {pose.translation[2]:.0f} mm"
    return text
