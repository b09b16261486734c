from dataclasses import replace

import numpy as np
import pytest
import trimesh

from depthmark.calibration import Camera, InputError
from depthmark.stream import Frame
from depthmark.stream.formats.writers import write_frame
from tests.stream.formats import samples
from tests.stream.formats.samples import CAMERA, DEPTH, POINTS, read_one, save

FRAME = Frame(DEPTH, CAMERA, "test")
FINE = Frame(
    np.where(DEPTH, DEPTH / 1000 + 0.00033, np.nan), replace(CAMERA, depth_unit_mm=1000), ""
)


@pytest.mark.parametrize("frame", [FRAME, FINE])
@pytest.mark.parametrize(("name", "mm"), [("a.abs", 1e-3), ("a.abs.gz", 1e-3), ("a.png", 0.051)])
def test_a_round_trip_keeps_the_geometry(tmp_path, frame, name, mm):
    write_frame(frame, tmp_path / name)
    np.testing.assert_allclose(read_one(tmp_path / name).points(), frame.points(), atol=mm)


def test_abs_has_frgcs_layout_and_axes(tmp_path):
    write_frame(FRAME, tmp_path / "a.abs")
    ours, theirs = (tmp_path / "a.abs").read_text().splitlines(), samples.abs_text().splitlines()
    assert ours[:4] == theirs[:4]
    np.testing.assert_allclose(np.loadtxt(ours[4:]), np.loadtxt(theirs[4:]), atol=1e-4)


def test_a_reprojected_grid_is_written_as_its_own_points(tmp_path):
    moved = POINTS - (40, 0, 900)
    write_frame(read_one(save(tmp_path / "a.bnt", samples.bnt(moved))), tmp_path / "a.abs")
    ours = np.loadtxt(tmp_path / "a.abs", skiprows=3)
    np.testing.assert_allclose(
        ours, np.loadtxt(samples.abs_text(moved).splitlines()[3:]), atol=1e-3
    )


def test_ply_is_in_the_cameras_frame_in_millimetres(tmp_path):
    write_frame(FRAME, tmp_path / "a.ply")
    np.testing.assert_allclose(trimesh.load(tmp_path / "a.ply").vertices, POINTS[DEPTH > 0], 1e-6)


def test_every_format_holds_the_true_points_of_a_mirrored_radial_mounted_camera(tmp_path):
    to_world = [[0, 0, 1, 100], [-1, 0, 0, 0], [0, -1, 0, 1500], [0, 0, 0, 1]]
    camera = replace(CAMERA, sensor="time-of-flight", mirrored=True, radial=True, to_world=to_world)
    for name in ("a.png", "a.ply", "a.abs"):
        write_frame(Frame(DEPTH, camera, ""), tmp_path / name)
    points = camera.points(DEPTH)
    assert read_one(tmp_path / "a.png").camera == camera
    cloud = trimesh.load(tmp_path / "a.ply").vertices
    np.testing.assert_allclose(cloud, camera.in_world(points[DEPTH > 0]), atol=1e-3)
    scan = read_one(tmp_path / "a.abs", Camera(1, 1, to_world=to_world))
    assert scan.placement is None
    np.testing.assert_allclose(scan.points(), camera.in_world(points[:, ::-1]), atol=1e-3)


def test_images_of_different_cameras_share_a_folder(tmp_path):
    other = replace(CAMERA, fx=400, rotate=90)
    for name, camera in [("a", CAMERA), ("b", other), ("c", CAMERA), ("d", other), ("d", CAMERA)]:
        write_frame(replace(FRAME, camera=camera), tmp_path / f"{name}.png", force=True)
    cameras = [read_one(tmp_path / f"{name}.png").camera for name in "abcd"]
    assert cameras == [CAMERA, other, CAMERA, CAMERA]
    assert not (tmp_path / "c.camera.json").exists()


@pytest.mark.parametrize("name", ["a.abs", "a.png", "a.ply"])
def test_nothing_is_overwritten_unasked(tmp_path, name):
    with pytest.raises(InputError, match="--force"):
        write_frame(FRAME, save(tmp_path / name, "mine"))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
