"""What a SOURCE names, and its frames."""

import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from depthmark.calibration import Camera, InputError
from depthmark.stream.clock import DEFAULT_FPS, Pacer
from depthmark.stream.frame import Frame

_DEMO_PAUSE_S = 0.003


class Opened(NamedTuple):
    """The source is there. A live one describes its `device`, with at least `name` and `fps`."""

    device: dict[str, Any] | None = None


class BadFile(NamedTuple):
    """A file that could not be read, or not to its end. The other files still follow."""

    source: str
    message: str


Event = Opened | Frame | BadFile


@dataclass(frozen=True)
class Source:
    """`name` is `realsense`, `realsense:SERIAL`, `demo`, a file or a folder.

    `camera` replaces the frames' own, and `rotate` replaces its mounting. The rest is for live
    cameras: `resolution` is (width, height), and `search_s` is how long to wait for an absent one.
    """

    name: str
    camera: Camera | None = None
    rotate: int | None = None
    resolution: tuple[int, int] | None = None
    fps: float | None = None
    preset: str | None = None
    search_s: float = 0.0

    @property
    def realsense(self) -> bool:
        return self.name.partition(":")[0] == "realsense"

    @property
    def live(self) -> bool:
        return self.realsense or self.name == "demo"

    def events(self) -> Generator[Event, None, None]:
        """`Opened`, then the frames. A frame's pixels are valid only until the next event."""
        read = self._realsense if self.realsense else self._demo if self.live else self._files
        with closing(read()) as events:
            for event in events:
                yield self._with_chosen_camera(event) if isinstance(event, Frame) else event

    def _with_chosen_camera(self, frame: Frame) -> Frame:
        # The readers of files are given the camera themselves.
        camera = self.camera if self.live and self.camera else frame.camera
        if self.rotate is not None:
            camera = _mounted(camera, self.rotate)
        return frame if camera is frame.camera else replace(frame, camera=camera)

    def _realsense(self) -> Generator[Event, None, None]:
        from depthmark.stream.sources.realsense import RealSense

        serial = self.name.partition(":")[2] or None
        device = RealSense(serial, self.resolution, self.fps, self.preset, self.search_s)
        with closing(device):
            yield Opened(device.description())
            yield from device.frames()

    def _demo(self) -> Generator[Event, None, None]:
        from depthmark.stream.demo import demo_frames

        fps = self.fps or DEFAULT_FPS
        pacer = Pacer(slack_s=0.5 / fps)
        yield Opened({"name": "demo", "fps": fps})
        for frame in demo_frames(*(self.resolution or (640, 480)), fps=fps):
            index, time_s = frame.index, frame.index / fps
            time.sleep(pacer.delay_s(time_s))
            yield Frame(
                frame.depth, frame.camera, "demo", index, time.time_ns(), round(time_s * 1e9)
            )
            # Drawing the next frame at once would take a core from those who work on this one.
            time.sleep(min(pacer.delay_s(time_s + 1 / fps) / 8, _DEMO_PAUSE_S))

    def _files(self) -> Generator[Event, None, None]:
        from depthmark.stream.formats import find_files, read_frames

        if not self.name or not Path(self.name).exists():
            raise InputError(
                f"{self.name}: no such file or folder. A SOURCE is one of those, "
                "realsense, realsense:SERIAL or demo"
            )
        paths = find_files([Path(self.name)])
        yield Opened()
        for path in paths:
            try:
                yield from read_frames(path, self.camera)
            except InputError as error:
                yield BadFile(str(path), str(error))


@lru_cache(maxsize=1)
def _mounted(camera: Camera, rotate: int) -> Camera:
    return replace(camera, rotate=rotate)


def source_frames(source: Source | str) -> Generator[Frame, None, None]:
    """The frames of a SOURCE, read in this process, to keep. Those of a camera never end."""
    source = Source(source) if isinstance(source, str) else source
    with closing(source.events()) as events:
        for event in events:
            if isinstance(event, BadFile):
                raise InputError(event.message)
            if isinstance(event, Frame):
                yield replace(event, depth=event.depth.copy()) if source.live else event
