"""Keeps a live source running: a process that fails, dies or falls silent is replaced."""

import logging
import math
import time
from collections.abc import Iterator

from depthmark.stream.frame import Frame
from depthmark.stream.sources.acquisition import Acquisition, Stopped
from depthmark.stream.sources.source import Event, Lost, Opened, Source

TICK_S = 0.1  # the longest that the caller is kept waiting
SILENCE_S = 1.0  # a streaming camera is lost after this, or after SILENT_FRAMES if that is longer
SILENT_FRAMES = 4
STARTING_S = 30.0  # for a live source to open, and again for its first frame
RESTARTING_S = 10.0  # the same, when there is no first run's compiling to wait for
BACK_OFF_TICKS = (0, 1, 2, 4, 8)  # before each try in a row; the last one repeats

log = logging.getLogger("depthmark")


class Watchdog:
    """Starts reading `source` at once, in another process.

    Until the first frame, and in a replay, a failure is raised: trying again would not mend it.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._streamed = False  # live frames
        self._failures = 0  # since the last frame
        self._period_s = 0.0
        self._shown_notes: list[str] = []
        self._start()

    def open(self) -> Opened:
        """Wait until the source is there. Its frames wait until `events` is read."""
        while not isinstance(event := self._next_event(frames=False), Opened):
            pass
        return event

    def events(self) -> Iterator[Event | None]:
        """What follows `open`, with None for each quiet tick. A frame is valid until the next."""
        while not self._acquisition.ended:
            try:
                event = self._next_event()
            except Stopped as error:
                if not self._streamed:
                    raise
                yield Lost(str(error))
                yield from self._restart()
            else:
                yield event

    def close(self) -> None:
        self._acquisition.close(gently=self._source.live)

    def _start(self) -> None:
        self._acquisition = Acquisition(self._source)
        starting_s = RESTARTING_S if self._streamed else STARTING_S
        self._patience_s = starting_s if self._source.live else math.inf
        self._silent_ticks = 0

    def _restart(self) -> Iterator[None]:
        self._acquisition.close(gently=False)
        for _ in range(BACK_OFF_TICKS[min(self._failures, len(BACK_OFF_TICKS) - 1)]):
            time.sleep(TICK_S)
            yield None
        self._failures += 1
        self._start()

    def _next_event(self, frames: bool = True) -> Event | None:
        try:
            event = self._acquisition.next_event(TICK_S, frames)
        except Stopped as error:
            self._show(error.notes)
            raise
        # Ticks are counted, not seconds: a machine that was suspended has not lost its camera.
        self._silent_ticks = self._silent_ticks + 1 if event is None else 0
        if self._silent_ticks * TICK_S >= self._patience_s:
            raise Stopped(f"{self._source.name} sent nothing for {self._patience_s:g} s")
        if isinstance(event, Frame) and self._source.live:
            self._streamed, self._failures = True, 0
            self._patience_s = max(SILENCE_S, SILENT_FRAMES * self._period_s)
        elif isinstance(event, Opened):
            self._period_s = 1 / (event.device or {}).get("fps", math.inf)
            self._source = event.again or self._source
        return event

    def _show(self, notes: list[str]) -> None:
        """A script's traceback, but not again for each try that fails in the same way."""
        if notes and notes != self._shown_notes:
            self._shown_notes = notes
            for line in notes:
                log.error("%s", line)
