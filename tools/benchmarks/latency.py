"""The time from capture to subscriber, for two sources and two kinds of subscriber.

python -m depthmark.tools.benchmarks.latency [--seconds 30] [OPTIONS OF run]
"""

import tempfile
import time
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import numpy as np
import typer

from depthmark.stream import subscribe
from depthmark.tools.benchmarks import main_passing_options_on
from depthmark.tools.software_camera import Rig
from depthmark.tools.watched_run import WatchedRun

Times = tuple[int, int, int]  # of a record's capture, publishing and arrival, in nanoseconds


def latency(context: typer.Context, seconds: float = 30.0) -> None:
    print("source            subscriber  median ms  p99 ms  to publishing  from there  of a core")
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        rig.add_demo()
        for source, fps in (("demo", 30), ("realsense", 90)):
            with WatchedRun(rig.command("run", source, "--fps", fps, *context.args)) as run:
                run.record()
                for name, subscriber in (("pyzmq", _plain), ("subscribe", _client)):
                    row = _row(run, subscriber(run), seconds)
                    print(f"{f'{source}, {fps} Hz':17} {name:11} {row}", flush=True)


def _plain(run: WatchedRun) -> Iterator[Times]:
    while record := run.record():
        yield record["captured_ns"], record["published_ns"], record["received_ns"]


def _client(run: WatchedRun) -> Iterator[Times]:
    run.stop_taking_records()
    for result in subscribe(run.endpoint):
        yield result.captured_ns or 0, result.published_ns or 0, time.time_ns()


def _row(run: WatchedRun, records: Iterator[Times], seconds: float) -> str:
    end_s, before_s = time.monotonic() + seconds, sum(run.process.cpu_times()[:2])
    legs_ms = np.diff(list(takewhile(lambda _: time.monotonic() < end_s, records))) / 1e6
    load = (sum(run.process.cpu_times()[:2]) - before_s) / seconds
    median_ms, p99_ms = np.percentile(legs_ms.sum(axis=1), [50, 99])
    first_ms, second_ms = np.median(legs_ms, axis=0)
    return f"{median_ms:9.2f} {p99_ms:7.2f} {first_ms:14.2f} {second_ms:11.2f} {load:10.1%}"


if __name__ == "__main__":
    main_passing_options_on(latency)
