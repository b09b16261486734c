"""What one publisher has sent, until the caller takes it: skips, gaps, restarts and endings."""

import logging
import time
from collections import deque
from typing import NamedTuple

import numpy as np

from depthmark.calibration import InputError
from depthmark.stream.wire.face_maps import read_triangles
from depthmark.stream.wire.messages import FACES_TOPIC, Map, field, unpack
from depthmark.stream.wire.record import Result

# A newcomer's first record can overtake the status that greets it, and is held for so long.
_CAMERA_WAIT_S = 0.2
_TRIANGLES_WAIT_S = 3.0

log = logging.getLogger("depthmark")


class StreamError(InputError):
    """A replay ended before its last record."""


class _Entry(NamedTuple):
    record: Map
    missed: int
    restarted: bool


class Inbox:
    """Keeps `every` record of `endpoint` or only the newest. None is every one of a replay."""

    def __init__(self, endpoint: str, every: bool | None) -> None:
        self.status: Map | None = None
        self.ended = False
        self._endpoint, self._every = endpoint, every
        self._waiting: deque[_Entry] = deque()
        self._fault: str | None = None
        self._restarted = False
        self._begin(None)

    def _begin(self, stream: str | None) -> None:
        self._stream = stream
        self._seq: int | None = None
        self._triangles: np.ndarray | None = None
        self._held_since_s: float | None = None
        self._replay = self._greeted = self._holding = self.ended = False

    @property
    def finished(self) -> bool:
        return self.ended and not self._waiting and not self._fault

    @property
    def full(self) -> bool:
        """Whether something must be taken before another message is added."""
        if self.ended:
            return not self.finished
        return bool(self._waiting) and self._keeps_every and not self._holding

    @property
    def _keeps_every(self) -> bool:
        return self._replay if self._every is None else self._every

    def add(self, message: bytes) -> None:
        topic, content = unpack(message)
        if (stream := field(content, "stream", str | None)) != self._stream:
            self.cut_off()
            if self._fault:
                return
            if self._seq is not None:
                log.warning("%s: the publisher restarted.", self._endpoint)
                self._restarted = True
            self._begin(stream)
        self._replay |= bool(content.get("replay"))
        if self._replay and self._seq is None:
            self._seq = -1  # a replay is wanted from its start, a live stream from now
        if topic == FACES_TOPIC:
            self._add_record(content)
        else:
            self._add_status(content)

    def cut_off(self) -> None:
        """The publisher has gone, and all that it sent has been added."""
        if self._replay and not self.ended:
            self.ended, self._fault = True, "its publisher has gone"

    def take(self, hurry: bool) -> Result | None:
        """The next result, if there is one. In a `hurry`, it may lack its `camera`."""
        if not self._waiting:
            fault, self._fault = self._fault, None
            if fault:
                raise StreamError(f"{self._endpoint}: the replay ended early: {fault}")
            return None
        entry = self._waiting.popleft()
        result = Result.from_map(entry.record, self._triangles)
        self._holding = self._awaits_status(result, hurry)
        if self._holding:
            self._waiting.appendleft(entry)
            return None
        result.camera = self.status.get("camera") if self.status and self._greeted else None
        result.endpoint = self._endpoint
        result.missed, result.restarted = entry.missed, entry.restarted
        return result

    def _add_record(self, record: Map) -> None:
        seq = field(record, "seq", int)
        missed, restarted = self._lost_up_to(seq - 1), self._restarted
        while self._waiting and not self._keeps_every:
            skipped = self._waiting.pop()
            missed, restarted = missed + skipped.missed + 1, restarted or skipped.restarted
        self._waiting.append(_Entry(record, missed, restarted))
        self._seq, self._restarted = seq, False

    def _add_status(self, status: Map) -> None:
        if (triangles := read_triangles(status)) is not None:
            self._triangles = triangles
            del status["triangles"]
        if not self._greeted:
            self._held_since_s = None
        self.ended = field(status, "state", str) == "ended"
        self.status, self._greeted, self._holding = status, True, False
        if self.ended:
            lost = self._lost_up_to(field(status, "seq", int | None))
            reason = field(status, "reason", str | None)
            if self._replay:
                self._fault = reason or ("its last records were lost" if lost else None)
            elif reason:
                log.info("%s has ended: %s.", self._endpoint, reason)

    def _lost_up_to(self, last_seq: int | None) -> int:
        if self._seq is None or last_seq is None or last_seq <= self._seq:
            return 0
        log.warning("%s: records %d to %d were lost.", self._endpoint, self._seq + 1, last_seq)
        return last_seq - self._seq

    def _awaits_status(self, result: Result, hurry: bool) -> bool:
        if (triangles := result.triangles) is not None and not triangles.size:
            patience_s = _TRIANGLES_WAIT_S
        elif not self._greeted and not hurry:
            patience_s = _CAMERA_WAIT_S
        else:
            return False
        self._held_since_s = self._held_since_s or time.monotonic()
        return not self.ended and time.monotonic() < self._held_since_s + patience_s
