from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation

from depthmark.calibration import Camera, InputError
from depthmark.detectors import Face, Pose, aligned_face
from depthmark.tools.simulation import props
from depthmark.tools.simulation.sensors import STEREO, Sensor
from tests.scenes import CAMERA, shot, sitter

EXACT = Sensor("laser", steepest_slope=100)
Y_MM, X_MM = (np.indices((112, 112)) - 55.5) * 1.5
MIDDLE = np.hypot(X_MM, Y_MM) < 45


def face_at(at, angles=(0, 0, 0)):
    rotation = Rotation.from_euler("YXZ", angles, degrees=True).as_matrix()
    return Face(1, 1.0, Pose(rotation, np.array(at, float)), {})


def crop_of(at=(0, 0, 600), angles=(0, 0, 0), sensor=EXACT, **scene):
    depth, camera, _ = shot(sitter(0, at, angles), sensor=sensor, **scene)
    return aligned_face(depth, camera, face_at(at, angles)).depth.astype(float)


@pytest.fixture(scope="module")
def frontal():
    return crop_of()


def test_a_tilted_plane_comes_out_with_its_true_slope_and_a_round_edge():
    rays = CAMERA.points(np.ones((480, 640)))
    depth = 600 / (1 - 0.1 * rays[..., 1])  # the plane z = 600 + 0.1 y
    crop = aligned_face(depth, CAMERA, face_at((0, 0, 540)))
    assert (crop.depth.shape, crop.depth.dtype, crop.mm_per_pixel) == ((112, 112), "float16", 1.5)
    np.testing.assert_allclose(
        crop.depth[crop.measured], (60 + 0.1 * Y_MM)[crop.measured], atol=0.1
    )
    distance_mm = np.sqrt(X_MM**2 + Y_MM**2 + (60 + 0.1 * Y_MM) ** 2)
    assert crop.measured[distance_mm < 97].all()
    assert not crop.measured[distance_mm > 100].any()


def test_the_nose_tip_is_at_the_centre_and_the_landmarks_lie_on_the_surface(frontal):
    assert np.abs(frontal[55:57, 55:57]).max() < 0.5
    assert np.isfinite(frontal[MIDDLE]).mean() > 0.97
    for name in ("nasion", "pogonion", "pupil_right", "pupil_left"):
        x, y, z = sitter(0, at=(0, 0, 0)).points[name]
        assert frontal[round(55.5 + y / 1.5), round(55.5 + x / 1.5)] == pytest.approx(z, abs=1.5)


@pytest.mark.parametrize(
    ("at", "angles"),
    [((90, -60, 450), (25, -15, 30)), ((-200, 0, 1100), (-20, 10, 170)), ((0, 0, 300), (0, 0, 0))],
)
def test_pose_and_distance_do_not_change_the_crop(frontal, at, angles):
    difference = np.abs(crop_of(at, angles) - frontal)[MIDDLE]
    assert np.isfinite(difference).mean() > 0.8
    assert np.nanmedian(difference) < 0.2


def test_the_hidden_side_of_a_turned_face_is_not_invented(frontal):
    turned = crop_of(angles=(55, 0, 0))  # the nose points to the picture's left
    cheek = (np.abs(Y_MM) < 10) & (np.abs(np.abs(X_MM) - 35) < 10)
    assert np.isfinite(turned[cheek & (X_MM > 0)]).all()
    assert np.isfinite(turned[cheek & (X_MM < 0)]).mean() < 0.05
    assert np.nanpercentile(np.abs(turned - frontal)[MIDDLE], 97) < 1.5


def test_a_wall_and_a_hand_are_left_out(frontal):
    hand = props.board(20).moved(np.eye(3), (25, 35, 575))
    crop = crop_of(wall_mm=720, props=[hand])
    assert np.isnan(crop[(np.abs(X_MM - 25) < 15) & (np.abs(Y_MM - 35) < 15)]).all()
    assert np.isnan(crop[np.isnan(frontal)]).all()
    assert np.nanmax(np.abs(crop - frontal)[MIDDLE]) < 0.5


def test_a_hole_stays_a_hole():
    depth, camera, _ = shot(sitter(), sensor=EXACT)
    depth[180:190, 315:325] = np.nan
    crop = aligned_face(depth, camera, face_at((0, 0, 600)))
    assert np.isnan(crop.depth[17:22, 53:59]).all()
    assert crop.measured[26:30, 53:59].all()


def test_stereo_noise_makes_few_holes(frontal):
    noisy = crop_of(sensor=STEREO)
    assert np.isfinite(noisy[MIDDLE]).mean() > 0.93
    assert np.nanmedian(np.abs(noisy - frontal)) < 1.3


def test_a_camera_on_its_side_gives_the_same_crop(frontal):
    at, angles = (60, -40, 600), (0, 0, -90)
    depth, camera, _ = shot(sitter(0, at, angles), sensor=EXACT)
    crop = aligned_face(depth, replace(camera, rotate=90), face_at(at, angles))
    assert np.nanmedian(np.abs(crop.depth - frontal)[MIDDLE]) < 0.1


def test_a_distorted_camera_gives_the_same_crop(frontal):
    at = (190, 110, 600)
    depth, camera, _ = shot(sitter(0, at), sensor=EXACT)
    lens = replace(camera, distortion=(-0.25, 0.05, 0, 0))
    uv = camera.project(lens.points(np.ones(depth.shape)), depth.shape)
    columns, rows = np.rint(uv).astype(int).transpose(2, 0, 1)
    bent = depth[rows.clip(0, 479), columns.clip(0, 639)]

    def error_mm(camera):
        return np.nanmean(np.abs(aligned_face(bent, camera, face_at(at)).depth - frontal)[MIDDLE])

    assert error_mm(lens) < 0.6 < 2 < error_mm(camera)


def test_a_face_without_a_pose_is_refused():
    with pytest.raises(InputError, match="needs a pose"):
        aligned_face(np.ones((4, 4)), CAMERA, Face(1, 1.0, None, {}))


@given(
    arrays(np.uint16, st.tuples(st.integers(0, 12), st.integers(0, 12))),
    st.tuples(*[st.floats(-1e5, 1e5)] * 3),
    st.tuples(*[st.floats(-180, 180)] * 3),
    st.floats(1e-3, 1e5),
)
def test_any_frame_and_pose_give_a_crop_within_the_ball(depth, at, angles, focal):
    crop = aligned_face(depth, Camera(focal, focal), face_at(at, angles))
    assert (np.abs(crop.depth[crop.measured]) <= 100).all()
