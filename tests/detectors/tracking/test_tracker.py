from itertools import count

import numpy as np
import pytest

from depthmark.calibration import Camera
from depthmark.detectors import Detector, Tracker, budget
from depthmark.tools.simulation import props
from depthmark.tools.simulation.sensors import STEREO, soft_stereo
from depthmark.tools.simulation.studio import Sitter
from tests.scenes import population, shot, sitter

CAMERA = Camera(fx=600, fy=600)
SEEDS = count()


def frame(*sitters, things=()):
    seed = next(SEEDS)
    return shot(*sitters, sensor=STEREO, shape=(240, 400), seed=seed, props=things).depth


def follow(frames, tracker=None, defer=False):
    tracker, results = tracker or Tracker(), []
    for number, depth in enumerate(frames):
        results.append(tracker.update(depth, CAMERA, number / 30, defer=defer))
        tracker.catch_up()
    return results


def ids(results):
    return [[face.id for face in faces] for faces in results]


@pytest.fixture(autouse=True)
def same_noise_every_time():
    global SEEDS
    SEEDS = count()


@pytest.fixture
def slow_clock(monkeypatch):
    """Every step of work takes a millisecond, whatever the machine."""
    ticks = count()
    monkeypatch.setattr(budget, "perf_counter", lambda: next(ticks) / 1000)


@pytest.mark.parametrize("defer", [False, True])
def test_a_newcomer_is_found_within_200_ms_and_both_keep_their_ids(defer):
    first = [sitter(0, (-100 + 4 * i, 0, 700), (2 * i, 0, 0)) for i in range(12)]
    second = sitter(1, (130, 0, 650))
    results = follow([frame(first[0])] + [frame(one, second) for one in first[1:]], defer=defer)
    assert ids(results)[0] == [1]
    assert ids(results)[6:] == [[1, 2]] * 6
    nose = results[-1][0].landmarks["pronasale"].xyz
    assert np.linalg.norm(nose - first[-1].points["pronasale"]) < 3


@pytest.mark.parametrize(
    ("person", "x_mm", "hidden_frames", "expected_id"),
    [(0, 10, 15, 1), (2, 0, 15, 2), (0, 0, 40, 2), (0, 170, 15, 2)],
    ids=["back in time", "someone else", "too late", "elsewhere"],
)
def test_an_id_outlives_an_occlusion_only_if_place_and_shape_agree(
    person, x_mm, hidden_frames, expected_id
):
    before = [frame(sitter(0, (-70, 0, 700))) for _ in range(5)]
    after = frame(sitter(person, (x_mm - 70, 0, 700), (8, 0, 0)))
    results = ids(follow([*before, *[frame()] * hidden_frames, after]))
    assert results == [[1]] * 5 + [[]] * hidden_frames + [[expected_id]]


@pytest.mark.parametrize("budget_ms", [None, 100])
@pytest.mark.parametrize("stranger", [1, 2, 3, 4])
def test_a_face_that_replaces_another_between_two_frames_gets_its_own_id(stranger, budget_ms):
    people = [0] * 4 + [stranger] * 3 + [0]
    frames = [frame(sitter(person, (0, 0, 700))) for person in people]
    assert ids(follow(frames, Tracker(budget_ms=budget_ms))) == [[1]] * 4 + [[2]] * 3 + [[1]]


def test_a_sudden_grimace_and_turn_keep_the_id():
    def head(expression, yaw):
        own = Sitter.of(population(), np.random.default_rng(7), expression)
        return frame(own.posed((0, 0, 700), (yaw, 0, 0)))

    frames = [head("neutral", 0), head("neutral", 0), head("gape", 10), head("laugh", -10)]
    assert ids(follow(frames)) == [[1]] * 4


@pytest.mark.parametrize("signature", [False, True])
def test_a_soft_sensors_noise_does_not_break_a_turning_heads_id(signature):
    heads = [sitter(8, (0, 0, 650), (yaw, 0, 0)) for yaw in range(-30, 30, 3)]
    soft = soft_stereo(5, 650 / CAMERA.fx)
    frames = [shot(h, sensor=soft, shape=(240, 240), seed=i).depth for i, h in enumerate(heads)]
    assert ids(follow(frames, Tracker(Detector(signature=signature))))[3:] == [[1]] * 17


def test_a_swap_is_caught_though_the_budget_leaves_only_coarse_landmarks(slow_clock):
    first, second = frame(sitter(0, (0, 0, 700))), frame(sitter(2, (0, 0, 700)))
    results = ids(follow([first] * 25 + [second] * 25, Tracker(budget_ms=1.5)))
    assert (results[24], results[-1]) == ([1], [2])


