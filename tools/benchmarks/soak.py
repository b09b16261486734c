"""A long live run on the software camera, at 90 Hz and 848x480: drops, latency and memory.

python -m depthmark.tools.benchmarks.soak [--minutes 20] [OPTIONS OF run]
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import typer

from depthmark.tools.benchmarks import main_passing_options_on
from depthmark.tools.software_camera import Rig
from depthmark.tools.watched_run import WatchedRun

FPS = 90
_REPORTS = 10


def soak(context: typer.Context, minutes: float = 20.0) -> None:
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        rig.add_demo()
        with WatchedRun(rig.command("run", "realsense", "--fps", FPS, *context.args)) as run:
            run.record()
            print("minute   frames  dropped  no face  median ms  p99 ms  memory MB")
            parts = []
            for part in range(1, _REPORTS + 1):
                parts.append(_watch(run, minutes * 60 / _REPORTS))
                memory_mb = sum(process.memory_info().rss for process in run.processes()) / 1e6
                print(f"{minutes * part / _REPORTS:6.1f} {_row(parts[-1])} {memory_mb:10.0f}")
            restarts = sum(status["state"] == "reconnecting" for status in run.statuses)
    whole = np.concatenate(parts)
    print(f"{'all':>6} {_row(whole)}")
    stages = "camera to acquisition", "acquisition to publishing", "publishing to subscriber"
    for stage, median_ms in zip(stages, np.median(np.diff(whole[:, 2:]), axis=0), strict=True):
        print(f"{stage}: median {median_ms:.2f} ms")
    print(f"records a second: {len(whole) / minutes / 60:.1f}")
    print(f"statuses that said reconnecting: {restarts}")


def _watch(run: WatchedRun, seconds: float) -> np.ndarray:
    """For each record (n, 6): its frame, its count of faces, and the four times of its way.

    Those are in milliseconds from the software camera's own stamp, which is in Unix time.
    """
    rows, end = [], time.monotonic() + seconds
    while time.monotonic() < end and (record := run.record()):
        stamps = "device_ns", "captured_ns", "published_ns", "received_ns"
        times_ms = [(record[stamp] - record["device_ns"]) / 1e6 for stamp in stamps]
        rows.append((record["frame"], len(record["faces"]), *times_ms))
    return np.array(rows)


def _row(records: np.ndarray) -> str:
    """Drops are counted from the camera's numbers, so that losses on the socket count too."""
    dropped = np.maximum(np.diff(records[:, 0]) - 1, 0).sum()
    frames, faceless = len(records) + dropped, np.count_nonzero(records[:, 1] == 0)
    median_ms, p99_ms = np.percentile(records[:, -1], [50, 99])
    return f"{frames:8.0f} {dropped / frames:8.3%} {faceless:8} {median_ms:10.2f} {p99_ms:7.2f}"


if __name__ == "__main__":
    main_passing_options_on(soak)
