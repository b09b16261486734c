from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from depthmark.calibration import Camera, InputError
from depthmark.detectors import LANDMARKS, Detector
from depthmark.tools.simulation import props
from depthmark.tools.simulation.head_model import IBUG68
from depthmark.tools.simulation.sensors import STEREO, Sensor
from tests.scenes import CAMERA, shot, sitter


def mean_error_mm(face, truth, names=LANDMARKS):
    return np.mean([np.linalg.norm(face.landmarks[name].xyz - truth[name]) for name in names])


def xyz_of(face):
    return np.array([point.xyz for point in face.landmarks.values()])


@pytest.fixture(scope="module")
def detector():
    return Detector()


@pytest.fixture(scope="module")
def frontal():
    return shot(sitter(1, (20, -10, 600), (10, 5, -5)))


@pytest.mark.parametrize("angles", [(0, 0, 0), (55, 0, 0), (-40, 20, 0), (0, -30, 30)])
@pytest.mark.parametrize("distance_mm", [250, 800])
def test_landmarks_and_pose_match_the_truth(detector, angles, distance_mm):
    depth, camera, (truth,) = shot(sitter(2, (0, 0, distance_mm), angles), sensor=STEREO)
    (face,) = detector.detect(depth, camera)
    assert tuple(face.landmarks) == LANDMARKS
    assert mean_error_mm(face, truth) < 3
    assert (face.pose.yaw, face.pose.pitch, face.pose.roll) == pytest.approx(angles, abs=4)


def test_a_face_keeps_the_conventions(detector, frontal):
    (face,) = detector.detect(frontal.depth, CAMERA)
    pose, points = face.pose, face.landmarks
    euler = Rotation.from_euler("YXZ", [pose.yaw, pose.pitch, pose.roll], degrees=True)
    np.testing.assert_allclose(pose.rotation, euler.as_matrix(), atol=1e-9)
    np.testing.assert_array_equal(pose.translation, points["pronasale"].xyz)
    assert points["pupil_right"].uv[0] < points["pupil_left"].uv[0]
    for point in points.values():
        np.testing.assert_allclose(point.uv, CAMERA.project(point.xyz, (480, 640)))


def test_several_faces_come_nearest_first(detector):
    places = [(-200, 0, 900), (0, 20, 700), (220, -30, 800)]
    depth, camera, truths = shot(*(sitter(i, at) for i, at in enumerate(places)))
    faces = detector.detect(depth, camera)
    assert [face.id for face in faces] == [1, 2, 3]
    assert all(mean_error_mm(f, truths[i]) < 2.5 for f, i in zip(faces, (1, 2, 0), strict=True))


def test_a_covered_point_is_inferred(detector):
    one = sitter(3)
    ball = props.blob((25, 25, 25)).moved(np.eye(3), 0.92 * one.points["cheilion_left"])
    depth, camera, (truth,) = shot(one, props=[ball])
    (face,) = detector.detect(depth, camera)
    covered, bare = face.landmarks["cheilion_left"], face.landmarks["endocanthion_right"]
    assert (covered.measured, bare.measured) == (False, True)
    assert covered.error_mm > bare.error_mm
    assert np.linalg.norm(covered.xyz - truth["cheilion_left"]) < 6


def test_a_face_half_out_of_the_frame_has_every_landmark(detector):
    depth, camera, (truth,) = shot(sitter(4, (305, 0, 600), (25, 0, 0)))
    (face,) = detector.detect(depth, camera)
    assert not face.landmarks["exocanthion_left"].measured
    assert mean_error_mm(face, truth) < 4


def test_pixels_need_not_be_square(detector):
    depth, camera, (truth,) = shot(sitter(5), camera=Camera(fx=300, fy=480))
    assert mean_error_mm(detector.detect(depth, camera)[0], truth) < 2.5


def test_a_coarser_view_reports_a_larger_error(detector):
    smooth = Sensor("lidar", blur_px=1.5, blurs_across_edges=True, waves_mm=0.5)
    views = shot(sitter(6)), shot(sitter(6), sensor=smooth, camera=Camera(210, 210))
    fine, coarse = (detector.detect(v.depth, v.camera)[0].landmarks["cheilion_left"] for v in views)
    assert coarse.error_mm > 1.15 * fine.error_mm


