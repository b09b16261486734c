"""What a SOURCE on the command line names."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from depthmark.calibration import Camera, InputError
from depthmark.stream.formats import ReadOptions
from depthmark.stream.formats.image import in_place_of
from depthmark.stream.frame import Frame
from depthmark.stream.sources.demo import Demo
from depthmark.stream.sources.files import Files
from depthmark.stream.sources.realsense_camera import RealSense
from depthmark.stream.sources.script import Script
from depthmark.stream.sources.source import BadFile, Event, Opened, Source


class ChoiceError(InputError):
    """An option does not apply to the source."""


def choose_source(
    name: str,
    options: ReadOptions | None = None,
    *,
    resolution: tuple[int, int] | None = None,
    fps: float | None = None,
    preset: str | None = None,
) -> Source:
    """`name` is `realsense`, `realsense:SERIAL`, `demo`, a script, a file or a folder.

    The `camera` and `rotate` of `options` apply to all of them. `resolution` is (width, height).
    """
    options = options or ReadOptions()
    kind, _, serial = name.partition(":")
    source: Source
    if kind == "realsense":
        source = RealSense(serial or None, resolution, fps, preset)
    elif preset:
        raise ChoiceError("--preset is for a RealSense camera")
    elif name == "demo":
        source = Demo(resolution, fps)
    elif resolution:
        raise ChoiceError("--resolution is for a live camera: realsense or demo")
    elif name.lower().endswith(".py") and Path(name).is_file():
        source = Script(name, fps)
    else:
        return Files(name, options)
    if options.camera is None and options.rotate is None:
        return source
    return _Recalibrated(source, options.camera, options.rotate)


def source_frames(source: Source | str) -> Generator[Frame, None, None]:
    """The frames of a SOURCE, read in this process, to keep. Those of a camera never end."""
    source = choose_source(source) if isinstance(source, str) else source
    with closing(source.events()) as events:
        for event in events:
            if isinstance(event, BadFile):
                raise InputError(event.message)
            if isinstance(event, Frame):
                yield replace(event, depth=event.depth.copy()) if source.live else event


@dataclass(frozen=True)
class _Recalibrated:
    """A live `source`, with another `camera` or another mounting."""

    source: Source
    camera: Camera | None
    rotate: int | None
    live = True

    @property
    def name(self) -> str:
        return self.source.name

    def events(self) -> Generator[Event, None, None]:
        with closing(self.source.events()) as events:
            for event in events:
                match event:
                    case Frame(depth=depth, camera=own):
                        camera = in_place_of(own, self.camera, depth.shape) if self.camera else own
                        yield replace(event, camera=_mounted(camera, self.rotate))
                    case Opened(device, again) if again:
                        yield Opened(device, replace(self, source=again))
                    case _:
                        yield event


@lru_cache(maxsize=1)
def _mounted(camera: Camera, rotate: int | None) -> Camera:
    return camera if rotate is None else replace(camera, rotate=rotate)
