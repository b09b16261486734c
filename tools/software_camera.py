"""RealSense cameras without hardware: the SDK's software device, fed simulated faces.

    python -m depthmark.tools.software_camera run realsense --view

runs any command with one plugged in. Nothing else differs from `depthmark`: the frames pass through
the real SDK. In place of a command, FILE.py runs a program that takes its context from
`new_context`. To choose the cameras, put `--rig FOLDER` first. See `Rig`.
"""

import json
import os
import runpy
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from itertools import cycle, islice, product
from pathlib import Path
from typing import Any

import numpy as np

from depthmark.calibration import Camera, camera_json, load_camera
from depthmark.stream.clock import Pacer
from depthmark.stream.sources import realsense

SERIAL = "000000000001"
RATES = (30, 60, 90)
BASELINE_MM = 50.0
COLOR_OFFSET_MM = 15.0  # along x, as on a D435
COLOR_ZOOM = 1.25  # the colour camera's focal length, over the depth camera's

_RIG_VARIABLE = "DEPTHMARK_SOFTWARE_RIG"  # tells the acquisition process of the rig
_DEMO_FRAMES = 60
_UNUSED_S = 5.0  # a device that nobody has opened by then is let go
_bare_context = realsense.new_context


class Rig:
    """A folder of cameras. Each loops the frames (n, h, w) in `SERIAL.npy` to and fro, and is
    plugged in for as long as its camera file, `SERIAL.json`, is there. Colour is plain grey."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, serial: str, depth: np.ndarray, camera: Camera, **info: str) -> None:
        """`info` has more of the SDK's `camera_info`, such as `usb_type_descriptor`."""
        np.save(self.folder / f"{serial}.npy", depth)
        (self.folder / f"{serial}.info").write_text(json.dumps(info))
        (self.folder / f"{serial}.json").write_text(camera_json(camera))

    def add_demo(self) -> None:
        """Add camera `SERIAL`, of 848x480, which sees the demo's person."""
        from depthmark.stream.demo import demo_frames

        clip = list(islice(demo_frames(848, 480), _DEMO_FRAMES))
        self.add(SERIAL, np.stack([frame.depth for frame in clip]), clip[0].camera)

    def unplug(self, serial: str) -> None:
        (self.folder / f"{serial}.json").rename(self.folder / f"{serial}.unplugged")

    def plug_in(self, serial: str) -> None:
        (self.folder / f"{serial}.unplugged").rename(self.folder / f"{serial}.json")

    def command(self, *arguments: object) -> list[str]:
        """The command line that runs `depthmark` with these cameras."""
        module = "depthmark.tools.software_camera"
        return [sys.executable, "-m", module, "--rig", str(self.folder), *map(str, arguments)]

    def context(self) -> Any:
        """An SDK context that holds the cameras which are plugged in now."""
        context, added = _bare_context(), []
        # Unless a callback holds on to it, a software device is silently not added.
        context.set_devices_changed_callback(lambda event: added.append(event.get_new_devices()))
        for plug in self.folder.glob("*.json"):
            _Device(plug).add_to(context)
        return context


