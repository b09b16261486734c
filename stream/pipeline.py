"""From a source's events to a stream: the pace of a replay, bad files, and a camera's outages."""

import logging
import time
from collections.abc import Iterable, Iterator

from depthmark.calibration import InputError
from depthmark.stream.clock import Clock, Pacer
from depthmark.stream.frame import Frame
from depthmark.stream.sources.source import BadFile, Event, Lost, NextFile, Opened
from depthmark.stream.sources.watchdog import TICK_S
from depthmark.stream.stream import Stream
from depthmark.stream.wire.publisher import StalledError
from depthmark.stream.wire.record import Result

LONGEST_GAP_S = 2.0  # in a replay, as between recordings or where the camera was unplugged

log = logging.getLogger("depthmark")


class Pipeline:
    """Feeds `stream`. `fps` paces a replay: None is its own rate, and 0 does not wait.

    `file` says which of a replay's files it has reached.
    """

    def __init__(self, stream: Stream, fps: float | None = None) -> None:
        self.bad_files: set[str] = set()
        self.file: NextFile | None = None
        self._stream, self._fps = stream, fps
        self._causes: set[str] = set()  # of the present outage
        self._frame_count = 0
        self._clock = Clock(fps)
        self._pacer = Pacer() if fps else Pacer(longest_s=LONGEST_GAP_S)

    def results(self, events: Iterable[Event | None]) -> Iterator[Result | None]:
        """Each frame's result once it is published, with a None at least every tick between them.

        A replay stands still while nothing is asked of this, and does not rush afterwards.
        """
        for event in events:
            result = None
            match event:
                case Frame() if self._stream.live:
                    result = self._live(event)
                case Frame() if event.source not in self.bad_files:
                    yield from self._wait_for_turn(event)
                    result = self._replayed(event)
                case Opened(device):
                    self._stream.set_device(device or {})
                case NextFile():
                    self.file = event
                case BadFile():
                    self._report(event)
                case Lost(cause):
                    self._lose(cause)
            yield result

    def _live(self, frame: Frame) -> Result:
        result = self._stream.push(frame)
        if self._causes:
            self._causes.clear()
            log.info("%s is running again.", frame.source)
        return result

    def _lose(self, cause: str) -> None:
        self._stream.publisher.set_state("reconnecting", cause)
        if cause not in self._causes:
            self._causes.add(cause)
            log.warning("Reconnecting: %s.", cause)

    def _wait_for_turn(self, frame: Frame) -> Iterator[None]:
        if self._fps == 0:
            return
        time_s = self._frame_count / self._fps if self._fps else self._clock.tick(frame)
        self._frame_count += 1
        due_s = time.monotonic() + self._pacer.delay_s(time_s)
        while due_s - time.monotonic() > TICK_S:
            time.sleep(TICK_S)
            yield None
        time.sleep(max(due_s - time.monotonic(), 0))

    def _replayed(self, frame: Frame) -> Result | None:
        try:
            return self._stream.push(frame)
        except StalledError:
            raise
        except InputError as error:
            cause = str(error).removeprefix(f"{frame.source}: ")
            self._report(BadFile(frame.source, f"{frame.source}: {cause}"))
            return None

    def _report(self, bad: BadFile) -> None:
        if bad.source not in self.bad_files:
            self.bad_files.add(bad.source)
            log.error("depthmark: %s", bad.message)
