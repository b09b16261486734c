import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from depthmark.calibration import Camera, InputError
from depthmark.detectors import Detector, Tracker
from depthmark.stream import Frame, find_faces
from tests.scenes import shot, sitter
from tests.stream.formats import samples
from tests.stream.formats.samples import read_one, save

CAMERA, SHAPE = Camera(400, 400), (240, 320)


@cache
def detector():
    return Detector()


@cache
def depth_mm(face=True):
    sitters = [sitter(3, (20, 0, 650))] if face else []
    return shot(*sitters, camera=CAMERA, shape=SHAPE).depth


def faces_in(tmp_path, depth, camera=CAMERA, finder=None):
    frame = read_one(save(tmp_path / "a.npy", samples.npy(depth)), camera)
    return find_faces(frame, finder or detector())


def offered(error):
    """The numbers in a message's advice."""
    return [float(n) for n in re.findall(r"(?:be|or|about) ([\d.]+)", str(error.value))]


@pytest.mark.parametrize("unit_mm", [0.001, 0.1, 0.125, 0.2, 0.25, 1000 / 256, 10, 1000])
def test_a_wrong_depth_unit_is_named_with_the_units_that_fit(tmp_path, unit_mm):
    with pytest.raises(InputError, match=r"a\.npy: the depth unit is wrong") as error:
        faces_in(tmp_path, depth_mm() / unit_mm)
    assert offered(error)[0] == unit_mm
    assert "focal" not in str(error.value)
    for advised_mm in offered(error):
        assert faces_in(tmp_path, depth_mm() / unit_mm, replace(CAMERA, depth_unit_mm=advised_mm))


def test_a_unit_that_no_camera_uses_is_measured(tmp_path):
    with pytest.raises(InputError, match="no usual unit") as error:
        faces_in(tmp_path, depth_mm() / 40)
    assert offered(error) == pytest.approx([40], rel=0.1)


def test_a_tracker_names_it_too(tmp_path):
    with pytest.raises(InputError, match=r"should probably be 0\.1\b"):
        faces_in(tmp_path, (depth_mm() * 10).astype(np.uint16), finder=Tracker(detector()))


def test_swapped_bytes_are_named(tmp_path):
    with pytest.raises(InputError, match="bytes are swapped"):
        faces_in(tmp_path, depth_mm().astype(np.uint16).byteswap())


def test_an_impossible_unit_is_named_even_with_no_face(tmp_path):
    with pytest.raises(InputError, match=r"depth unit must be wrong.* be 1000$"):
        faces_in(tmp_path, depth_mm(face=False) / 1000)


@pytest.mark.parametrize("offset_mm", [0, 700])
def test_a_scan_in_centimetres_is_named(tmp_path, offset_mm):
    points = CAMERA.points(np.where(depth_mm() < 1000, depth_mm(), 0)) - (0, 0, offset_mm)
    frame = read_one(save(tmp_path / "a.bnt", samples.bnt(points / 10)))
    with pytest.raises(InputError, match=r"multiply its coordinates by 10$"):
        find_faces(frame, detector())


@pytest.mark.parametrize(("steps", "dtype"), [(1, np.float32), (32, np.uint16), (256, np.uint16)])
def test_a_disparity_map_is_named(tmp_path, steps, dtype):
    disparity = steps * 400 * 50 / np.where(depth_mm(), depth_mm(), np.inf)
    with pytest.raises(InputError, match="disparity"):
        faces_in(tmp_path, disparity.astype(dtype))


def test_an_8_bit_picture_in_16_bits_is_named(tmp_path):
    with pytest.raises(InputError, match="8-bit"):
        faces_in(tmp_path, (depth_mm() / 8).astype(np.uint16) * 257)


@pytest.mark.parametrize("fx", [110, 200, 250, 640, 800, 1500])
def test_a_wrong_focal_length_is_named_with_about_the_right_one(tmp_path, fx):
    with pytest.raises(InputError, match=r"a\.npy: the focal length is wrong") as error:
        faces_in(tmp_path, depth_mm(), Camera(fx, fx))
    assert offered(error)[0] == pytest.approx(CAMERA.fx, rel=0.1)


@pytest.mark.parametrize("scale", [0, 0.2, 1, 6])
def test_an_empty_scene_is_no_mistake(tmp_path, scale):
    assert faces_in(tmp_path, depth_mm(face=False) * scale) == []


def test_a_picture_on_its_side_gives_its_face_and_a_sequence_gets_advice(tmp_path, caplog):
    (face,) = faces_in(tmp_path, np.rot90(depth_mm()))
    assert abs(face.pose.roll + 90) < 5
    frame = Frame(np.rot90(depth_mm()), CAMERA, str(tmp_path / "a.png"), scale_from="camera file")
    assert find_faces(frame, Tracker()) == []
    assert '"rotate": 90' in caplog.text


def test_a_mistake_is_found_after_any_number_of_empty_frames(tmp_path):
    empty = Frame(depth_mm(face=False)[:60, :80], CAMERA, "a.png", scale_from="camera file")
    assert not any(find_faces(empty, detector()) for _ in range(70))
    with pytest.raises(InputError, match="depth unit"):
        find_faces(replace(empty, depth=depth_mm() * 8), detector())


def test_a_devices_frames_are_never_doubted():
    assert find_faces(Frame(depth_mm() * 8, CAMERA, "camera"), detector()) == []
