"""Ctrl-C, SIGTERM and SIGHUP, which all end a command in the same orderly way."""

import math
import signal
import time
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
