"""A `depthmark run` in a process of its own, as a subscriber and the system see it."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import msgpack
import psutil
import zmq

from depthmark.tools.software_camera import Rig

DEPTHMARK = (sys.executable, "-m", "depthmark.tools.cli")
FAULTS = ("kill", "hang", "unplug")

_PATIENCE_S = 240.0  # the first run has kernels to compile


class WatchedRun:
    """Runs `command` on a socket of its own, and subscribes to its records and status."""

    def __init__(self, command: Sequence[object]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self.endpoint = f"ipc://{self._folder.name}/faces"
        self.statuses: list[dict[str, Any]] = []
        self._stderr = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._socket: zmq.Socket = zmq.Context.instance().socket(zmq.SUB)
        for option, value in {zmq.RECONNECT_IVL: 10, zmq.RCVTIMEO: 100, zmq.LINGER: 0}.items():
            self._socket.set(option, value)
        self._socket.subscribe(b"status ")
        self._socket.subscribe(b"faces ")
        self._socket.connect(self.endpoint)
        self.process = psutil.Popen(
            [*map(str, command), "--publish", self.endpoint],
            stdin=subprocess.DEVNULL,
            stderr=self._stderr,
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(psutil.NoSuchProcess):
            self.process.terminate()
        self.process.wait(_PATIENCE_S)
        self._socket.close()
        self._stderr.close()
        self._folder.cleanup()

    def record(self) -> dict[str, Any] | None:
        """The next record, with the time of its arrival as `received_ns`. None after `ended`."""
        deadline = time.monotonic() + _PATIENCE_S
        while (record := self._receive(deadline)) is None and self.state != "ended":
            pass
        return record

    def stop_taking_records(self) -> None:
        self._socket.unsubscribe(b"faces ")

    def wait_for(self, state: str) -> None:
        """Discard records until a status has `state`."""
        deadline = time.monotonic() + _PATIENCE_S
        while self.state != state:
            self._receive(deadline)

    @property
    def state(self) -> str | None:
        return self.statuses[-1]["state"] if self.statuses else None

    def stderr(self) -> str:
        self._stderr.seek(0)
        return self._stderr.read()

    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def acquisition(self) -> psutil.Process:
        (child,) = (p for p in self.process.children() if "spawn_main" in " ".join(p.cmdline()))
        return child

    def _receive(self, deadline: float) -> dict[str, Any] | None:
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain, in state {self.state}:\n{self.stderr()}")
        try:
            topic, _, body = self._socket.recv().partition(b" ")
        except zmq.Again:
            if self.process.poll() is not None:
                raise ChildProcessError(f"the run has exited:\n{self.stderr()}") from None
            return None
        message = msgpack.unpackb(body)
        if topic == b"status":
            self.statuses.append(message)
            return None
        return message | {"received_ns": time.time_ns()}


def inject(fault: str, run: WatchedRun, rig: Rig, serial: str, unplugged_s: float) -> float:
    """Seconds from the fault, or from plugging in again, to the next record.

    A camera stays unplugged for `unplugged_s`, and at least until the run has noticed.
    """
    if fault == "unplug":
        rig.unplug(serial)
        unplugged_at_s = time.monotonic()
        run.wait_for("reconnecting")
        time.sleep(max(unplugged_at_s + unplugged_s - time.monotonic(), 0))
        rig.plug_in(serial)
    elif fault == "kill":
        run.acquisition().kill()
    else:
        run.acquisition().suspend()
    started_s = time.monotonic()
    run.wait_for("reconnecting")
    run.record()
    return time.monotonic() - started_s
