"""One input file as a worker sees it: its frames, the names of their outputs, and their faces."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from depthmark import detectors
from depthmark.stream.formats import ReadOptions, is_recording, read_frames
from depthmark.stream.frame import Frame
from depthmark.tools.batch.out_folder import output_names
from depthmark.tools.batch.workers import Workers


class InputFile(NamedTuple):
    """`path` is where a worker finds what the user calls `source`. `name` is for its outputs."""

    path: Path
    source: str
    name: Path

    def frames(self, options: ReadOptions) -> Iterator[tuple[Frame, Path]]:
        """Each frame and the name of its outputs. Those of a file of many frames fill a folder."""
        frames = (replace(frame, source=self.source) for frame in read_frames(self.path, options))
        start = [] if is_recording(self.path) else list(islice(frames, 2))
        if len(start) == 1:
            yield start[0], self.name
            return
        for frame in chain(start, frames):
            yield frame, self.name / f"{frame.index:06d}"


def input_files(paths: Sequence[Path], workers: Workers) -> list[InputFile]:
    named = zip(paths, output_names(paths), strict=True)
    return [InputFile(workers.reachable(path), str(path), name) for path, name in named]


@dataclass(frozen=True)
class DetectorChoice:
    """What the user asked for, which is quicker to send to a worker than the detector itself."""

    model: Path | None = None
    points: tuple[str, ...] = ()
    method: str = "fit"

    def detector(self) -> "detectors.Detector":
        """Loaded once in each thread, and again if the model changes under a long-lived worker."""
        version = self.model.stat().st_mtime_ns if self.model and self.model.exists() else 0
        return _detector(self, version, threading.get_ident())


@lru_cache(maxsize=256)
def _detector(choice: DetectorChoice, _version: int, _thread: int) -> "detectors.Detector":
    return detectors.Detector(choice.model, points=choice.points, method=choice.method)
