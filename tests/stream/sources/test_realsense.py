"""Cameras and their recordings, through the real SDK and its software device."""

import builtins
import time
from contextlib import closing
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

from depthmark.calibration import Camera, InputError
from depthmark.stream import source_frames
from depthmark.stream.formats import ReadOptions, read_frames
from depthmark.stream.sources import realsense, realsense_camera
from depthmark.stream.sources.choice import choose_source
from depthmark.stream.sources.realsense import list_devices
from depthmark.stream.sources.realsense_camera import RealSense, _DepthStream
from depthmark.stream.sources.source import Lost, Opened
from depthmark.tools import software_camera
from depthmark.tools.cli import app
from depthmark.tools.software_camera import COLOR_OFFSET_MM, COLOR_ZOOM, Rig

rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)

CAMERA = Camera(100, 101, 31, 23, depth_unit_mm=0.1, sensor="stereo")
CLIP = np.random.default_rng(0).integers(1, 65535, (200, 48, 64), np.uint16)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    rig = Rig(tmp_path)
    rig.add("111", CLIP, CAMERA)
    rig.add("222", CLIP[::-1], CAMERA)
    monkeypatch.setattr(realsense, "new_context", rig.context)
    return rig


def first_frame(source):
    with closing(source.events()) as events:
        opened, frame = islice(events, 2)
        return opened.device, replace(frame, depth=frame.depth.copy())


def test_frames_can_be_kept_and_carry_the_devices_intrinsics_and_unit(rig):
    """The SDK stalls once 32 of its own frames are held."""
    with closing(source_frames(RealSense(fps=90))) as stream:
        frames = list(islice(stream, 40))
    for frame in frames:
        np.testing.assert_array_equal(frame.depth, CLIP[frame.index])
        assert (frame.camera, frame.source) == (CAMERA, "realsense:111")
        assert 0 < frame.captured_ns - frame.device_ns < 10e9


def test_the_serial_resolution_and_rate_are_chosen(rig):
    device, frame = first_frame(choose_source("realsense:222", resolution=(32, 24), fps=90))
    np.testing.assert_array_equal(frame.depth, CLIP[::-1][frame.index, ::2, ::2])
    assert frame.camera == Camera(50, 50.5, 15.5, 11.5, 0.1, sensor="stereo")
    assert (device["serial"], device["fps"]) == ("222", 90)
    assert device["depth_to_colour"]["translation"] == pytest.approx([COLOR_OFFSET_MM, 0, 0])
    assert [(lens["width"], lens["fx"]) for lens in device["colour"]] == [(64, 100 * COLOR_ZOOM)]


def test_what_is_not_chosen_stays_the_cameras_default(rig):
    assert first_frame(choose_source("realsense", fps=60))[1].depth.shape == (48, 64)
    assert first_frame(choose_source("realsense", resolution=(32, 24)))[0]["fps"] == 30


def test_a_preset_reaches_the_sensor(rig):
    with closing(_DepthStream(RealSense(preset="high-density"))) as device:
        chosen = device._sensor.get_option(rs.option.visual_preset)
    assert chosen == int(rs.rs400_visual_preset.high_density)


def test_a_camera_file_and_a_mounting_replace_the_devices_but_for_its_sensor(rig):
    told = Camera(90, 90, depth_unit_mm=0.102)
    assert first_frame(choose_source("realsense", ReadOptions(told, 270)))[1].camera == replace(
        told, rotate=270, sensor="stereo"
    )


def test_lens_distortion_means_what_it_means_to_the_sdk(rig):
    rig.add("111", CLIP, replace(CAMERA, distortion=(0.1, -0.05, 0.004, -0.003, 0.02)))
    point = [150.0, -110.0, 500.0]
    with closing(_DepthStream(RealSense())) as device:
        frame = next(device.frames())
        lens = device._profile.as_video_stream_profile().get_intrinsics()
        uv = frame.camera.project(np.array(point), frame.depth.shape)
    assert uv == pytest.approx(rs.rs2_project_point_to_pixel(lens, point), abs=1e-3)


def test_a_depth_unit_of_zero_is_refused(rig):
    with (
        closing(_DepthStream(RealSense())) as device,
        pytest.raises(InputError, match="depth unit as 0 mm"),
    ):
        frame = device._newest.wait_for_frame()
        realsense.camera_of(SimpleNamespace(profile=frame.profile, get_units=lambda: 0.0))


def test_devices_are_listed_with_their_modes(rig):
    first, second = list_devices()
    assert (first.serial, second.serial, first.name) == ("111", "222", "Software camera")
    assert realsense.format_modes(first.modes) == "32x24 at 30/60/90 Hz, 64x48 at 30/60/90 Hz"


