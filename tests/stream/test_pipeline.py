"""The pipeline's own rules, with events made by hand. tests/tools/test_run.py runs it whole."""

from dataclasses import replace

import numpy as np
import pytest

from depthmark.calibration import InputError
from depthmark.detectors import Detector
from depthmark.stream import Frame, pipeline
from depthmark.stream.pipeline import Pipeline, Settings
from depthmark.stream.sources.source import Opened
from depthmark.stream.sources.watchdog import Lost
from depthmark.stream.wire.publisher import Publisher
from tests.scenes import CAMERA, shot, sitter

WRONG_SIZE = replace(CAMERA, width=320, height=240)


@pytest.fixture(scope="module")
def detector():
    return Detector()


@pytest.fixture(scope="module")
def depth():
    return shot(sitter()).depth


@pytest.fixture
def results(detector):
    def results(events, **settings):
        with Publisher("tcp://127.0.0.1:*") as publisher:
            steps = Pipeline(detector, publisher, Settings(**{"fps": 0} | settings)).steps(events)
            return [step.result for step in steps if step]

    return results


def noses(results):
    return np.array([result.faces[0].landmarks["pronasale"].xyz for result in results])


def test_drops_are_the_gaps_in_a_cameras_numbers_but_not_across_a_reconnection(results, depth):
    def frames(*numbers):
        return [Frame(depth, CAMERA, "camera", number) for number in numbers]

    events = [Opened(), *frames(7, 8, 12), Lost("gone"), None, Opened(), *frames(40, 42)]
    assert [result.dropped for result in results(events, live=True)] == [0, 0, 3, 0, 1]


@pytest.mark.parametrize(
    ("fps", "timetable"), [(None, [0, 0.2, 0.3]), (4, [0, 0.25, 0.5]), (0, [])]
)
def test_a_replay_keeps_its_own_pace_or_the_one_given(results, depth, monkeypatch, fps, timetable):
    asked = []
    monkeypatch.setattr(pipeline.Pacer, "delay_s", lambda _, time_s: asked.append(time_s) or 0)
    frames = [Frame(depth, CAMERA, "a.mcap", 0, tenths * 10**8) for tenths in (10, 12, 13)]
    results(frames, live=False, fps=fps)
    assert asked == timetable


@pytest.mark.parametrize("live", [True, False])
def test_a_spent_budget_is_published(results, depth, live):
    frames = [Frame(depth, CAMERA, "a.npy")]
    assert results(frames, live=live, budget_ms=1e-3)[0].over_budget
    assert not results(frames, live=live)[0].over_budget


def test_smoothing_can_be_turned_off(results):
    shots = [shot(sitter(at=(0.6 * (i % 2), 0, 600)), seed=i) for i in range(8)]
    frames = [Frame(each.depth, CAMERA, "camera", i) for i, each in enumerate(shots)]
    smooth, raw = (noses(results(frames, live=True, smooth=on)) for on in (True, False))
    assert np.abs(np.diff(smooth, axis=0)).mean() < np.abs(np.diff(raw, axis=0)).mean()


def test_each_recording_is_tracked_afresh(results, depth):
    moved = shot(sitter(at=(3, 0, 600))).depth
    first, second = Frame(depth, CAMERA, "a.mcap"), Frame(moved, CAMERA, "b.mcap")
    after_another = noses(results([first, second], live=False, track=True))[1]
    np.testing.assert_array_equal(after_another, noses(results([second], live=False))[0])


def test_a_camera_file_for_another_size_costs_a_file_one_line_but_ends_a_live_run(
    results, depth, caplog
):
    bad, good = Frame(depth, WRONG_SIZE, "a.mcap"), Frame(depth, CAMERA, "b.mcap")
    assert [result.source for result in results([bad, bad, good], live=False)] == ["b.mcap"]
    assert caplog.text.count("a.mcap: the camera is for another resolution") == 1
    with pytest.raises(InputError, match="another resolution"):
        results([bad], live=True)
