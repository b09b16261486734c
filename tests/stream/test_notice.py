"""Notice of a live frame, on a clock that the test moves."""

import math

import numpy as np
import pytest

from depthmark.calibration import Camera
from depthmark.stream import Frame, notice
from depthmark.stream.notice import Notice

PERIOD_S = 0.02


class World:
    """A clock, and a camera whose next frame comes at `arrival_s`."""

    now_s = 1000.0
    arrival_s = math.inf

    def time(self):
        return self.now_s

    perf_counter = time

    def sleep(self, seconds):
        self.now_s += seconds

    def receive(self, timeout_s):
        until_s = self.now_s + (math.ceil(timeout_s * 1000) / 1000 or 1e-5)
        self.now_s = max(self.now_s, min(until_s, self.arrival_s))
        return "frame" if self.now_s >= self.arrival_s else None

    def wait(self, giver, after_s=PERIOD_S, getting_ready_s=0.0, period_s=PERIOD_S):
        """How many notices there were, the event, and how long after the frame it all ended."""
        last = Frame(np.zeros((1, 1)), Camera(1, 1), "camera", 0, round(self.now_s * 1e9))
        self.arrival_s, notices = self.now_s + after_s, 0
        giving = giver.give(last, period_s, self.receive)
        try:
            while True:
                assert next(giving).last is last
                notices += 1
                self.sleep(getting_ready_s)
        except StopIteration as stop:
            return notices, stop.value, self.now_s - self.arrival_s


@pytest.fixture
def world(monkeypatch):
    monkeypatch.setattr(notice, "time", world := World())
    return world


@pytest.mark.parametrize("getting_ready_s", [0.0001, 0.001, 0.003])
def test_the_caller_is_ready_just_in_time_however_long_that_takes(world, getting_ready_s):
    giver = Notice(0.1)
    *_, settled = (world.wait(giver, getting_ready_s=getting_ready_s) for _ in range(40))
    assert settled == (1, "frame", pytest.approx(0, abs=1e-6))


def test_an_early_frame_is_not_kept_waiting(world):
    assert world.wait(Notice(0.1), after_s=0.005) == (0, "frame", 0)


def test_a_late_frame_is_not_polled_for_long(world):
    notices, event, late_s = world.wait(Notice(0.1), after_s=1)
    assert (notices, event) == (1, None)
    assert 1 + late_s < PERIOD_S + 0.001


@pytest.mark.parametrize("period_s", [0.001, 1, math.inf])
def test_there_is_no_wait_for_a_very_fast_or_slow_camera_or_a_replay(world, period_s):
    assert world.wait(Notice(0.1), after_s=1, period_s=period_s) == (0, None, -1)