def test_under_a_budget_the_extras_go_before_the_landmarks_do(slow_clock):
    frames = [frame(sitter(5, (0, 0, 700)))] * 30
    detector, outcomes = Detector(mesh=True, expression=True, signature=True), set()
    fine_mm = follow(frames[:9], Tracker(smooth=False))[-1][0].landmarks["nasion"].error_mm
    for budget_ms in (2, 4, 5, 6, 7, 8, 100):
        tracker = Tracker(detector, smooth=False, budget_ms=budget_ms)
        for number, depth in enumerate(frames):
            for face in tracker.update(depth, CAMERA, number / 3000, defer=True)[: number > 24]:
                fine = face.landmarks["nasion"].error_mm == pytest.approx(fine_mm, rel=0.1)
                outcomes.add((fine, face.expression is not None, face.mesh is not None))
                assert face.signature is not None
                assert face.mesh is not None or tracker.over_budget
    assert {(True, True, True), (False, False, False)} < outcomes
    assert all(fine or not mesh for fine, _, mesh in outcomes)


@pytest.mark.parametrize("defer", [False, True])
def test_an_id_outlives_a_board_that_slides_past(defer):
    head = sitter(3, (0, 0, 700))
    boards = [props.board(140).moved(np.eye(3), (x, 0, 600)) for x in range(-260, 261, 16)]
    results = ids(follow([frame(head, things=[board]) for board in boards], defer=defer))
    assert [] in results
    assert results[-1] == [1]
    assert {face_id for some in results for face_id in some} == {1}


def test_smoothing_stills_a_still_face_and_keeps_up_with_a_moving_one():
    heads = [sitter(4, (max(i - 30, 0) * 3.5, 0, 700)) for i in range(45)]
    frames = [frame(head) for head in heads]
    truth = np.array([head.points["alare_left"] for head in heads])
    smooth, raw = (
        np.array([faces[0].landmarks["alare_left"].xyz for faces in follow(frames, tracker)])
        for tracker in (Tracker(), Tracker(smooth=False))
    )
    assert smooth[12:30].var(axis=0).sum() < raw[12:30].var(axis=0).sum() / 4
    assert abs((smooth - truth)[35:, 0].mean() - (raw - truth)[35:, 0].mean()) < 1


def test_a_search_that_is_cut_short_resumes_and_the_errors_stay_honest(slow_clock):
    frames = [frame(sitter(5, (0, 0, 700)))] * 25
    tracker = Tracker(budget_ms=1.5)
    hurried = follow(frames, tracker)
    assert tracker.over_budget
    assert ids(hurried)[0] == []
    assert ids(hurried)[-5:] == [[1]] * 5
    coarse, fine = (
        np.mean([point.error_mm for point in results[-1][0].landmarks.values()])
        for results in (hurried, follow(frames))
    )
    assert coarse > fine


def test_only_the_routine_search_is_deferred():
    one, two = sitter(0, (-100, 0, 700)), sitter(1, (130, 0, 650))
    frames = [frame(one), *[frame(one, two)] * 6]
    at_once, deferred = (ids(follow(frames, defer=defer)) for defer in (False, True))
    assert at_once[0] == deferred[0] == [1]
    assert deferred.index([1, 2]) == at_once.index([1, 2]) + 1


def test_the_time_before_catching_up_is_not_taken_from_the_budget(slow_clock):
    one, two = sitter(0, (-100, 0, 700)), sitter(1, (130, 0, 650))
    tracker, both = Tracker(budget_ms=100), frame(one, two)
    tracker.update(frame(one), CAMERA, 0)
    assert len(tracker.update(both, CAMERA, 0.2, defer=True)) == 1
    for _ in range(1000):
        budget.perf_counter()
    tracker.catch_up()
    assert not tracker.over_budget
    assert len(tracker.update(both, CAMERA, 0.23, defer=True)) == 2


def test_an_ample_budget_is_not_exceeded(slow_clock):
    tracker = Tracker(budget_ms=100)
    assert ids(follow([frame(sitter(5))] * 3, tracker)) == [[1]] * 3
    assert not tracker.over_budget


@pytest.mark.parametrize("times_s", [(0, 0, 0), (5, 4.9, 4.8), (1.8e9, 1.8e9 + 0.5, 1.8e9 + 1)])
def test_odd_clocks_keep_the_id(times_s):
    tracker, depth = Tracker(), frame(sitter(6))
    assert ids(tracker.update(depth, CAMERA, time_s) for time_s in times_s) == [[1]] * 3


def test_the_cascade_method_keeps_ids_by_place():
    depth = shot(sitter(0, (-120, 0, 600)), sitter(1, (120, 0, 620))).depth
    results = follow([depth, depth[:, ::-1]], Tracker(Detector(method="cascade")))
    assert ids(results) == [[1, 2]] * 2
    assert [faces[0].landmarks["pronasale"].xyz[0] < 0 for faces in results] == [True, True]