def test_clutter_is_not_a_face(detector):
    rng = np.random.default_rng(0)
    for seed in range(6):
        places = rng.uniform((-250, -200, 500), (250, 200, 900), (12, 3))
        things = [props.clutter(rng).moved(np.eye(3), place) for place in places]
        assert detector.detect(shot(sensor=STEREO, props=things, seed=seed).depth, CAMERA) == []


def test_any_number_type_and_unit_gives_the_same_face(detector, frontal):
    counts = np.round(frontal.depth * 10).astype(np.uint16)
    expected = xyz_of(detector.detect(counts, replace(CAMERA, depth_unit_mm=0.1))[0])
    metres = np.where(counts > 0, counts / 10_000, np.nan)
    metres[0, :2] = np.inf, -1
    forms = (metres, 1000), (counts.astype(">i4"), 0.1), (np.asfortranarray(counts), 0.1)
    for depth, unit_mm in forms:
        (face,) = detector.detect(depth, replace(CAMERA, depth_unit_mm=unit_mm))
        np.testing.assert_allclose(xyz_of(face), expected, atol=0.01)


@pytest.mark.parametrize("rotate", [90, 180, 270])
def test_a_turned_camera_reports_in_its_own_frame(detector, frontal, rotate):
    camera = replace(CAMERA, rotate=rotate)
    depth = np.rot90(frontal.depth, rotate // 90)
    (upright,), (face,) = detector.detect(frontal.depth, CAMERA), detector.detect(depth, camera)
    np.testing.assert_allclose(xyz_of(face), xyz_of(upright) @ camera.from_upright.T, atol=0.01)
    np.testing.assert_allclose(
        face.pose.rotation, camera.from_upright @ upright.pose.rotation, atol=1e-4
    )
    column, row = np.round(face.landmarks["pronasale"].uv).astype(int)
    assert depth[row, column] == pytest.approx(600, abs=2)


def test_further_points_leave_the_default_ones_alone(detector, frontal):
    (plain,) = detector.detect(frontal.depth, CAMERA)
    (face,) = Detector(points=["ibug68", "discovered"]).detect(frontal.depth, CAMERA)
    np.testing.assert_array_equal(xyz_of(face)[: len(LANDMARKS)], xyz_of(plain))
    assert mean_error_mm(face, frontal.truths[0], IBUG68) < 3
    assert any(name.startswith("discovered") for name in face.landmarks)


def test_the_cascade_method_gives_no_pose_or_error(frontal):
    (face,) = Detector(method="cascade").detect(frontal.depth, CAMERA)
    assert face.pose is None
    assert 9 <= len(face.landmarks) <= 11
    assert {point.error_mm for point in face.landmarks.values()} == {None}
    assert mean_error_mm(face, frontal.truths[0], face.landmarks) < 5


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Detector(points=["ears"]), "no point set called ears"),
        (lambda: Detector(method="guess"), "fit or cascade"),
        (lambda: Detector(points=["ibug68"], method="cascade"), "cannot find the points of ibug68"),
        (lambda: Detector().detect(np.zeros((4, 4, 3)), CAMERA), r"\(h, w\)"),
        (lambda: Detector().detect(np.zeros((4, 4)), CAMERA, budget_ms=0), "budget"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.parametrize(("yaw", "hidden"), [(28, "alare_right"), (-28, "alare_left")])
def test_the_cascades_place_an_alare_that_the_nose_hides(yaw, hidden):
    errors_mm = []
    for person in range(6):
        depth, camera, (truth,) = shot(sitter(person, angles=(yaw, 0, 0)))
        point = Detector(method="cascade").detect(depth, camera)[0].landmarks[hidden]
        errors_mm.append(np.linalg.norm(point.xyz - truth[hidden]))
    # Now and then the cascade fires on the cheek instead, which no choice of depth mends.
    assert np.median(errors_mm) < 3.5
