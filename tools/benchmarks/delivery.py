"""What real runs deliver to slow, stalled and many subscribers.

python -m depthmark.tools.benchmarks.delivery [--seconds 60] [--records 10000]
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgpack
import numpy as np
import typer
import zmq

from depthmark.calibration import camera_json
from depthmark.stream import subscribe
from depthmark.stream.demo import demo_frames
from depthmark.tools.watched_run import DEPTHMARK, WatchedRun

_PATIENCE_S = 90
_CROWD = 50
_STACK = 100  # frames in each file of the replay


def delivery(seconds: float = 60.0, records: int = 10_000) -> None:
    _slow_live_reader(seconds)
    _crowd(seconds)
    with tempfile.TemporaryDirectory() as folder:
        frame = next(demo_frames(160, 120))
        Path(folder, "camera.json").write_text(camera_json(frame.camera))
        for first in range(0, records, _STACK):
            np.save(f"{folder}/{first}.npy", [frame.depth] * min(_STACK, records - first))
        command = [*DEPTHMARK, "run", folder, "--track", "--fps", "0", "--wait-for", "2"]
        _slow_replay_reader(command, records)
        _stalled_replay_reader(command)


def _slow_live_reader(seconds: float) -> None:
    with WatchedRun([*DEPTHMARK, "run", "demo"]) as run:
        ages_ms = []
        for result in subscribe(run.endpoint, timeout_s=_PATIENCE_S):
            ages_ms.append((time.time_ns() - (result.captured_ns or 0)) / 1e6)
            if len(ages_ms) > 5 * seconds:
                break
            time.sleep(0.2)
    print(
        f"A 5 Hz reader for {seconds:g} s, age since capture: median {np.median(ages_ms):.0f} ms, "
        f"worst {max(ages_ms):.0f} ms, last {ages_ms[-1]:.0f} ms"
    )


def _crowd(seconds: float) -> None:
    """The run's own watcher is one of the crowd. Crops make each message 14 times as large."""
    command = [*DEPTHMARK, "run", "demo", "--crops", "--wait-for", _CROWD]
    with WatchedRun(command) as run, ExitStack() as stack:
        stack.enter_context(_plain_subscriber(run.endpoint, queue=1))  # never read
        readers = [stack.enter_context(_plain_subscriber(run.endpoint)) for _ in range(_CROWD - 2)]
        dropped: list[int] = []
        last_seqs, memory_mb = [], []
        while len(dropped) < 30 * seconds and (record := run.record()):
            last_seqs = [record["seq"], *map(_next_seq, readers)]
            dropped.append(record["dropped"])
            memory_mb.append(run.process.memory_info().rss / 1e6)
    lost = sum(seq + 1 - len(dropped) for seq in last_seqs)
    print(
        f"{_CROWD} subscribers, one stalled: {len(dropped)} records, {sum(dropped)} dropped, "
        f"{lost} records missed by the others; the publisher's memory went from "
        f"{memory_mb[len(memory_mb) // 10]:.0f} to {memory_mb[-1]:.0f} MB"
    )


def _slow_replay_reader(command: list[str], records: int) -> None:
    with WatchedRun(command) as run, _plain_subscriber(run.endpoint) as reader:
        in_order = 0
        for seq in range(records):
            run.record()
            in_order += _next_seq(reader) == seq
            time.sleep(0.004)
        run.wait_for("ended")
        status = run.process.wait(_PATIENCE_S)
    print(f"A replay to slow readers: {in_order} of {records} records in order, status {status}")


def _stalled_replay_reader(command: list[str]) -> None:
    with WatchedRun(command) as run, _plain_subscriber(run.endpoint, queue=1):
        last_s = time.monotonic()
        while run.record():
            last_s = time.monotonic()
        status, waited_s = run.process.wait(_PATIENCE_S), time.monotonic() - last_s
        message = run.stderr().splitlines()[-1]
    print(f"A replay to a stalled reader: status {status} after {waited_s:.0f} s, {message!r}")


@contextmanager
def _plain_subscriber(endpoint: str, queue: int = 1000) -> Iterator[zmq.Socket]:
    socket: zmq.Socket = zmq.Context.instance().socket(zmq.SUB)
    socket.rcvhwm, socket.rcvtimeo, socket.linger = queue, _PATIENCE_S * 1000, 0
    with socket:
        socket.subscribe(b"faces ")
        socket.connect(endpoint)
        yield socket


def _next_seq(socket: zmq.Socket) -> int:
    return msgpack.unpackb(socket.recv().removeprefix(b"faces "))["seq"]


if __name__ == "__main__":
    typer.run(delivery)
