"""The time that one frame may take."""

import math
from time import perf_counter

from depthmark.calibration import InputError

_LEARNING_RATE = 0.25
_CAUTION = 1.25  # a step often takes this much longer than it does on average


class Budget:
    """Says whether a step of work still fits, from how long that step has been taking.

    Each step is taken to last until the next one is asked for, or the frame ends.
    """

    def __init__(self) -> None:
        self.exceeded = False
        self._costs_s: dict[str, float] = {}
        self._deadline_s, self._finished_s = math.inf, 0.0
        self._running: tuple[str, int, float] | None = None

    @property
    def limited(self) -> bool:
        return self._deadline_s < math.inf

    def start(self, budget_ms: float | None) -> None:
        """Begin a frame. None is no limit."""
        if budget_ms is not None and not budget_ms > 0:
            raise InputError(f"a budget must be more than 0 ms, not {budget_ms}")
        self._deadline_s = math.inf if budget_ms is None else perf_counter() + budget_ms / 1000
        self.exceeded, self._running = False, None

    def resume(self) -> None:
        """Go on with a finished frame. The time since then does not count."""
        self._deadline_s += perf_counter() - self._finished_s

    def allows(
        self, step: str, count: int = 1, *, reporting: int = 0, essential: bool = False
    ) -> bool:
        """Whether `step` for `count` faces leaves time for `reporting` on that many."""
        if not self.limited:
            return True
        now_s = self.finish()
        cost_s = count * self._costs_s.get(step, 0) + reporting * self._costs_s.get("report", 0)
        if now_s + _CAUTION * cost_s > self._deadline_s:
            self.exceeded = True
            if not essential:
                # An estimate that one stall pushed up must come down, or the step never runs again.
                self._costs_s[step] = 0.98 * self._costs_s.get(step, 0)
                return False
        self._running = step, count, now_s
        return True

    def finish(self) -> float:
        """Note how long the running step took, and return the time."""
        self._finished_s = now_s = perf_counter()
        if self._running:
            step, count, started_s = self._running
            took_s = (now_s - started_s) / max(count, 1)
            known_s = self._costs_s.get(step) or min(took_s, 0.001)
            self._costs_s[step] = known_s + _LEARNING_RATE * (min(took_s, 3 * known_s) - known_s)
            self._running = None
        return now_s
