"""A replay as its page steers it: waiting for the page, pausing, and stepping either way."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass

from depthmark.calibration import InputError
from depthmark.stream.frame import Frame
from depthmark.stream.sources.source import NextFile
from depthmark.stream.wire.messages import Map
from depthmark.stream.wire.record import Result

AWAY_S = 2.0  # a page that has not asked for so long is closed or hidden
_KEPT_BYTES, _KEPT_FRAMES = 200 * 2**20, 1000  # to step back through
_PROBLEMS_LISTED = 50


@dataclass(frozen=True, eq=False)
class Shown:
    """A frame and its result, or else the `problem` of a file that gave none."""

    file: NextFile | None
    frame: Frame | None = None
    result: Result | None = None
    work_ms: float = 0.0
    problem: str | None = None

    @property
    def size(self) -> int:
        return self.frame.depth.nbytes if self.frame else 0


class Playback:
    """Shared by the replay's thread, which asks for its turn, and the server's, which steers."""

    def __init__(self) -> None:
        self.file: NextFile | None = None  # that the next frame is from
        self.paused = False
        self._changed = threading.Condition()
        self._kept: deque[Shown] = deque()
        self._kept_bytes = 0
        self._behind = 0  # how far the page has stepped back from the newest
        self._steps = 0  # that the replay owes the page
        self._problems: list[str] = []
        self._asked_s = self._added_s = -math.inf

    @property
    def started(self) -> bool:
        """Whether a page has been opened."""
        return self._asked_s > -math.inf

    def has_turn(self, due_s: float, dwell_s: float, timeout_s: float) -> bool:
        """Whether the next frame may go, after waiting for at most `timeout_s`.

        That is at `due_s` on the monotonic clock, but an open page keeps the last for `dwell_s`.
        """
        with self._changed:
            if self._watched:
                due_s = max(due_s, self._added_s + dwell_s)
            wait_s = due_s - time.monotonic() if self.started and not self.paused else math.inf
            if wait_s > 0 and not self._steps:
                self._changed.wait(min(wait_s, timeout_s))
                return False
            self._steps = max(self._steps - 1, 0)
            return True

    def add(self, shown: Shown) -> None:
        """With no page there, only the newest is kept, for one that may come."""
        with self._changed:
            self._kept.append(shown)
            self._kept_bytes += shown.size
            most = _KEPT_FRAMES if self._watched else 1
            while len(self._kept) > (most if self._kept_bytes <= _KEPT_BYTES else 1):
                self._kept_bytes -= self._kept.popleft().size
            self._behind = self._behind and min(self._behind + 1, len(self._kept) - 1)
            self._added_s = time.monotonic()
            if shown.problem:
                self._problems.append(shown.problem)

    def look(self) -> tuple[Shown | None, Map]:
        """What the page is to show now, and the state of its controls."""
        with self._changed:
            self._asked_s = time.monotonic()
            return self._kept[-1 - self._behind] if self._kept else None, {
                "paused": self.paused,
                "behind": self._behind,
                "earlier": max(len(self._kept) - 1 - self._behind, 0),
                "problems": self._problems[:_PROBLEMS_LISTED],
                "problem_count": len(self._problems),
            }

    def steer(self, action: object) -> None:
        with self._changed:
            match action:
                case "play":
                    self._behind = self._steps = 0
                case "back":
                    self._behind = min(self._behind + 1, max(len(self._kept) - 1, 0))
                    self._steps = 0
                case "step" if self._behind:
                    self._behind -= 1
                case "step":
                    self._steps += 1
                case other if other != "pause":
                    raise InputError("the action must be play, pause, step or back")
            self.paused = action != "play"
            self._changed.notify_all()

    @property
    def _watched(self) -> bool:
        return time.monotonic() - self._asked_s < AWAY_S
