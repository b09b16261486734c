"""The same work on a Dask cluster, whose workers have depthmark and see the same files."""

import logging
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import CancelledError
from typing import Any

from depthmark.calibration import InputError
from depthmark.stream.sources.source import BadFile
from depthmark.tools.batch.work import HasPath, Work

try:
    from distributed import Client, Future, KilledWorker
except ImportError:
    raise InputError("--scheduler needs Dask: install depthmark[cluster]") from None

CONNECT_S = 10
FILES_AHEAD = 1024


def on_cluster(
    work: Work, files: Sequence[HasPath], address: str
) -> Generator[Iterable, None, None]:
    """Each file's results, in order. What a lost worker was doing is done again by another.

    joblib's Dask backend is not used, since it waits for ever on a task that Dask gives up.
    """
    try:
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        if not client.nthreads():
            logging.getLogger("depthmark").info("Waiting for a worker to join %s", address)
        running: deque[tuple[HasPath, Future]] = deque()
        for file in files:
            running.append((file, client.submit(_all_results, work, file, pure=False)))
            if len(running) == FILES_AHEAD:
                yield _wait(*running.popleft())
        while running:
            yield _wait(*running.popleft())


def _all_results(work: Work, file: HasPath) -> list[Any]:
    return list(work(file))


def _wait(file: HasPath, future: Future) -> list[Any]:
    try:
        return future.result()
    except KilledWorker:
        return [BadFile(str(file.path), f"{file.path}: every worker that took this file died")]
    except CancelledError:
        raise InputError("the Dask scheduler was lost, or cancelled the job") from None
