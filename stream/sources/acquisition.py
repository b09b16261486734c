"""The acquisition process. A source is read there, where a hang or a crash can be survived."""

import ctypes
import io
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from depthmark.calibration import InputError
from depthmark.stream.output import explained
from depthmark.stream.sources.shared_frames import Receiver, Sender
from depthmark.stream.sources.source import Event, Opened, Source

_GRACE_S = 1.5  # for closing a camera, before the process is ended by force
_PR_SET_PDEATHSIG = 1

log = logging.getLogger("depthmark")


class Stopped(InputError):
    """The acquisition process failed or died. `notes` are those of the source's error."""

    def __init__(self, cause: str, notes: Sequence[str] = ()) -> None:
        super().__init__(cause)
        self.notes = list(notes)


class _Note(NamedTuple):
    level: int
    text: str


class _End(NamedTuple):
    error: str | None = None
    notes: Sequence[str] = ()


class Acquisition:
    """Starts a process that reads `source`, and receives its events."""

    def __init__(self, source: Source) -> None:
        ours, theirs = socket.socketpair()
        self._process = multiprocessing.get_context("spawn").Process(
            target=_acquire, args=(source, theirs), name="acquisition", daemon=True
        )
        with theirs, _interrupts_ignored():
            self._process.start()
        self._receiver = Receiver(ours)
        self.ended = False

    def next_event(self, timeout_s: float, frames: bool = True) -> Event | None:
        """The next event, or None if there is none in time or the source has `ended`.

        A frame's pixels are valid until the next call. Without `frames`, they are left to wait.
        """
        try:
            while isinstance(event := self._receiver.receive(timeout_s, ask=frames), _Note):
                log.log(event.level, "%s", event.text)
        except EOFError:
            self._process.join(_GRACE_S)
            code = self._process.exitcode or 0
            how = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
            raise Stopped(f"the acquisition process {how}") from None
        if not isinstance(event, _End):
            return event
        if event.error is not None:
            raise Stopped(event.error, event.notes)
        self.ended = True
        return None

    def close(self, gently: bool) -> None:
        """End the process. `gently` first gives it a moment to close its camera."""
        self._receiver.close()
        if gently:
            self._process.join(_GRACE_S)
        self._process.kill()
        self._process.join(_GRACE_S)


@contextmanager
def _interrupts_ignored() -> Iterator[None]:
    """Ctrl-C reaches every process of a terminal's job. One that starts now leaves it to us."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


class _Forwarder(logging.Handler):
    """Logs through the parent, which knows where logs go."""

    def __init__(self, sender: Sender) -> None:
        super().__init__()
        self._sender = sender

    def emit(self, record: logging.LogRecord) -> None:
        self._sender.send(_Note(record.levelno, record.getMessage()))


def _acquire(source: Source, pipe: socket.socket) -> None:
    """The acquisition process's whole life. It ends when the parent closes the pipe or dies."""
    _set_up_process()
    hung_up = threading.Event()

    def on_hang_up() -> None:
        hung_up.set()
        time.sleep(_GRACE_S)
        os._exit(0)

    sender = Sender(pipe, source.live, on_hang_up)
    log.addHandler(_Forwarder(sender))
    log.setLevel(logging.INFO)
    log.propagate = False
    end = _End()
    try:
        with closing(source.events()) as events:
            for event in events:
                sender.send(event)
                if source.live and isinstance(event, Opened):  # or its first frames would be lost
                    sender.wait_until_asked()
                if hung_up.is_set():
                    break
    except (InputError, OSError) as error:
        end = _End(explained(error), getattr(error, "__notes__", ()))
    with suppress(OSError):
        sender.send_last(end)
    hung_up.wait()  # on Windows, shared memory that the parent has yet to open would go with us
    os._exit(0)  # a camera's driver can hang in its own clean-up


def _set_up_process() -> None:
    """However the whole job is told to stop, a source gets to close its camera."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    if sys.platform == "linux":  # reaches even a process that hangs while it holds the GIL
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if isinstance(sys.stdout, io.TextIOWrapper):  # our exit flushes nothing that a script prints
        sys.stdout.reconfigure(line_buffering=True)
