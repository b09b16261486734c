import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthmark.calibration import Camera, InputError, fit_pinhole
from depthmark.calibration.pinhole import fit_viewpoint

SHAPE = (120, 160)
BARREL = (-0.25, 0.08, 0.002, -0.001, 0.0)
AZURE_KINECT = (0.55, 0.02, 0.0001, -0.0001, 0.0004, 0.89, 0.13, 0.004)
TO_WORLD = np.array([[0, 0, 1, 100], [-1, 0, 0, 20], [0, -1, 0, 1500], [0, 0, 0, 1]])


def test_the_principal_point_defaults_to_the_centre():
    assert Camera(600, 600).project(np.array([0, 0, 500.0]), (480, 640)).tolist() == [319.5, 239.5]


def test_distortion_follows_opencvs_model():
    camera = Camera(100, 100, 0, 0, distortion=(0.1, 0, 0, 0))
    assert camera.project(np.array([500, 0, 1000.0]), SHAPE) == pytest.approx([51.25, 0])


@pytest.mark.parametrize("distortion", [(), BARREL, AZURE_KINECT])
@given(u=st.floats(0, 159), v=st.floats(0, 119), z_mm=st.floats(100, 5000))
def test_project_undoes_unproject(distortion, u, v, z_mm):
    camera = Camera(130, 140, 82, 57, distortion=distortion)
    xyz = camera.unproject(np.array([u, v]), z_mm, SHAPE)
    assert xyz[2] == z_mm
    assert camera.project(xyz, SHAPE) == pytest.approx([u, v], abs=1e-3)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
@pytest.mark.parametrize(("distortion", "tolerance_px"), [((), 1e-9), (BARREL, 0.501)])
def test_an_upright_frame_holds_the_same_points(mirrored, rotate, distortion, tolerance_px):
    camera = Camera(130, 140, 82, 57, 1, distortion, rotate, 160, 120, mirrored=mirrored)
    numbered = np.arange(1, 120 * 160 + 1, dtype=np.uint16).reshape(SHAPE)
    depth, upright = camera.upright(numbered)
    assert (upright.rotate, upright.distortion, upright.mirrored) == (0, (), False)
    uv = camera.project(upright.points(depth) @ camera.from_upright.T, SHAPE)
    rows, columns = np.divmod(depth.astype(int) - 1, 160)
    assert np.abs(uv - np.dstack([columns, rows])).max() < tolerance_px


def test_a_mirrored_picture_gives_the_points_of_the_true_one():
    depth = np.random.default_rng(0).uniform(500, 900, SHAPE)
    true, mirrored = Camera(130, 140, 82, 57), Camera(130, 140, 159 - 82, 57, mirrored=True)
    np.testing.assert_allclose(mirrored.points(depth[:, ::-1])[:, ::-1], true.points(depth))
    assert mirrored.project(true.points(depth)[10, 20], SHAPE) == pytest.approx([159 - 20, 10])


def test_radial_depth_is_the_distance_to_the_point():
    camera = Camera(130, 140, 82, 57, depth_unit_mm=0.5, distortion=BARREL, radial=True)
    points = camera.points(np.full(SHAPE, 1400))
    np.testing.assert_allclose(np.linalg.norm(points, axis=2), 700)
    assert camera.project(points[10, 20], SHAPE) == pytest.approx([20, 10], abs=1e-3)


def test_to_world_is_by_rows_and_from_world_undoes_it():
    camera, point = Camera(1, 1, to_world=TO_WORLD), np.array([1.0, 2, 600])
    assert camera.in_world(point).tolist() == [700, 19, 1498]
    assert camera.from_world(camera.in_world(point)).tolist() == point.tolist()


def test_rotate_turns_the_picture_clockwise():
    depth, _ = Camera(1, 1, rotate=90).upright(np.array([[1, 2], [3, 4]]))
    assert depth.tolist() == [[3, 1], [4, 2]]


def test_pixels_that_the_lens_never_saw_have_no_depth():
    depth, _ = Camera(100, 100, distortion=(0.4, 0, 0, 0)).upright(np.ones(SHAPE, np.uint16))
    assert (depth[0, 0], depth[60, 80]) == (0, 1)


def test_equal_cameras_are_equal_however_they_are_spelt():
    spelt = Camera(np.float32(600), np.int64(600), distortion=np.zeros(5), rotate=-90)
    assert {spelt} == {Camera(600.0, 600.0, rotate=270)}


@pytest.mark.parametrize(
    "fault",
    [
        {"fx": 0},
        {"fy": -600},
        {"fx": float("nan")},
        {"cx": float("inf")},
        {"fx": "600"},
        {"fx": True},
        {"depth_unit_mm": 0},
        {"rotate": 45},
        {"distortion": (0.1, 0.2, 0.3)},
        {"width": 640},
        {"sensor": "sonar"},
        {"mirrored": 1},
        {"radial": "yes"},
        {"to_world": np.eye(3)},
        {"to_world": np.diag([2, 2, 2, 1])},
        {"to_world": np.diag([-1, 1, 1, 1])},
        {"to_world": TO_WORLD.T},
    ],
)
def test_a_bad_value_is_named(fault):
    with pytest.raises(InputError, match=next(iter(fault))):
        Camera(**{"fx": 600, "fy": 600} | fault)


def test_a_frame_of_another_size_is_refused():
    with pytest.raises(InputError, match=r"640x480.*160x120"):
        Camera(600, 600, width=640, height=480).centre(SHAPE)


def test_a_pinhole_is_recovered_from_its_points_despite_spikes():
    rng = np.random.default_rng(0)
    points = Camera(1900, 1910, 70.25, 66.5).points(rng.uniform(1200, 1300, SHAPE))
    points[rng.random(SHAPE) < 0.02, 2] += 80
    camera, residual_px = fit_pinhole(points)
    assert (camera.fx, camera.fy, camera.cx, camera.cy) == (1900, 1910, 70.25, 66.5)
    assert residual_px < 0.01


def test_points_with_another_origin_fit_no_pinhole():
    points = Camera(1900, 1900).points(np.random.default_rng(0).uniform(1200, 1300, SHAPE))
    assert fit_pinhole(points - (0, 0, 900)).residual_px > 1
    assert fit_pinhole(points - (0, 0, 1250)) is None


@pytest.mark.parametrize("handedness", [1, -1])
def test_a_viewpoint_is_recovered_in_any_axes_but_not_from_a_wall(handedness):
    camera, turn = Camera(130, 140, 82, 57), TO_WORLD[:3, :3] * (handedness, 1, 1)
    points = camera.points(np.random.default_rng(0).uniform(500, 900, SHAPE))
    axes, position = fit_viewpoint(points @ turn.T + (1000, -40, 7))
    np.testing.assert_allclose(axes, turn, atol=1e-6)
    np.testing.assert_allclose(position, (1000, -40, 7), atol=1e-3)
    assert fit_viewpoint(camera.points(np.full(SHAPE, 700)) @ turn.T) is None
