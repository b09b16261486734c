"""What happens to each frame: it is searched for faces, published, recorded and shown."""

import atexit
import logging
import time
from contextlib import ExitStack
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import ArrayLike

from depthmark.calibration import Camera, InputError
from depthmark.detectors import Detector
from depthmark.stream.clock import Clock
from depthmark.stream.faces import Finder
from depthmark.stream.frame import Frame
from depthmark.stream.output import refuse_overwrite
from depthmark.stream.sources.source import UserFrames
from depthmark.stream.wire.publisher import Publisher
from depthmark.stream.wire.record import Result

if TYPE_CHECKING:
    from depthmark.stream.formats.recorder import Recorder
    from depthmark.stream.viewer.viewer import Viewer

AnyPath = str | PathLike[str]

log = logging.getLogger("depthmark")


class Stream:
    """Takes frames by `push`. Use it in a `with` block, whose end tells subscribers that it ended.

    The arguments are the options of `depthmark run`, which is one of its callers. A `replay` is
    lossless, and tracks separate files only with `track`. Making one loads every kernel that it
    will need, and then waits for `wait_for` subscribers.
    """

    def __init__(
        self,
        publish: str | None = None,
        *,
        view: bool = False,
        record: AnyPath | None = None,
        force: bool = False,
        detector: Detector | None = None,
        crops: bool = False,
        smooth: bool = True,
        budget_ms: float | None = None,
        wait_for: int = 0,
        group: str | None = None,
        key: AnyPath | None = None,
        allow: AnyPath | None = None,
        insecure: bool = False,
        replay: bool = False,
        track: bool = True,
        fps: float | None = None,
    ) -> None:
        self.live = not replay
        self.work_ms = 0.0  # on the last frame
        self.viewer: Viewer | None = None
        self.recorder: Recorder | None = None
        self._record, self._force = Path(record) if record else None, force
        self._clock = Clock(fps)
        self._closed = False
        self.set_device({})
        if self._record:
            _prepare_recording(self._record, force)
        detector = detector or Detector()
        self._finder = Finder(
            detector,
            live=self.live,
            track=track,
            fps=fps,
            budget_ms=budget_ms,
            smooth=smooth,
            crops=crops,
        )
        with ExitStack() as self._viewing, ExitStack() as self._resources:
            self.publisher = self._resources.enter_context(
                Publisher(
                    publish,
                    replay=replay,
                    wait_for=wait_for,
                    group=group,
                    key=Path(key) if key else None,
                    allow=Path(allow) if allow else None,
                    insecure=insecure,
                )
            )
            self._finder.warm_up()
            listen = f"depthmark listen {self.endpoint}" if publish else "depthmark listen"
            log.info("Publishing on %s (`%s` prints the records)", self.endpoint, listen)
            if view:
                self._open_viewer(detector, budget_ms, wait_for)
            if self.publisher.subscribers < wait_for:
                log.info("Waiting for %d to subscribe.", wait_for)
            self.publisher.wait_for_subscribers()
            self._viewing, self._resources = self._viewing.pop_all(), self._resources.pop_all()
        atexit.register(self.close)  # or a recording would lose its end

    @property
    def endpoint(self) -> str:
        """The address to subscribe to."""
        return self.publisher.endpoint

    @property
    def tracking(self) -> bool:
        """Whether the last frame was part of a sequence."""
        return self._finder.tracking

    def set_device(self, description: dict[str, Any]) -> None:
        """Add `description` to the status's `camera`. A device's frame numbers start afresh."""
        self._device, self._frames = description, UserFrames("push")
        self._described: tuple[Camera, tuple[int, ...]] | None = None
        self._next_index: int | None = None

    def push(self, depth: ArrayLike | Frame, camera: Camera | None = None) -> Result:
        """Track, publish, record and show `depth` (h, w), or a `Frame`. Nothing holds on to it."""
        if self._closed:
            raise InputError("the stream has ended")
        if isinstance(depth, Frame) and camera is None:
            frame = self._frames.frame(depth) if self.live else depth
        else:
            frame = self._frames.frame((depth, camera))
        started_s = time.perf_counter()
        result = self._finder.result(frame)
        self.work_ms = (time.perf_counter() - started_s) * 1000
        self._publish(frame, result)
        self._finder.catch_up()
        if self._record:
            (self.recorder or self._open_recorder(self._record)).add(frame, self._clock.tick(frame))
        if self.viewer:
            self.viewer.show(frame, result, self.work_ms)
        return result

    def end(self, error: BaseException | None = None) -> None:
        """End the stream and its recording, giving any `error` as the reason. The viewer stays."""
        self._closed = True
        self._resources.__exit__(type(error) if error else None, error, None)

    def close(self, error: BaseException | None = None) -> None:
        """`end`, and then close the viewer."""
        atexit.unregister(self.close)
        with self._viewing:
            self.end(error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close(error)

    def _publish(self, frame: Frame, result: Result) -> None:
        if self._described != (frame.camera, frame.depth.shape):
            self._described = frame.camera, frame.depth.shape
            self.publisher.set_camera(*self._described, **self._device)
        # From the camera's own numbers, so that frames lost before they reached us count too.
        if self.live and self._next_index is not None:
            result.dropped = max(frame.index - self._next_index, 0)
        self._next_index = frame.index + 1
        self.publisher.publish(result)

    def _open_viewer(self, detector: Detector, budget_ms: float | None, wait_for: int) -> None:
        from depthmark.stream.viewer.viewer import Viewer

        self.viewer = Viewer(self.publisher, detector, budget_ms=budget_ms, wait_for=wait_for)
        self._viewing.enter_context(self.viewer)
        log.warning("Watch at %s", self.viewer.url)  # at a level that shows with no log set up

    def _open_recorder(self, path: Path) -> "Recorder":
        """With the first frame, so that a camera that fails to start costs no earlier recording."""
        from depthmark.stream.formats.recorder import Recorder, create_recording

        self.recorder = Recorder(create_recording(path, self._force), self.live)
        self._resources.callback(self.recorder.close)
        return self.recorder


def _prepare_recording(path: Path, force: bool) -> None:
    if path.suffix.lower() != ".mcap":
        raise InputError(f"{path}: a recording needs a name that ends in .mcap")
    refuse_overwrite(path, force)
    import_module("depthmark.stream.formats.recorder")  # later, it would cost several frames
