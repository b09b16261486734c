import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from depthmark.calibration import Camera, InputError, camera_json, load_camera
from tests.stream.formats.samples import (
    CAMERA,
    CAMERA_JSON,
    CAMERA_MATRIX,
    CAMERA_YAML,
    OPENCV_YAML,
    camera_files,
    npy,
    save,
)

SIZED = replace(CAMERA, width=32, height=24)
LENS = replace(SIZED, distortion=(0.1, -0.05, 1e-5, 0, 0))
OPEN3D = json.loads(camera_files()["open3d.json"])
ECHOED = """header: {seq: 3, frame_id: depth}
height: 24
width: 32
distortion_model: "plumb_bob"
D: [0.1, -0.05, 1.0e-05, 0.0, 0.0]
K: [500.0, 0.0, 14.25, 0.0, 510.0, 12.5, 0.0, 0.0, 1.0]
binning_x: 0
---
"""


def with_keys(**keys):
    return json.dumps(json.loads(CAMERA_JSON) | keys)


@pytest.mark.parametrize(
    ("name", "text", "camera"),
    [
        ("c.json", CAMERA_JSON, CAMERA),
        ("c.json", '{"fx": 500, "fy": 510}', Camera(500, 510)),
        ("c.JSON", CAMERA_JSON.encode("utf-8-sig"), CAMERA),
        ("c.json", CAMERA_JSON.encode("utf-16"), CAMERA),
        (
            "c.json",
            with_keys(fx="5e2", serial="x", model="OmniVision", dist=800, rotation=[1, 0, 0]),
            CAMERA,
        ),
        ("c.json", CAMERA_JSON.replace("cx", "ppx").replace("cy", "ppy"), CAMERA),
        ("c.txt", CAMERA_JSON, CAMERA),
        ("c.json", json.dumps(OPEN3D), SIZED),
        ("c.json", json.dumps(OPEN3D | {"depth_scale": 4000}), replace(SIZED, depth_unit_mm=0.25)),
        ("c.yaml", CAMERA_YAML, LENS),
        ("c.yml", ECHOED, LENS),
        ("c.yaml", CAMERA_YAML + "rotate: 90\n", replace(LENS, rotate=90)),
        ("c.yml", ECHOED.replace("x: 0", "x: 2"), replace(LENS, fx=250, cx=7.125, width=16)),
        ("c.yml", OPENCV_YAML, replace(CAMERA, distortion=LENS.distortion)),
        ("c.json", camera_files()["parameters.json"], SIZED),
        ("c.npy", camera_files()["matrix.npy"], CAMERA),
        ("c.json", with_keys(model="distortion.brown_conrady", coeffs=[0] * 5), CAMERA),
        ("c.txt", CAMERA_MATRIX, CAMERA),
        ("c.csv", "\ufeff# K\r\n500,0,14.25\r\n\r\n0,\t510,12.5\r\n0,0,1", CAMERA),
        ("c.json", "[[500, 0, 14.25], [0, 510, 12.5], [0, 0, 1]]", CAMERA),
        ("depth.cal", CAMERA_MATRIX + "\n0 0 0 0\n\n640 480\n", CAMERA),
    ],
)
def test_every_kind_of_camera_file_is_read(tmp_path, name, text, camera):
    assert load_camera(save(tmp_path / name, text)) == camera


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("c.json", '{"fx": 500}', "no fy"),
        ("c.json", CAMERA_JSON[:30], "line 1"),
        ("c.json", with_keys(version=2), "version 2"),
        ("c.json", with_keys(fx="1,234"), "fx must be a number, not '1,234'"),
        ("c.json", '{"fx": 5, "fy": 5, "depth_unit": 0.1}', "did you mean 'depth_unit_mm'"),
        ("c.json", '{"fx": 5, "fy": 5, "depth_scale": 0.001}', "state depth_unit_mm"),
        ("c.json", '{"fx": 5, "fy": 5, "fx": 6}', "given twice"),
        ("c.json", "[" * 50_000, "not valid JSON"),
        ("c.json", " " * 100_000, "over 64,000 bytes"),
        ("c.json", with_keys(mirror=True), "did you mean 'mirrored'"),
        ("c.json", with_keys(mirrored="no"), "true or false"),
        ("c.yaml", CAMERA_YAML.replace("plumb_bob", "fov"), "'fov' is not OpenCV's"),
        ("c.yaml", CAMERA_YAML.replace("plumb_bob", "equidistant"), "fisheye.*equidistant"),
        ("c.yml", OPENCV_YAML + "fisheye_model: 1", "fisheye"),
        ("c.json", with_keys(model="distortion.kannala_brandt4", coeffs=[0] * 5), "kannala"),
        ("c.json", with_keys(model=3), "fisheye"),
        ("c.json", with_keys(distortion_model="F-Theta"), "fisheye"),
        ("c.json", with_keys(camera_model="OPENCV_FISHEYE"), "fisheye"),
        ("c.npy", npy(np.eye(4)), "9 numbers"),
        ("c.txt", CAMERA_MATRIX.replace(".", ","), "9 numbers"),
        ("c.txt", "1 2 3 4 5 6 7 8 9", "looks like"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_camera_file_is_named_with_the_cause(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        load_camera(save(tmp_path / name, text))


def test_unknown_keys_get_one_warning_but_not_in_another_programs_file(tmp_path, caplog):
    load_camera(save(tmp_path / "c.yaml", CAMERA_YAML))
    assert load_camera(save(tmp_path / "c.json", with_keys(serial="x", sensor_id=7))) == CAMERA
    (warning,) = caplog.messages
    assert "c.json" in warning and "'sensor_id', 'serial'" in warning


def test_what_is_written_is_read_back(tmp_path, caplog):
    to_world = [[0.866, -0.5, 0, 10], [0.5, 0.866, 0, 20], [0, 0, 1, 30], [0, 0, 0, 1]]
    camera = replace(LENS, rotate=270, depth_unit_mm=0.125, sensor="stereo", to_world=to_world)
    camera = replace(camera, mirrored=True, radial=True)
    assert load_camera(save(tmp_path / "c.json", camera_json(camera, wall={"frames": 3}))) == camera
    assert not caplog.messages


def test_a_stored_file_of_version_1_still_opens():
    camera = load_camera(Path(__file__).parents[1] / "stored" / "camera-v1.json")
    assert camera == Camera(
        424.5, 424.25, 421.75, 238.5, 0.998, (0.1, -0.05, 0, 0, 0), 90, 848, 480
    )


@pytest.mark.parametrize(
    "more",
    ['"camera_type": "ds"', '"camera_model": "eucm"', '"lens": "fisheye"', '"is_fisheye": true'],
)
def test_a_wide_lens_is_refused_under_its_rarer_names(tmp_path, more):
    (tmp_path / "a.json").write_text(f'{{"fx": 300, "fy": 300, {more}}}')
    with pytest.raises(InputError, match="a fisheye lens"):
        load_camera(tmp_path / "a.json")
