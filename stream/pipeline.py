"""From a source's events to a stream: the pace of a replay, bad files, and a camera's outages."""

import logging
import math
import time
from collections.abc import Iterable, Iterator

from depthmark.calibration import InputError
from depthmark.stream.clock import Clock, Pacer
from depthmark.stream.frame import Frame
from depthmark.stream.sources.source import BadFile, Event, Lost, NextFile, Opened
from depthmark.stream.sources.watchdog import TICK_S
from depthmark.stream.stream import Stream
from depthmark.stream.viewer.playback import Playback, Shown
from depthmark.stream.wire.publisher import StalledError
from depthmark.stream.wire.record import Result

LONGEST_GAP_S = 2.0  # in a replay, as between recordings or where the camera was unplugged
LOOK_S = 1.0  # at each separate scan, while a page is open

log = logging.getLogger("depthmark")


class Pipeline:
    """Feeds `stream`. `fps` paces a replay: None is its own rate, and 0 does not wait.

    `file` says which of a replay's files it has reached. A replay with a viewer has a `playback`:
    it waits for the page, which can then pause it.
    """

    def __init__(self, stream: Stream, fps: float | None = None) -> None:
        self.bad_files: set[str] = set()
        self.file: NextFile | None = None
        self._stream, self._fps = stream, fps
        self._causes: set[str] = set()  # of the present outage
        self._frame_count = 0
        self._clock = Clock(fps)
        self._pacer = self._new_pacer()
        self.playback: Playback | None = None
        if stream.viewer and not stream.live:
            self.playback = stream.viewer.playback = Playback()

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
                    if self.playback:
                        self.playback.file = event
                case BadFile() if event.source not in self.bad_files:
                    yield from self._wait_until(-math.inf, new_file=True)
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

    def _new_pacer(self) -> Pacer:
        return Pacer() if self._fps else Pacer(longest_s=LONGEST_GAP_S)

    def _wait_for_turn(self, frame: Frame) -> Iterator[None]:
        if self._fps == 0:
            yield from self._wait_until(-math.inf, new_file=False)
            return
        time_s = self._frame_count / self._fps if self._fps else self._clock.tick(frame)
        self._frame_count += 1
        due_s = time.monotonic() + self._pacer.delay_s(time_s)
        yield from self._wait_until(due_s, new_file=frame.index == 0)
        if self.playback and abs(time.monotonic() - due_s) > TICK_S:  # the page broke the timetable
            self._pacer = self._new_pacer()
            self._pacer.delay_s(time_s)

    def _wait_until(self, due_s: float, new_file: bool) -> Iterator[None]:
        if self.playback:
            look_s = LOOK_S if self._fps is None else self._fps and 1 / self._fps
            dwell_s = look_s if new_file and not self._stream.tracking else 0
            while not self.playback.has_turn(due_s, dwell_s, TICK_S):
                yield None
            return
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
        self.bad_files.add(bad.source)
        log.error("depthmark: %s", bad.message)
        if self.playback:
            self.playback.add(Shown(self.file, problem=bad.message))
