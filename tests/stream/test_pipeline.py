"""The pipeline's own rules, with events made by hand. tests/tools/test_run.py runs it whole."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from depthmark.calibration import InputError
from depthmark.detectors import Detector
from depthmark.stream import Frame, Stream, pipeline
from depthmark.stream.pipeline import Pipeline
from depthmark.stream.sources.source import Lost, NextFile, Opened
from depthmark.stream.wire import publisher
from tests.scenes import CAMERA, shot, sitter

WRONG_SIZE = replace(CAMERA, width=320, height=240)


@pytest.fixture(scope="module")
def detector():
    return Detector()


@pytest.fixture(scope="module")
def depth():
    return shot(sitter()).depth


@pytest.fixture
def results(detector, monkeypatch):
    monkeypatch.setattr(publisher, "_ARRIVING_S", 0)

    def results(events, live, fps=0, track=False, **options):
        with Stream(detector=detector, replay=not live, track=track, fps=fps, **options) as stream:
            return list(filter(None, Pipeline(stream, fps).results(events)))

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


def test_records_name_the_sequence_in_which_ids_hold(results, depth):
    frames = [Frame(depth, CAMERA, name) for name in ("a.png", "b.mcap", "b.mcap", "c.png")]
    for track, first in (False, None), (True, "a.png"):
        sequences = [result.sequence for result in results(frames, live=False, track=track)]
        assert sequences == [first, "b.mcap", "b.mcap", first]


def test_a_jump_of_the_devices_clock_changes_no_id(results, depth):
    device_ms = [0, 33, 10**12, 10**12 + 33, 5, 38]
    frames = [
        Frame(depth, CAMERA, "camera", i, (1 + 33 * i) * 10**6, ms * 10**6)
        for i, ms in enumerate(device_ms)
    ]
    assert [[face.id for face in one.faces] for one in results(frames, live=True)] == [[1]] * 6


def test_a_slow_replay_hands_back_control_while_it_waits_and_knows_its_place(detector, depth):
    events = []
    for number, name in enumerate(("a.png", "b.png"), 1):
        events += [NextFile(name, number, 2), Frame(depth, CAMERA, name)]
    with Stream(detector=detector, replay=True) as stream:
        replay = Pipeline(stream, fps=0.001)
        _, first, *waiting = islice(replay.results(events), 4)
    assert (first.source, waiting, replay.file) == ("a.png", [None, None], ("b.png", 2, 2))


def test_each_cause_of_an_outage_is_logged_once(results, depth, caplog):
    results([Lost("a"), Lost("b"), Lost("a"), Frame(depth, CAMERA, "camera"), Lost("a")], live=True)
    warnings = [line.message for line in caplog.records if line.levelname == "WARNING"]
    assert warnings == [f"Reconnecting: {cause}." for cause in "aba"]