def test_a_wrong_choice_says_what_there_is(rig):
    with pytest.raises(InputError, match="serial number 333; plugged in: 111, 222"):
        first_frame(RealSense("333"))
    with pytest.raises(InputError, match="no such mode; it has 32x24 at 30/60/90 Hz"):
        first_frame(RealSense(fps=45))
    rig.unplug("111")
    rig.unplug("222")
    with pytest.raises(InputError, match=r"no RealSense camera was found.*depthmark run demo"):
        first_frame(RealSense())


def test_usb_2_and_the_lack_of_advanced_mode_are_named(rig, caplog):
    rig.add("111", CLIP, CAMERA, usb_type_descriptor="2.1", advanced_mode="NO")
    assert CliRunner().invoke(app, ["devices"]).stdout.count("on USB 2") == 1
    with pytest.raises(InputError, match="presets need advanced mode"):
        first_frame(RealSense(preset="hand"))
    assert "Camera 111 is on USB 2" in caplog.text


def test_a_camera_that_cannot_be_opened_is_not_called_absent(rig, monkeypatch, caplog):
    profiles_of = realsense.depth_profiles

    def busy_111(device):
        if realsense.device_info(device, "serial_number") == "111":
            raise RuntimeError("Device or resource busy")
        return profiles_of(device)

    monkeypatch.setattr(realsense, "depth_profiles", busy_111)
    with pytest.raises(InputError, match=r"cannot be opened: .*another program.*It may be 111"):
        first_frame(RealSense("111"))
    assert first_frame(RealSense())[0]["serial"] == "222"
    assert "cannot be opened" in caplog.text


@pytest.mark.parametrize("mended", [True, False])
def test_a_camera_that_sends_nothing_is_reset_and_then_its_user_is_told(rig, monkeypatch, mended):
    resets = []

    def reset(device):
        resets.append(realsense.device_info(device, "serial_number"))
        if mended:
            stuck.undo()

    monkeypatch.setattr(rs.device, "hardware_reset", reset)
    monkeypatch.setattr(realsense_camera, "RESET_S", 0)
    with pytest.MonkeyPatch.context() as stuck, closing(RealSense("222").events()) as events:
        stuck.setattr(software_camera._Device, "_send", lambda *_: None)
        stuck.setattr(realsense_camera, "FIRST_FRAME_S", 0.05)
        assert [type(event) for event in islice(events, 3)] == [Opened, Lost, Opened]
        assert resets == ["222"]
        if mended:
            assert next(events).source == "realsense:222"
        else:
            with pytest.raises(InputError, match="even after a reset; unplug it"):
                next(events)


@pytest.mark.parametrize(
    ("failure", "advice"),
    [
        (ImportError("libusb-1.0.so.0: cannot open shared object file"), "install libusb-1.0-0"),
        (ModuleNotFoundError("No module named 'pyrealsense2'"), "pip install pyrealsense2"),
    ],
)
def test_a_missing_library_says_what_to_install(monkeypatch, failure, advice):
    real_import = builtins.__import__

    def without_sdk(name, *arguments, **options):
        if name == "pyrealsense2":
            raise failure
        return real_import(name, *arguments, **options)

    realsense.sdk.cache_clear()
    monkeypatch.setattr(builtins, "__import__", without_sdk)
    with pytest.raises(InputError, match=advice):
        list_devices()


@pytest.fixture
def sdk_recording(rig):
    """A .db3 of at least 40 frames, which the SDK has recorded."""
    path = rig.folder / "take.db3"
    config, pipeline = rs.config(), rs.pipeline(rig.context())
    config.enable_device("111")
    config.enable_stream(rs.stream.depth, 64, 48, rs.format.z16, 90)
    config.enable_record_to_file(str(path))
    pipeline.start(config)
    for _ in range(40):
        pipeline.wait_for_frames()
    pipeline.stop()
    return path


def test_an_sdk_recording_replays_every_frame_however_slowly_it_is_read(sdk_recording):
    quickly = list(read_frames(sdk_recording))
    slowly = [frame for frame in read_frames(sdk_recording) if not time.sleep(0.015)]  # < 90 Hz
    assert len(quickly) >= 40
    start = [np.array_equal(depth, quickly[0].depth) for depth in CLIP].index(True)
    for frames in quickly, slowly:
        expected = CLIP[start : start + len(quickly)]
        np.testing.assert_array_equal([frame.depth for frame in frames], expected)
        assert [frame.index for frame in frames] == list(range(len(quickly)))
        assert frames[0].camera == CAMERA
    assert [frame.captured_ns for frame in quickly] == [frame.captured_ns for frame in slowly]


def test_an_sdk_recording_is_told_by_its_content_and_is_not_doubted(sdk_recording, caplog):
    frames = list(read_frames(sdk_recording.rename(sdk_recording.with_name("Take #1.DB3"))))
    assert (frames[0].camera.depth_unit_mm, caplog.text) == (0.1, "")
