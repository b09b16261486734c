"""The simulated camera as a live source."""

import time
from collections.abc import Generator
from dataclasses import dataclass
from itertools import chain

from depthmark.stream.clock import DEFAULT_FPS, Pacer
from depthmark.stream.frame import Frame
from depthmark.stream.sources.source import Event, Opened

_PAUSE_S = 0.003


@dataclass(frozen=True)
class Demo:
    resolution: tuple[int, int] | None = None
    fps: float | None = None
    name = "demo"
    live = True

    def events(self) -> Generator[Event, None, None]:
        from depthmark.stream.demo import demo_frames

        fps = self.fps or DEFAULT_FPS
        frames = demo_frames(*(self.resolution or (640, 480)), fps=fps)
        first = next(frames)  # which loads a kernel, while the pipeline loads its own
        pacer = Pacer(slack_s=0.5 / fps)
        yield Opened({"name": self.name, "fps": fps})
        for frame in chain([first], frames):
            index, time_s = frame.index, frame.index / fps
            time.sleep(pacer.delay_s(time_s))
            yield Frame(
                frame.depth, frame.camera, self.name, index, time.time_ns(), round(time_s * 1e9)
            )
            # Drawing the next frame at once would take a core from those who work on this one.
            time.sleep(min(pacer.delay_s(time_s + 1 / fps) / 8, _PAUSE_S))
