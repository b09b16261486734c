"""Doing the same work for many files, on all cores or on a cluster, with results in order."""

import logging
import os
import pickle
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import islice, starmap
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import Any, TypeVar

from depthmark.calibration import InputError
from depthmark.stream.output import printable
from depthmark.stream.sources.source import BadFile
from depthmark.tools.batch.work import Guarded, HasPath, Logged, Work
from depthmark.tools.interruption import left_to_this_process

WORTH_WORKERS_S = 4.0  # a worker takes about half of this to start
WORTH_WORKERS_BYTES = 2**29
FILES_AHEAD = 256  # for each worker: the most that can be waiting for a slow reader of results
RESULTS_IN_MEMORY = 8  # for each file; the rest of a recording's results wait on disk
_PARENT_CHECK_S = 0.2


File = TypeVar("File", bound=HasPath)
Result = TypeVar("Result")


@dataclass
class Workers:
    """At most `jobs` processes (by default one a core), or the Dask cluster at `scheduler`."""

    jobs: int | None = None
    scheduler: str | None = None
    show_progress: bool = False
    failures: int = 0

    def reachable(self, path: Path) -> Path:
        """`path` as a worker can open it. A cluster's workers start in folders of their own."""
        return path.absolute() if self.scheduler else path

    def map(
        self, work: Callable[[File], Iterable[Result]], files: Sequence[File]
    ) -> Generator[Result, None, None]:
        """Each result of `work` for each file, in order.

        A file that fails gets a line on standard error and adds to `failures`. The rest go on.
        """
        with closing(self.outcomes(work, files)) as outcomes:
            for _, outcome in outcomes:
                if isinstance(outcome, BadFile):
                    self.report(outcome)
                else:
                    yield outcome

    def outcomes(
        self, work: Callable[[File], Iterable[Result]], files: Sequence[File]
    ) -> Generator[tuple[int, Result | BadFile], None, None]:
        """As `map`, with each file's number, and with failures left to the caller to `report`.

        The work's warnings are logged here, in order, and each only once.
        """
        if self.scheduler:
            from depthmark.tools.batch.cluster import on_cluster

            outcomes = on_cluster(Guarded(work), files, self.scheduler)
        else:
            outcomes = _on_this_machine(Guarded(work), files, self.jobs)
        shown = (
            _with_progress(outcomes, len(files))
            if self.show_progress and sys.stderr.isatty()
            else outcomes
        )
        said = set()
        with closing(outcomes), closing(shown):
            for number, results in enumerate(shown):
                for result in results:
                    if not isinstance(result, Logged):
                        yield number, result
                    elif result not in said:
                        said.add(result)
                        logging.getLogger("depthmark").log(result.level, "%s", result.message)

    def report(self, failure: BadFile) -> None:
        self.failures += 1
        print(f"depthmark: {printable(failure.message)}", file=sys.stderr)


def _with_progress(outcomes: Iterator[Iterable], total: int) -> Generator[Iterable, None, None]:
    from depthmark.tools.progress import progress_bars

    with progress_bars() as bars:
        yield from bars.track(outcomes, total, description="Files")


def _on_this_machine(
    work: Work, files: Sequence[HasPath], jobs: int | None
) -> Generator[Iterable, None, None]:
    """Start in this process, and hand over to workers once the rest is seen to be worth it."""
    done, clock = 0, _Stopwatch()
    while done < len(files):
        if jobs != 1 and len(files) - done > 1 and _worth_workers(files, done, clock.seconds):
            import joblib

            jobs = min(jobs or joblib.cpu_count(), len(files) - done)
            if jobs > 1:
                yield from _in_processes(work, files[done:], jobs)
                return
        yield clock.timed(work(files[done]))
        done += 1


def _worth_workers(files: Sequence[HasPath], done: int, seconds: float) -> bool:
    if done:
        return (
            seconds > WORTH_WORKERS_S / 20
            and seconds / done * (len(files) - done) > WORTH_WORKERS_S
        )
    size = 0
    for file in files:
        with suppress(OSError):
            size += file.path.stat().st_size
    return size > WORTH_WORKERS_BYTES


class _Stopwatch:
    """Runs from the first result, which leaves out imports and compiling."""

    def __init__(self) -> None:
        self._start_s: float | None = None

    @property
    def seconds(self) -> float:
        return 0.0 if self._start_s is None else time.perf_counter() - self._start_s

    def timed(self, results: Iterable[Result]) -> Iterator[Result]:
        for result in results:
            self._start_s = self._start_s or time.perf_counter()
            yield result


def _in_processes(work: Work, files: Sequence[HasPath], jobs: int) -> Iterator[Iterable]:
    from concurrent.futures.process import BrokenProcessPool

    from joblib import Parallel, delayed

    ahead = FILES_AHEAD * jobs
    with (
        TemporaryDirectory(prefix="depthmark-", ignore_cleanup_errors=True) as spool,
        warnings.catch_warnings(),
        ExitStack() as stack,
    ):
        with left_to_this_process():  # the helpers that track joblib's resources start here
            parallel = stack.enter_context(
                Parallel(jobs, return_as="generator", initializer=_end_with, initargs=[os.getpid()])
            )
        # joblib warns when its results are not all read, as after `| head`.
        warnings.filterwarnings("ignore", r"\d+ tasks", UserWarning)
        try:
            for start in range(0, len(files), ahead):
                calls = (
                    delayed(_spool)(work, file, spool) for file in files[start : start + ahead]
                )
                with left_to_this_process():  # and the workers here
                    outcomes = stack.enter_context(closing(parallel(calls)))
                yield from starmap(_unspool, outcomes)
        except BrokenProcessPool:
            raise InputError("a worker was killed, perhaps for memory; try fewer --jobs") from None


def _end_with(parent: int) -> None:
    """Otherwise the workers of a job that was killed would stay for minutes."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_PARENT_CHECK_S)
        os._exit(1)

    if os.name == "posix":  # on Windows, a parent's id never changes
        threading.Thread(target=watch, daemon=True).start()


def _spool(work: Work, file: HasPath, folder: str) -> tuple[list[Any], Path | None]:
    """A file's first results, and the temporary file that holds any others."""
    results = iter(work(file))
    first = list(islice(results, RESULTS_IN_MEMORY))
    if len(first) < RESULTS_IN_MEMORY:
        return first, None
    with NamedTemporaryFile(dir=folder, delete=False) as rest:
        for result in results:
            pickle.dump(result, rest)
    return first, Path(rest.name)


def _unspool(first: list[Any], rest: Path | None) -> Iterator[Any]:
    yield from first
    if rest:
        with rest.open("rb") as stream:
            while stream.peek(1):
                yield pickle.load(stream)  # our own worker's, in a folder that only we can open
        rest.unlink()