class _Device:
    """Offers its frames at full and half size, and feeds them from a thread while it streams."""

    def __init__(self, plug: Path) -> None:
        rs = realsense.sdk()
        self._plug, self._camera = plug, load_camera(plug)
        self._depth = np.load(plug.with_suffix(".npy"), mmap_mode="r")
        self._device = rs.software_device()
        self._device.register_info(rs.camera_info.name, "Software camera")
        self._device.register_info(rs.camera_info.serial_number, plug.stem)
        if (info := plug.with_suffix(".info")).exists():
            for name, value in json.loads(info.read_text()).items():
                self._device.register_info(getattr(rs.camera_info, name), value)
        self._sensor = self._device.add_sensor("Stereo Module")
        self._sensor.add_read_only_option(rs.option.depth_units, self._camera.depth_unit_mm / 1000)
        self._sensor.add_read_only_option(rs.option.stereo_baseline, BASELINE_MM)
        self._sensor.add_option(rs.option.visual_preset, rs.option_range(0, 6, 1, 0))
        self._color_sensor = self._device.add_sensor("RGB Camera")
        color = self._color_sensor.add_video_stream(
            self._stream(rs.stream.color, rs.format.rgb8, 1, RATES[0], COLOR_ZOOM)
        )
        to_color = rs.extrinsics()
        to_color.rotation = np.eye(3).ravel().tolist()
        to_color.translation = [COLOR_OFFSET_MM / 1000, 0, 0]
        for step, fps in product((1, 2), RATES):
            stream = self._stream(rs.stream.depth, rs.format.z16, step, fps)
            profile = self._sensor.add_video_stream(stream, (step, fps) == (1, RATES[0]))
            profile.register_extrinsics_to(color, to_color)

    def add_to(self, context: Any) -> None:
        self._device.add_to(context)
        threading.Thread(target=self._feed, daemon=True).start()

    def _stream(self, kind: Any, pixels: Any, step: int, fps: int, zoom: float = 1) -> Any:
        """A stream of every `step`th row and column."""
        rs, camera = realsense.sdk(), self._camera
        lens, stream = rs.intrinsics(), rs.video_stream()
        lens.height, lens.width = self._depth[0, ::step, ::step].shape
        lens.fx, lens.fy = zoom * camera.fx / step, zoom * camera.fy / step
        lens.ppx, lens.ppy = (each / step for each in camera.centre(self._depth.shape[1:]))
        lens.model, lens.coeffs = rs.distortion.brown_conrady, camera.distortion or [0] * 5
        stream.type, stream.fmt, stream.uid, stream.fps = kind, pixels, int(kind), fps
        stream.height, stream.width, stream.intrinsics = lens.height, lens.width, lens
        return stream

    def _feed(self) -> None:
        deadline = time.monotonic() + _UNUSED_S
        while not (streams := self._sensor.get_active_streams()):
            if time.monotonic() > deadline:
                return
            time.sleep(0.02)
        profile = streams[0].as_video_stream_profile()
        step, fps = round(self._depth.shape[2] / profile.width()), profile.fps()
        order = [*range(len(self._depth)), *range(len(self._depth) - 2, 0, -1)]
        grey = np.full((*self._depth.shape[1:], 3), 128, np.uint8)
        pacer = Pacer(slack_s=0.5 / fps)
        for number, shown in enumerate(cycle(order)):
            time.sleep(pacer.delay_s(number / fps))  # first, to leave the GIL to the last frame
            if not (self._plug.exists() and self._sensor.get_active_streams()):
                return
            self._send(self._sensor, self._depth[shown, ::step, ::step], number)
            self._send(self._color_sensor, grey, number)

    def _send(self, sensor: Any, pixels: np.ndarray, number: int) -> None:
        rs = realsense.sdk()
        for profile in sensor.get_active_streams():
            frame, pixels = rs.software_video_frame(), np.ascontiguousarray(pixels)
            frame.pixels = pixels
            frame.stride, frame.bpp = pixels.strides[:2]
            frame.profile, frame.frame_number = profile.as_video_stream_profile(), number
            frame.depth_units = self._camera.depth_unit_mm / 1000
            frame.timestamp, frame.domain = time.time() * 1000, rs.timestamp_domain.system_time
            sensor.on_video_frame(frame)


def main() -> None:
    from depthmark.tools import cli

    with ExitStack() as stack:
        if sys.argv[1:2] == ["--rig"]:
            rig = Rig(Path(sys.argv[2]))
            del sys.argv[1:3]
        else:
            rig = Rig(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            rig.add_demo()
        os.environ[_RIG_VARIABLE] = str(rig.folder)
        realsense.new_context = rig.context
        if sys.argv[1:] and sys.argv[1].endswith(".py"):
            del sys.argv[0]
            runpy.run_path(sys.argv[0], run_name="__main__")
        else:
            cli.main()


if __name__ == "__main__":
    main()
elif __name__ == "__mp_main__":  # `spawn` has imported this again, in the acquisition process
    realsense.new_context = Rig(Path(os.environ[_RIG_VARIABLE])).context
