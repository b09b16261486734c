"""Frames' times: the clock that a tracker is given, and the pace at which frames are let out."""

import math
import time
from typing import Protocol

DEFAULT_FPS = 30.0

_JUMP_NS = 100_000_000  # the most by which two sound clocks differ on a step between frames


class Timed(Protocol):
    """A frame, or its result."""

    @property
    def device_ns(self) -> int | None: ...

    @property
    def captured_ns(self) -> int | None: ...


class Clock:
    """Seconds since the first frame. It never runs backwards, whatever the frames' times do.

    It follows the camera's own clock, which is the steadiest, unless that jumps ahead of the time
    of capture or does not move forwards. Where neither moves, frames are taken to come at `fps`.
    """

    def __init__(self, fps: float | None = None) -> None:
        self._period_ns = round(1e9 / (fps or DEFAULT_FPS))
        self._before: tuple[int | None, int | None] | None = None
        self._elapsed_ns = 0

    def tick(self, frame: Timed) -> float:
        """The time of `frame`, which follows the frame of the call before."""
        now = frame.device_ns, frame.captured_ns
        if self._before is not None:
            device_ns, captured_ns = map(_step_ns, self._before, now)
            if captured_ns and device_ns > captured_ns + _JUMP_NS:
                device_ns = 0
            self._elapsed_ns += device_ns or captured_ns or self._period_ns
        self._before = now
        return self._elapsed_ns / 1e9


def _step_ns(before: int | None, now: int | None) -> int:
    """0 for a clock that is missing or has not moved forwards."""
    return 0 if before is None or now is None or now < before else now - before


class Pacer:
    """Keeps to a timetable without drift.

    Lateness beyond `slack_s` is not made up in a rush, and no wait is longer than `longest_s`.
    """

    def __init__(self, slack_s: float = 0.1, longest_s: float = math.inf) -> None:
        self._slack_s, self._longest_s = slack_s, longest_s
        self._start_s: float | None = None

    def delay_s(self, time_s: float) -> float:
        """How long to wait for `time_s` in the timetable, which starts at the first call."""
        now_s = time.perf_counter()
        delay_s = 0.0 if self._start_s is None else self._start_s + time_s - now_s
        delay_s = 0.0 if delay_s < -self._slack_s else min(delay_s, self._longest_s)
        self._start_s = now_s + delay_s - time_s
        return max(delay_s, 0.0)
