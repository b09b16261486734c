import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthmark.calibration import Camera
from depthmark.stream import Frame, clock
from depthmark.stream.clock import Clock, Pacer

MS = 10**6


def ticks(times, fps=None):
    """The clock's readings for (device_ns, captured_ns) pairs."""
    ticking, depth = Clock(fps), np.zeros((1, 1))
    return [ticking.tick(Frame(depth, Camera(1, 1), "", 0, c, d)) for d, c in times]


def test_frames_without_times_come_at_the_given_rate():
    assert ticks([(None, None)] * 3, fps=10) == [0, 0.1, 0.2]
    assert ticks([(None, None)] * 2, fps=0) == pytest.approx([0, 1 / 30])


def test_the_cameras_clock_is_followed_until_it_restarts():
    times = [(500 * MS, 9000 * MS), (520 * MS, 9031 * MS), (0, 11031 * MS), (20 * MS, 11040 * MS)]
    assert ticks(times) == [0, 0.02, 2.02, 2.04]


def test_a_jump_of_either_clock_alone_is_no_time_passing():
    epoch = 1_800_000_000_000 * MS
    times = [
        (500 * MS, 0),
        (epoch, 33 * MS),
        (epoch + 30 * MS, epoch),
        (epoch + 2030 * MS, epoch + 2001 * MS),
    ]
    assert ticks(times) == [0, 0.033, 0.063, 2.063]


@given(st.lists(st.tuples(*[st.none() | st.integers(0, 10**12)] * 2), min_size=2))
def test_time_always_moves_forwards(times):
    assert (np.diff(ticks(times)) > 0).all()


def test_the_pacer_makes_up_a_little_lateness_but_not_a_hold_up_or_a_gap(monkeypatch):
    calls = [(50.0, 0), (50.03, 0.1), (50.25, 0.2), (50.26, 0.3), (59, 0.4), (59, 0.5), (59.1, 99)]
    pacer, delays = Pacer(longest_s=2), []
    for now_s, time_s in calls:
        monkeypatch.setattr(clock.time, "perf_counter", lambda now_s=now_s: now_s)
        delays.append(pacer.delay_s(time_s))
    assert delays == pytest.approx([0, 0.07, 0, 0.04, 0, 0.1, 2])
