"""A depth file, or a folder of them, as a source."""

from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

from depthmark.calibration import InputError
from depthmark.stream.formats import ReadOptions, find_files, read_frames
from depthmark.stream.sources.source import BadFile, Event, NextFile, Opened


@dataclass(frozen=True)
class Files:
    name: str
    options: ReadOptions
    live = False

    def events(self) -> Generator[Event, None, None]:
        if not self.name or not Path(self.name).exists():
            raise InputError(
                f"{self.name}: no such file or folder. A SOURCE is one of those, a script, "
                "realsense, realsense:SERIAL or demo"
            )
        paths = find_files([Path(self.name)])
        yield Opened()
        for number, path in enumerate(paths, 1):
            yield NextFile(str(path), number, len(paths))
            try:
                yield from read_frames(path, self.options)
            except InputError as error:
                yield BadFile(str(path), str(error))
