"""Kills, hangs and unplugs the software camera, and times how soon the stream resumes.

python -m depthmark.tools.benchmarks.faults [--count 100] [OPTIONS OF run]
"""

import random
import statistics
import tempfile
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path

import typer

from depthmark.tools.benchmarks import main_passing_options_on
from depthmark.tools.software_camera import SERIAL, Rig
from depthmark.tools.watched_run import FAULTS, WatchedRun, inject

LIMIT_S = 3.0
LONGEST_UNPLUGGED_S = 8.0  # beyond one process's search, so that backing off is timed too


def faults(context: typer.Context, count: int = 100, seed: int = 0) -> None:
    rng, resumed_s = random.Random(seed), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        rig.add_demo()
        with WatchedRun(rig.command("run", "realsense", *context.args)) as run:
            for fault in islice(cycle(FAULTS), count):
                for _ in range(rng.randint(1, 10)):
                    run.record()
                unplugged_s = rng.uniform(0.2, LONGEST_UNPLUGGED_S)
                resumed_s[fault].append(inject(fault, run, rig, SERIAL, unplugged_s))
            processes, files = len(run.processes()), run.process.num_fds()
    for fault, times_s in resumed_s.items():
        median_s, worst_s = statistics.median(times_s), max(times_s)
        print(f"{fault:>6}: {len(times_s)} faults, median {median_s:.2f} s, worst {worst_s:.2f} s")
    late = sum(time_s > LIMIT_S for times_s in resumed_s.values() for time_s in times_s)
    print(f"{late} took over {LIMIT_S:g} s. At the end: {processes} processes, {files} open files.")
    raise typer.Exit(int(late > 0))


if __name__ == "__main__":
    main_passing_options_on(faults)
