"""Frames from one process to another, through shared memory.

The memory has two slots. The receiver reads one while the sender writes the other, and they swap
only when the receiver asks for its next frame, so no frame is ever torn. Asking and answering go
through a pair of sockets: the processes share no lock that a killed one could leave held.
"""

import pickle
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from functools import partial
from multiprocessing.shared_memory import SharedMemory
from operator import attrgetter
from socket import socket
from typing import Any, NamedTuple

import numpy as np

from depthmark.calibration import InputError
from depthmark.stream.frame import Frame

# A frame's other fields seldom change, and are sent only when they do.
_CHANGING = ("index", "captured_ns", "device_ns")
_STEADY = tuple(field.name for field in fields(Frame) if field.name not in ("depth", *_CHANGING))
_changing, _steady = attrgetter(*_CHANGING), attrgetter(*_STEADY)
_ALIGNMENT = 64
_PREFIX_BYTES = 4  # each message's length comes before it


class _NewMemory(NamedTuple):
    """Windows rounds the size up for whoever attaches, so only its maker knows where slots lie."""

    name: str
    slot_bytes: int


class Sender:
    """When `live`, a frame that has not been asked for gives way to a newer one. Else it waits.

    `on_hang_up` is called, from another thread, when the receiver closes or dies.
    """

    def __init__(self, pipe: socket, live: bool, on_hang_up: Callable[[], None]) -> None:
        self._pipe, self._live, self._on_hang_up = pipe, live, on_hang_up
        self._change = threading.Condition()
        self._slots = np.empty((2, 0), np.uint8)
        self._free_slot = 0
        self._asked = self._hung_up = False
        self._waiting: tuple | None = None  # describes the frame in the free slot
        self._sent_layout: tuple | None = None
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, event: object) -> None:
        """Send a frame, whose pixels are copied at once, or anything that can be pickled."""
        with self._change:
            if not self._live:
                self._change.wait_for(lambda: self._waiting is None)
            if not isinstance(event, Frame):
                self._write(event)
            elif event.depth.nbytes <= self._slots.shape[1] or self._grow(event.depth.nbytes):
                depth = event.depth
                np.ndarray(depth.shape, depth.dtype, self._slots[self._free_slot])[:] = depth
                self._waiting = _changing(event), (depth.shape, depth.dtype, _steady(event))
                self._answer()

    def wait_until_asked(self) -> None:
        """Return once the receiver wants a frame, or has gone."""
        with self._change:
            self._change.wait_for(lambda: self._asked or self._hung_up)

    def send_last(self, message: object) -> None:
        """Send `message` after any frame that waits, which it would overtake when live."""
        with self._change:
            self._change.wait_for(lambda: self._waiting is None or self._hung_up)
            self._write(message)

    def _grow(self, frame_bytes: int) -> bool:
        """Memory is made only while the receiver waits, so that its name is gone at once."""
        if self._live and not self._asked:
            return False
        self._change.wait_for(lambda: self._asked)
        slot_bytes = frame_bytes + -frame_bytes % _ALIGNMENT
        _check_size_limit(2 * slot_bytes)
        memory = SharedMemory(create=True, size=2 * slot_bytes)
        self._slots = _slots_in(memory, slot_bytes)
        self._write(_NewMemory(memory.name, slot_bytes))
        return True

    def _answer(self) -> None:
        if self._asked and self._waiting is not None:
            changing, layout = self._waiting
            news = None if layout == self._sent_layout else layout
            self._write((self._free_slot, changing, news))
            self._sent_layout = layout
            self._free_slot, self._asked, self._waiting = 1 - self._free_slot, False, None

    def _write(self, message: object) -> None:
        body = pickle.dumps(message)
        self._pipe.sendall(len(body).to_bytes(_PREFIX_BYTES) + body)

    def _listen(self) -> None:
        with suppress(OSError):
            while self._pipe.recv(1):
                with self._change:
                    self._asked = True
                    self._answer()
                    self._change.notify()
        with self._change:
            self._asked, self._hung_up = False, True
            self._change.notify()
        self._on_hang_up()


class Receiver:
    """The other end of a `Sender`'s pipe."""

    def __init__(self, pipe: socket) -> None:
        self._pipe = pipe
        self._unread = b""
        self._makers: list[Callable[..., Frame]] = []  # of the frame in each slot
        self._slots = np.empty((2, 0), np.uint8)
        self._asked = False

    def receive(self, timeout_s: float, ask: bool = True) -> Any:
        """The next thing sent, or None after `timeout_s`. EOFError means the sender is gone.

        Frames come only with `ask`. A frame's pixels are valid until the next such call.
        """
        self._pipe.settimeout(timeout_s)
        if ask and not self._asked:
            self._asked = True
            with suppress(OSError):  # a sender that has gone may have left last words
                self._pipe.send(b"?")
        while True:
            try:
                message = self._read()
            except (TimeoutError, BlockingIOError):
                return None
            except OSError as error:
                raise EOFError from error
            if type(message) is tuple:
                self._asked = False
                return self._frame(*message)
            if not isinstance(message, _NewMemory):
                return message
            memory = SharedMemory(message.name)
            memory.unlink()  # nameless, it goes with the last process, however that ends
            self._slots = _slots_in(memory, message.slot_bytes)
            self._slots.flags.writeable = False

    def close(self) -> None:
        self._pipe.close()

    def _read(self) -> Any:
        """The next message. `multiprocessing.Connection` would delay every live frame."""
        while True:
            end = _PREFIX_BYTES + int.from_bytes(self._unread[:_PREFIX_BYTES])
            if len(self._unread) >= end:
                break
            if not (more := self._pipe.recv(max(end, 4096))):
                raise EOFError
            self._unread += more
        body, self._unread = self._unread[_PREFIX_BYTES:end], self._unread[end:]
        return pickle.loads(body)

    def _frame(self, slot: int, changing: tuple, new_layout: tuple | None) -> Frame:
        if new_layout:
            shape, dtype, steady = new_layout
            named = dict(zip(_STEADY, steady, strict=True))
            views = (np.ndarray(shape, dtype, memory) for memory in self._slots)
            self._makers = [partial(Frame, depth, **named) for depth in views]
        index, captured_ns, device_ns = changing
        return self._makers[slot](index=index, captured_ns=captured_ns, device_ns=device_ns)


def _check_size_limit(size: int) -> None:
    """Shared memory counts as a file, and `SharedMemory` fails for its size with a traceback."""
    if sys.platform != "win32":
        import resource

        if 0 <= (limit := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) < size:
            raise InputError(
                f"the shared memory for frames needs a file of {size:,} bytes, "
                f"but `ulimit -f` allows {limit:,}"
            )


def _slots_in(memory: SharedMemory, slot_bytes: int) -> np.ndarray:
    """The two slots (2, bytes). The memory stays mapped for as long as any view of them lives."""
    slots: np.ndarray = np.ndarray((2, slot_bytes), np.uint8, memory.buf)
    weakref.finalize(slots, memory.close)
    return slots
