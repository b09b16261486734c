"""The main job: each frame of a source is searched for faces, published, and then recorded."""

import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from depthmark import detectors
from depthmark.calibration import Camera, InputError
from depthmark.detectors import Face, Pose
from depthmark.stream.clock import Clock, Pacer
from depthmark.stream.faces import Finder
from depthmark.stream.frame import Frame
from depthmark.stream.sources.source import BadFile, Event, Opened
from depthmark.stream.sources.watchdog import Lost
from depthmark.stream.wire.publisher import Publisher
from depthmark.stream.wire.record import Result

if TYPE_CHECKING:
    from depthmark.stream.formats.recorder import Recorder

LONGEST_GAP_S = 2.0  # in a replay, as between recordings or where the camera was unplugged

log = logging.getLogger("depthmark")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`track` takes separate files for one sequence; cameras and recordings always are.

    `fps` paces a replay: None is its own rate, and 0 does not wait.
    """

    live: bool
    track: bool = False
    fps: float | None = None
    budget_ms: float | None = None
    smooth: bool = True
    crops: bool = False


class Step(NamedTuple):
    """A frame, which is valid until the next step, and the record that was published for it."""

    frame: Frame
    result: Result
    work_ms: float


class Pipeline:
    """From a source's events to a publisher. Making one loads every kernel that it will need."""

    def __init__(
        self, detector: "detectors.Detector", publisher: Publisher, settings: Settings
    ) -> None:
        self.bad_files: set[str] = set()
        self._publisher, self._settings = publisher, settings
        self._device: dict[str, Any] = {}
        self._described: tuple[Camera, tuple[int, ...]] | None = None
        self._lost: Lost | None = None
        self._next_index: int | None = None
        self._frame_count = 0
        self._clock = Clock(settings.fps)
        self._pacer = Pacer() if settings.fps else Pacer(longest_s=LONGEST_GAP_S)
        self._finder = Finder(detector, **asdict(settings))
        detector.warm_up()
        if settings.crops:
            nobody = Face(0, 0.0, Pose(np.eye(3), np.array([0.0, 0, 600])), {})
            detectors.aligned_face(np.zeros((2, 2), np.uint16), Camera(600, 600), nobody)

    def steps(
        self, events: Iterable[Event | Lost | None], recorder: "Recorder | None" = None
    ) -> Iterator[Step | None]:
        """Work through `events`. Each gives a step if it was a frame, and otherwise None."""
        for event in events:
            step = None
            match event:
                case Frame() if event.source not in self.bad_files:
                    step = self._step(event, recorder)
                case Opened(device):
                    self._device, self._described, self._next_index = device or {}, None, None
                case BadFile():
                    self._report(event)
                case Lost(cause) if event != self._lost:
                    self._lost = event
                    self._publisher.set_state("reconnecting", cause)
                    log.warning("Reconnecting: %s.", cause)
            yield step

    def _step(self, frame: Frame, recorder: "Recorder | None") -> Step | None:
        time_s = self._clock.tick(frame)
        self._keep_pace(time_s)
        started_s = time.perf_counter()
        try:
            result = self._finder.result(frame)
        except InputError as error:
            if self._settings.live:
                raise
            cause = str(error).removeprefix(f"{frame.source}: ")
            self._report(BadFile(frame.source, f"{frame.source}: {cause}"))
            return None
        work_ms = (time.perf_counter() - started_s) * 1000

        self._describe_camera(frame)
        result.dropped = self._dropped(frame)
        self._publisher.publish(result)
        self._finder.catch_up()
        if recorder is not None:
            recorder.add(frame, time_s)
        if self._lost is not None:
            self._lost = None
            log.info("%s is running again.", frame.source)
        return Step(frame, result, work_ms)

    def _keep_pace(self, time_s: float) -> None:
        fps = self._settings.fps
        if not self._settings.live and fps != 0:
            time.sleep(self._pacer.delay_s(self._frame_count / fps if fps else time_s))
            self._frame_count += 1

    def _dropped(self, frame: Frame) -> int:
        """From the camera's own numbers, so that frames lost before they reached us count too."""
        expected, self._next_index = self._next_index, frame.index + 1
        return max(frame.index - expected, 0) if self._settings.live and expected else 0

    def _describe_camera(self, frame: Frame) -> None:
        if self._described != (frame.camera, frame.depth.shape):
            self._described = frame.camera, frame.depth.shape
            self._publisher.set_camera(*self._described, **self._device)

    def _report(self, bad: BadFile) -> None:
        if bad.source not in self.bad_files:
            self.bad_files.add(bad.source)
            log.error("depthmark: %s", bad.message)
