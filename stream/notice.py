"""Being awake, with warm caches, when a live frame arrives.

Between frames the processor sleeps and its caches go cold, which costs more than the frame's own
work. Cameras are punctual, so that cost can be paid just beforehand, while nobody is waiting.
"""

import time
from collections.abc import Callable, Generator
from typing import NamedTuple

from depthmark.stream.frame import Frame
from depthmark.stream.sources import Event

_LONGEST_NOTICE_S = 0.004
_JITTER_S = 0.0003  # caches cool within a millisecond, so there is no use in allowing for more
_SOCKET_GRAIN_S = 0.001  # a wait on a socket is rounded up to this
_LEARNING_RATE = 0.125


class Due(NamedTuple):
    """The frame after `last` is about to come. The pixels of `last` may be changing."""

    last: Frame


class Notice:
    """Learns how long the caller takes to get ready, and says `Due` that long before a frame."""

    def __init__(self, longest_wait_s: float) -> None:
        self._longest_wait_s = longest_wait_s
        self._notice_s = 0.0

    def give(
        self, last: Frame, period_s: float, receive: Callable[[float], Event | None]
    ) -> Generator[Due, None, Event | None]:
        """Yield `Due` if there is time. Returns any event that `receive(timeout_s)` has given."""
        start_s = (last.captured_ns or 0) / 1e9 + period_s - self._notice_s - _JITTER_S
        wait_s = start_s - time.time() - _SOCKET_GRAIN_S
        if not 0 < wait_s < self._longest_wait_s:
            return None
        if (event := receive(wait_s)) is not None:
            return event
        time.sleep(min(max(start_s - time.time(), 0), _SOCKET_GRAIN_S))

        given_s = time.perf_counter()
        yield Due(last)
        ready_s = time.perf_counter()
        used_s = min(ready_s - given_s, _LONGEST_NOTICE_S)
        self._notice_s += _LEARNING_RATE * (used_s - self._notice_s)

        # To sleep now would mean being woken, which can take as long as tracking a face.
        while (event := receive(0)) is None and time.perf_counter() < ready_s + 3 * _JITTER_S:
            pass
        return event
