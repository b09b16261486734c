"""What is handed to a worker, on this machine or on a cluster."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from depthmark.calibration import InputError
from depthmark.stream.sources.source import BadFile

_END = object()


class HasPath(Protocol):
    @property
    def path(self) -> Path: ...


Work = Callable[[Any], Iterable[Any]]
"""Gives the results for one file."""


class Logged(NamedTuple):
    level: int
    message: str


@dataclass(frozen=True)
class Guarded:
    """`work`, with its warnings among its results, and a `BadFile` where it would have raised."""

    work: Work

    def __call__(self, file: HasPath) -> Iterator[Any]:
        results = self._results(file)
        while True:
            with _diverted_log() as lines:
                result = next(results, _END)
            yield from lines
            if result is _END:
                return
            yield result

    def _results(self, file: HasPath) -> Iterator[Any]:
        try:
            yield from self.work(file)
        except InputError as error:
            yield BadFile(str(file.path), str(error))


@contextmanager
def _diverted_log() -> Iterator[list[Logged]]:
    """This thread's warnings meanwhile. A cluster's worker may be doing other files in others."""
    log, thread, lines = logging.getLogger("depthmark"), threading.get_ident(), list[Logged]()

    def divert(line: logging.LogRecord) -> bool:
        diverted = line.thread == thread and line.levelno >= logging.WARNING
        if diverted:
            lines.append(Logged(line.levelno, line.getMessage()))
        return not diverted

    log.addFilter(divert)
    try:
        yield lines
    finally:
        log.removeFilter(divert)
