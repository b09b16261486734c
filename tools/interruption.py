"""Ctrl-C, SIGTERM and SIGHUP, which all end a command in the same orderly way."""

import logging
import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

_CLEAN_UP_S = 2.0


class Interruption:
    """Within its block, each signal raises KeyboardInterrupt. If `expected`, it ends quietly.

    Wrappers such as `uv run` and `timeout` deliver a signal twice, so a repeat is ignored for as
    long as cleaning up should take.
    """

    def __init__(self, expected: bool) -> None:
        self._expected = expected
        self._raised_s = -math.inf

    def __enter__(self) -> Self:
        numbers = [signal.SIGINT, signal.SIGTERM]
        # Windows has no SIGHUP, and under `nohup` it must stay ignored.
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            numbers.append(signal.SIGHUP)
        self._handlers = {number: signal.signal(number, self._raise) for number in numbers}
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        interrupted = self._raised_s > -math.inf
        for number, handler in self._handlers.items():
            if signal.getsignal(number) == self._raise:  # else an inner block was interrupted
                signal.signal(number, signal.SIG_IGN if interrupted else handler)
        return self._expected and kind is KeyboardInterrupt

    def check(self) -> None:
        """Raise again if the first was lost, as it is inside a finaliser or a callback from C."""
        if self._raised_s > -math.inf:
            raise KeyboardInterrupt

    def _raise(self, *_: object) -> None:
        if time.monotonic() - self._raised_s > _CLEAN_UP_S:
            self._raised_s = time.monotonic()
            raise KeyboardInterrupt


@contextmanager
def left_to_this_process() -> Iterator[None]:
    """Ctrl-C and a hang-up reach a terminal's whole job. Processes that start here get neither.

    We still do, by the end of the block at the latest, and then end them in order.
    """
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    from multiprocessing import resource_tracker

    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    try:
        resource_tracker.ensure_running()  # now, since starting it unblocks SIGINT
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def wait_for_interruption(message: str) -> None:
    """Log `message`, and return quietly at the next signal."""
    with Interruption(expected=True) as interruption:
        logging.getLogger("depthmark").info("%s", message)
        while True:
            time.sleep(0.2)
            interruption.check()
