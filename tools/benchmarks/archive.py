"""Times `depthmark detect` on an archive of FRGC v2's size, on one core and on several.

    uv run python -m depthmark.tools.benchmarks.archive SCANS

The scans in the folder SCANS are repeated to make up the archive. Run it on an idle machine.
"""

import filecmp
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil
import typer

from depthmark.stream.formats import find_files
from depthmark.tools.watched_run import DEPTHMARK


class Run(NamedTuple):
    """Start-up is included. Memory is the peak resident size, of the largest worker if any."""

    seconds: float
    main_mb: float
    worker_mb: float


def main(scans: Path, count: int = 4007, jobs: int = 2) -> None:
    with TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        originals = _copies(scans, scratch / "originals")
        _detect(scratch / "originals", 1, scratch / "warm-up.jsonl")
        large = _archive(originals, count, scratch / "large")
        small = _archive(originals, count // 10, scratch / "small")
        print("scans  jobs  busy cores  seconds  scans/s  main MB  worker MB")
        runs: list[Run] = []
        for folder, size, cores, busy in (
            (large, count, 1, 1),
            (large, count, 1, jobs),
            (large, count, jobs, jobs),
            (small, count // 10, jobs, jobs),
        ):
            with _keeping_busy(busy - cores):
                runs.append(run := _detect(folder, cores, scratch / f"{len(runs)}.jsonl"))
            print(
                f"{size:5}  {cores:4}  {busy:10}  {run.seconds:7.1f}  {size / run.seconds:7.1f}  "
                f"{run.main_mb:7.0f}  {run.worker_mb:9.0f}",
                flush=True,
            )
        if not filecmp.cmp(scratch / "0.jsonl", scratch / "2.jsonl", shallow=False):
            sys.exit("The records depend on the number of jobs.")
    alone, beside, shared, _ = (run.seconds for run in runs)
    print(f"{jobs} jobs give the same records {alone / shared:.2f}x as fast as one job alone,")
    print(f"and {beside / shared:.2f}x as fast as one job beside busy cores.")


@contextmanager
def _keeping_busy(cores: int) -> Iterator[None]:
    """A core is often faster while the others are idle, which would count against more jobs."""
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(cores)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def _copies(scans: Path, folder: Path) -> list[Path]:
    folder.mkdir()
    for camera in scans.glob("camera.json"):
        shutil.copy(camera, folder)
    return [Path(shutil.copy(path, folder)) for path in find_files([scans])[:100]]


def _archive(originals: list[Path], count: int, folder: Path) -> Path:
    folder.mkdir()
    for camera in originals[0].parent.glob("camera.json"):
        shutil.copy(camera, folder)
    for number, original in enumerate(islice(cycle(originals), count)):
        (folder / f"{number}-{original.name}").hardlink_to(original)
    return folder


def _detect(folder: Path, jobs: int, records: Path) -> Run:
    peaks: dict[int, int] = {}
    start_s = time.perf_counter()
    with records.open("w") as output:
        process = psutil.Popen([*DEPTHMARK, "detect", folder, f"--jobs={jobs}"], stdout=output)
        while True:
            with suppress(psutil.NoSuchProcess):
                for each in (process, *process.children(recursive=True)):
                    peaks[each.pid] = max(peaks.get(each.pid, 0), each.memory_info().rss)
            with suppress(psutil.TimeoutExpired):
                if status := process.wait(0.25):
                    raise subprocess.CalledProcessError(status, "depthmark detect")
                break
    seconds = time.perf_counter() - start_s
    return Run(seconds, peaks.pop(process.pid) / 1e6, max(peaks.values(), default=0) / 1e6)


if __name__ == "__main__":
    typer.run(main)
