"""One input file as a worker sees it: its frames, the names of their outputs, and their faces."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NamedTuple

from depthmark import detectors
from depthmark.stream.formats import ReadOptions, is_recording, read_frames
from depthmark.stream.formats.registry import files_behind
from depthmark.stream.frame import Frame
from depthmark.tools.batch.journal import digest
from depthmark.tools.batch.out_folder import output_names
from depthmark.tools.batch.workers import Workers


class InputFile(NamedTuple):
    """`path` is where a worker finds what the user calls `source`. `name` is for its outputs.

    The outputs of its first `frames_done` were made before the job was resumed.
    """

    path: Path
    source: str
    name: Path
    frames_done: int = 0

    def stamp(self) -> str:
        """What changes when the file does, or its camera file, or the name of its outputs."""
        statuses = [file.stat() for file in files_behind(self.path)]
        return digest([self.source, str(self.name), [(s.st_size, s.st_mtime_ns) for s in statuses]])

    def frames(self, options: ReadOptions) -> Iterator[tuple[Frame, Path | None]]:
        """Each frame and the name of its outputs, if it needs any. Many frames fill a folder."""
        frames = (replace(frame, source=self.source) for frame in read_frames(self.path, options))
        start = [] if is_recording(self.path) else list(islice(frames, 2))
        for count, frame in enumerate(chain(start, frames)):
            name = self.name if len(start) == 1 else self.name / f"{frame.index:06d}"
            yield frame, name if count >= self.frames_done else None


def input_files(paths: Sequence[Path], workers: Workers) -> list[InputFile]:
    named = zip(paths, output_names(paths), strict=True)
    return [InputFile(workers.reachable(path), str(path), name) for path, name in named]


@dataclass(frozen=True)
class DetectorChoice:
    """What the user asked for, which is quicker to send to a worker than the detector itself."""

    model: Path | None = None
    points: tuple[str, ...] = ()
    method: str = "fit"
    mesh: bool | Literal["neutral"] = False
    expression: bool = False
    signature: bool = False

    def detector(self) -> "detectors.Detector":
        """Loaded once in each thread, and again if the model changes under a long-lived worker."""
        version = self.model.stat().st_mtime_ns if self.model and self.model.exists() else 0
        return _detector(self, version, threading.get_ident())


@lru_cache(maxsize=256)
def _detector(choice: DetectorChoice, _version: int, _thread: int) -> "detectors.Detector":
    return detectors.Detector(**vars(choice))
