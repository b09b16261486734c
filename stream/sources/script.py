"""A user's Python file as a live camera: its `frames()` yields (depth, camera), or a `Frame`."""

import runpy
import sys
import traceback
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from depthmark.calibration import InputError
from depthmark.stream.sources.source import Event, Opened, UserFrames

_OUR_FILES = __file__, runpy.run_path.__code__.co_filename


@dataclass(frozen=True)
class Script:
    """`name` is the file's path. `fps` is the rate to expect of it."""

    name: str
    fps: float | None = None
    live = True

    def events(self) -> Generator[Event, None, None]:
        path = Path(self.name).absolute()
        # As `python FILE.py` has them, so that it can import its neighbours.
        sys.argv[:], sys.path[:0] = [self.name], [str(path.resolve().parent)]
        with self._own_errors():
            frames = runpy.run_path(str(path), run_name="camera_script").get("frames")
        if not callable(frames):
            raise InputError(f"{self.name} needs a function frames(), which yields (depth, camera)")
        yield Opened({"name": path.name} | ({"fps": self.fps} if self.fps else {}))
        with self._own_errors():
            given = frames()
            if not isinstance(given, Iterable):
                raise InputError(f"frames() must yield its frames, but it returned {given!r:.40}")
            try:
                yield from map(UserFrames(self.name).frame, given)
            finally:
                if isinstance(given, Generator):
                    given.close()  # now, while there is time for it to close its camera

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        """An exception becomes one line, with the script's part of its traceback as notes."""
        try:
            yield
        except Exception as error:
            trace = traceback.TracebackException.from_exception(error)
            trace.stack[:] = [call for call in trace.stack if call.filename not in _OUR_FILES]
            text = "".join(trace.format())
            if isinstance(error, InputError) and Path(self.name).name not in text:  # it is ours
                raise InputError(f"{self.name}: {error}") from error
            failure = InputError(f"{self.name}: {type(error).__name__}: {error}".removesuffix(": "))
            for line in text.splitlines():
                failure.add_note(line)
            raise failure from error
