"""RealSense cameras. pyrealsense2 is optional, so it is imported only when it is used."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.stream.frame import Frame

FIRST_FRAME_S = 5.0  # how long a camera may take to start streaming
_SEARCH_PERIOD_S = 0.2
_NO_CAMERA = (
    "no RealSense camera was found. Plug one into a USB 3 port (on Linux it also needs "
    "librealsense's udev rules), or try `depthmark run demo`"
)


class Mode(NamedTuple):
    width: int
    height: int
    fps: int


class Device(NamedTuple):
    """A camera that is plugged in. `firmware` and `usb` are None where it does not say."""

    name: str
    serial: str
    firmware: str | None
    usb: str | None
    modes: list[Mode]


@cache
def sdk() -> Any:
    """The pyrealsense2 module."""
    try:
        import pyrealsense2
    except ImportError as error:
        if "libusb" in str(error):
            raise InputError(
                "RealSense needs libusb, which is missing. Install it "
                "(on Debian and Ubuntu: sudo apt install libusb-1.0-0)"
            ) from error
        raise InputError(
            f"RealSense needs pyrealsense2, which cannot be imported ({error}). Install it with "
            "`pip install pyrealsense2`, or build it where this platform has no wheel"
        ) from error
    return pyrealsense2


def new_context() -> Any:
    """An SDK context that never searches the network, whatever the user's own config says."""
    return sdk().context('{"inherit": false, "dds": {"enabled": false}}')


def list_devices() -> list[Device]:
    """The depth cameras that are plugged in. Having none is an error that says what to do."""
    with _sdk_errors():
        devices = [_describe(device) for device in _depth_cameras()]
    if not devices:
        raise InputError(_NO_CAMERA)
    return devices


def borrow_depth(frame: Any) -> np.ndarray:
    """An SDK frame's pixels (h, w). Keeping them holds on to one of the SDK's few buffers."""
    return np.asanyarray(frame.get_data())


def device_ns(frame: Any) -> int:
    """The time that the SDK gives an SDK frame, and the device's other streams too."""
    return round(frame.timestamp * 1e6)


def camera_of(frame: Any) -> Camera:
    """The intrinsics and unit of an SDK depth frame. Before streaming, the unit may read as 0."""
    lens = frame.profile.as_video_stream_profile().get_intrinsics()
    unit_mm = float(f"{frame.get_units() * 1000:.6g}")  # the SDK's is a float32 in metres
    if not unit_mm > 0:
        raise InputError(f"the camera gives its depth unit as {unit_mm:g} mm")
    distorted = any(lens.coeffs) and lens.model.name != "none"
    if distorted and not lens.model.name.endswith("brown_conrady"):
        raise InputError(f"the camera's lens model, {lens.model.name}, is not supported")
    distortion = tuple(lens.coeffs) if distorted else ()
    return Camera(lens.fx, lens.fy, lens.ppx, lens.ppy, unit_mm, distortion)


class RealSense:
    """One camera's depth stream. What is not chosen is the camera's own default.

    A camera that is not plugged in is looked for during `search_s`.
    """

    def __init__(
        self,
        serial: str | None = None,
        resolution: tuple[int, int] | None = None,
        fps: float | None = None,
        preset: str | None = None,
        search_s: float = 0.0,
    ) -> None:
        with _sdk_errors():
            self._device = _find(serial, search_s)
            self._sensor, self._profile = _choose(self._device, resolution, fps)
            self.serial = _info(self._device, "serial_number") or ""
            if preset is not None:
                self._apply(preset)
            self._newest = sdk().frame_queue(1)
            self._sensor.open(self._profile)
            self._sensor.start(queue=self._newest)  # unnamed, it is taken for a Python callback

    def description(self) -> dict[str, Any]:
        """What status messages say of this camera."""
        return {
            "name": _info(self._device, "name"),
            "serial": self.serial,
            "fps": self._profile.fps(),
            "depth_to_colour": self._depth_to_colour(),
        }

    def frames(self) -> Iterator[Frame]:
        """Frames without end. The pixels of each are the SDK's: copy them at once."""
        source, camera, unit_m = f"realsense:{self.serial}", None, None
        with _sdk_errors():
            while True:
                arrived, frame = self._newest.try_wait_for_frame(round(FIRST_FRAME_S * 1000))
                captured_ns = time.time_ns()
                if not arrived:
                    raise InputError(f"{source} sent no frame for {FIRST_FRAME_S:g} s")
                frame = frame.as_depth_frame()
                if camera is None or frame.get_units() != unit_m:
                    camera, unit_m = camera_of(frame), frame.get_units()
                depth, index = borrow_depth(frame), frame.frame_number
                yield Frame(depth, camera, source, index, captured_ns, device_ns(frame))

    def close(self) -> None:
        with suppress(RuntimeError):  # it has been unplugged
            self._sensor.stop()
            self._sensor.close()

    def _apply(self, preset: str) -> None:
        rs = sdk()
        if not self._sensor.supports(rs.option.visual_preset):
            raise InputError(f"camera {self.serial} has no presets")
        value = rs.rs400_visual_preset.__members__[preset.replace("-", "_")]
        self._sensor.set_option(rs.option.visual_preset, int(value))

    def _depth_to_colour(self) -> dict[str, list] | None:
        """`rotation` @ point + `translation`, in mm, is in the colour camera's frame."""
        for _, profile in _profiles(self._device):
            if profile.stream_type() == sdk().stream.color:
                with suppress(RuntimeError):  # the two are not calibrated to each other
                    extrinsics = self._profile.get_extrinsics_to(profile)
                    return {
                        "rotation": np.reshape(extrinsics.rotation, (3, 3), order="F").tolist(),
                        "translation": [metres * 1000 for metres in extrinsics.translation],
                    }
        return None


