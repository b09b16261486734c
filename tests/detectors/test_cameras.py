"""However a camera stores its frames or is mounted, the same face gives the same result."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthmark.calibration import Camera
from depthmark.detectors import Detector, aligned_face
from depthmark.detectors.compiled import kernel
from depthmark.detectors.range_image import range_image, read_mm
from depthmark.tools.simulation.props import turn
from tests.scenes import shot, sitter

CAMERA = Camera(fx=600, fy=560, cx=300.5, cy=250)


@kernel
def _read(image, columns, rows, z_mm):
    read_mm(image, columns, rows, len(z_mm), z_mm)


@given(
    rotate=st.sampled_from([0, 90, 180, 270]),
    mirrored=st.booleans(),
    radial=st.booleans(),
    distortion=st.sampled_from([(), (0.3, -0.1, 0.01, 0)]),
    dtype=st.sampled_from(["u2", "f4", "f8", ">i4"]),
)
def test_kernels_read_what_the_upright_camera_sees(rotate, mirrored, radial, distortion, dtype):
    camera = Camera(20, 25, 7, 5, 0.5, distortion, rotate, mirrored=mirrored, radial=radial)
    depth = np.random.default_rng(0).integers(0, 9, (11, 16)).astype(dtype)
    upright, pinhole = camera.upright(depth)
    expected_mm = np.pad(np.nan_to_num(pinhole.points(upright)[..., 2]), 1)
    rows, columns = np.indices(expected_mm.shape, np.int32).reshape(2, -1) - 1
    z_mm = np.empty(len(rows), np.float32)
    _read(range_image(depth, camera), columns, rows, z_mm)
    np.testing.assert_allclose(z_mm, expected_mm.ravel(), rtol=1e-5)


@pytest.fixture(scope="module")
def plain():
    depth = shot(sitter(1, (150, -60, 600), (25, 5, -5)), camera=CAMERA).depth
    return depth, Detector().detect(depth, CAMERA)[0]


def xyz_of(face):
    return np.array([point.xyz for point in face.landmarks.values()])


def assert_same_crop(first, second):
    ours, theirs = (aligned_face(*each).depth.astype(float) for each in (first, second))
    assert np.isfinite(ours + theirs).sum() > 5000
    assert np.nanmean(np.abs(ours - theirs)) < 0.02


def test_a_mirrored_frame_gives_true_points_and_its_own_pixels(plain):
    depth, expected = plain
    camera = replace(CAMERA, cx=639 - CAMERA.cx, mirrored=True)
    (face,) = Detector().detect(depth[:, ::-1], camera)
    np.testing.assert_allclose(xyz_of(face), xyz_of(expected), atol=0.01)
    u, v = expected.landmarks["endocanthion_left"].uv
    np.testing.assert_allclose(face.landmarks["endocanthion_left"].uv, (639 - u, v), atol=0.01)
    assert_same_crop((depth[:, ::-1], camera, face), (depth, CAMERA, expected))


def test_depth_along_the_ray_gives_the_same_points(plain):
    depth, expected = plain
    ranges_mm, camera = np.linalg.norm(CAMERA.points(depth), axis=2), replace(CAMERA, radial=True)
    (face,) = Detector().detect(ranges_mm, camera)
    np.testing.assert_allclose(xyz_of(face), xyz_of(expected), atol=0.1)  # rounding can tip a hit
    assert_same_crop((ranges_mm, camera, face), (depth, CAMERA, expected))


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_camera_on_its_side_in_a_room_reports_in_the_room(plain, mirrored):
    depth, expected = plain
    lying = Camera(CAMERA.fy, CAMERA.fx, CAMERA.cy, 639 - CAMERA.cx, rotate=90)
    stored, to_room = np.rot90(depth), np.eye(4)
    to_room[:3, :3], to_room[:3, 3] = turn(30, -20, 10), (1000, -2000, 300)
    from_upright = to_room[:3, :3] @ lying.from_upright
    if mirrored:
        stored, lying = (
            stored[:, ::-1],
            replace(lying, cx=479 - lying.cx, rotate=270, mirrored=True),
        )
    camera = replace(lying, to_world=to_room)
    (face,) = Detector().detect(stored, camera)
    in_room = xyz_of(expected) @ from_upright.T + to_room[:3, 3]
    np.testing.assert_allclose(xyz_of(face), in_room, atol=0.01)
    np.testing.assert_allclose(face.pose.rotation, from_upright @ expected.pose.rotation, atol=1e-3)
    assert face.turn == pytest.approx(expected.turn, abs=0.05)
    column, row = np.round(face.landmarks["pronasale"].uv).astype(int)
    assert stored[row, column] == pytest.approx(600, abs=2)
    assert_same_crop((stored, camera, face), (depth, CAMERA, expected))


def test_turn_is_measured_from_the_line_to_the_camera():
    yaw = np.degrees(np.arctan2(220, 600))
    aside = [shot(sitter(1, (220, 0, 600), (angle, 0, 0))).depth for angle in (yaw, yaw - 40)]
    turns = [Detector().detect(depth, Camera(600, 600))[0].turn for depth in aside]
    assert turns == pytest.approx([0, 40], abs=3.5)
