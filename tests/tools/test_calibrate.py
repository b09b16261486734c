import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from depthmark.calibration import Camera, InputError, camera_json, load_camera
from depthmark.tools.cli import app
from tests.stream.formats import samples
from tests.stream.formats.samples import save


def calibrate(*arguments):
    return CliRunner().invoke(app, ["calibrate", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def wall(tmp_path):
    """Frames of a wall that the camera puts at 1,020 mm, with 2 mm of noise."""
    for index, depth in enumerate(np.random.default_rng(0).normal(1020, 2, (6, 60, 80))):
        save(tmp_path / f"wall/{index}.png", samples.image(depth.round().astype(np.uint16)))
    return save(tmp_path / "wall/camera.json", '{"fx": 100, "fy": 100}').parent


def test_a_wall_at_a_known_distance_gives_a_corrected_camera_file(wall, tmp_path):
    out = tmp_path / "camera.json"
    report = calibrate(wall, "--out", out, "--distance", 1000, "--rotate", 90).stdout
    camera = load_camera(out)
    assert camera.depth_unit_mm == pytest.approx(1000 / 1020, rel=1e-4)
    assert (camera.cx, camera.width, camera.height, camera.rotate) == (39.5, 80, 60, 90)
    assert json.loads(out.read_text())["wall"]["noise_mm"] == pytest.approx(2, rel=0.03)
    assert "100.0%" in report and "corrected by -1.96%" in report


def test_what_a_camera_file_says_is_honoured_and_kept(tmp_path):
    to_world = [[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 900], [0, 0, 0, 1]]
    camera = Camera(50, 50, sensor="time-of-flight", mirrored=True, radial=True, to_world=to_world)
    along_rays = 1000 / camera.points(np.ones((60, 80)))[..., 2]
    save(tmp_path / "a.npy", samples.npy(along_rays))
    save(tmp_path / "camera.json", camera_json(camera))
    calibrate(tmp_path / "a.npy", "--out", tmp_path / "out.json", "--distance", 1000)
    assert load_camera(tmp_path / "out.json") == replace(
        camera, cx=39.5, cy=29.5, width=80, height=60
    )


def test_the_old_camera_file_is_kept_unless_forced(wall):
    with pytest.raises(InputError, match="--force"):
        calibrate(wall, "--out", wall / "camera.json")
    calibrate(wall, "--out", wall / "camera.json", "--force", "--frames", 1)
    assert load_camera(wall / "camera.json").width == 80


def test_a_person_is_no_wall_and_nothing_is_written(tmp_path):
    with pytest.raises(InputError, match="not a flat wall"):
        calibrate("demo", "--out", tmp_path / "camera.json", "--frames", 2)
    assert not list(tmp_path.iterdir())