@contextmanager
def _sdk_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = " ".join(str(error).split())
        advice = " (is another program using the camera?)" if "busy" in cause.lower() else ""
        raise InputError(f"RealSense: {cause}{advice}") from error


def _info(device: Any, name: str) -> str | None:
    key = getattr(sdk().camera_info, name)
    return device.get_info(key) if device.supports(key) else None


def _profiles(device: Any) -> list[tuple[Any, Any]]:
    return [(sensor, profile) for sensor in device.query_sensors() for profile in sensor.profiles]


def _depth_profiles(device: Any) -> dict[Mode, tuple[Any, Any]]:
    """The sensor and profile of each depth mode."""
    rs, found = sdk(), {}
    for sensor, profile in _profiles(device):
        if profile.stream_type() == rs.stream.depth and profile.format() == rs.format.z16:
            video = profile.as_video_stream_profile()
            found[Mode(video.width(), video.height(), video.fps())] = sensor, profile
    return found


def _describe(device: Any) -> Device:
    return Device(
        name=_info(device, "name") or "RealSense",
        serial=_info(device, "serial_number") or "",
        firmware=_info(device, "firmware_version"),
        usb=_info(device, "usb_type_descriptor"),
        modes=sorted(_depth_profiles(device)),
    )


def _depth_cameras() -> list[Any]:
    """A new context each time, since an old one can miss a camera's coming or going."""
    devices, cameras, failure = new_context().query_devices(), [], None
    for index in range(len(devices)):
        try:
            if _depth_profiles(device := devices[index]):
                cameras.append(device)
        except RuntimeError as error:  # one that is in use must not hide the others
            failure = error
    if failure and not cameras:
        raise failure
    return sorted(cameras, key=lambda camera: _info(camera, "serial_number") or "")


def _find(serial: str | None, search_s: float) -> Any:
    deadline = time.monotonic() + search_s
    while True:
        cameras = {_info(device, "serial_number"): device for device in _depth_cameras()}
        for number, device in cameras.items():
            if serial in (None, number):
                return device
        if time.monotonic() >= deadline:
            break
        time.sleep(_SEARCH_PERIOD_S)
    if not cameras:
        raise InputError(_NO_CAMERA)
    found = ", ".join(map(str, cameras))
    raise InputError(f"no RealSense camera has the serial number {serial}; plugged in: {found}")


def _choose(device: Any, resolution: tuple[int, int] | None, fps: float | None) -> tuple[Any, Any]:
    """The sensor and profile that meet the choices, as near the camera's default as may be."""
    profiles = _depth_profiles(device)
    default = next((mode for mode, (_, p) in profiles.items() if p.is_default()), max(profiles))
    fitting = [m for m in profiles if resolution in (None, m[:2]) and fps in (None, m.fps)]
    if not fitting:
        usb = _info(device, "usb_type_descriptor") or ""
        advice = ". It is on USB 2, where it offers fewer" if usb.startswith("2") else ""
        raise InputError(f"the camera has no such mode; it has {format_modes(profiles)}{advice}")
    best = max(fitting, key=lambda m: (m[:2] == default[:2], m.fps == default.fps, m))
    return profiles[best]


def format_modes(modes: Iterable[Mode]) -> str:
    """As in "640x480 at 30/60 Hz, 848x480 at 30 Hz"."""
    return ", ".join(
        f"{width}x{height} at {'/'.join(str(mode.fps) for mode in group)} Hz"
        for (width, height), group in groupby(sorted(modes), key=lambda mode: mode[:2])
    )
