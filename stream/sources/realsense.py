"""The RealSense SDK's devices and frames. pyrealsense2 is optional, so it is imported on use."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.stream.wire.cameras import lens_map

USB_2 = "on USB 2, where it has fewer and slower modes: use a USB 3 port and cable"

_OLD_SENSORS = {"L515": "time-of-flight", "SR30": "structured-light", "F200": "structured-light"}
_SEARCH_PERIOD_S = 0.2
_NO_CAMERA = (
    "no RealSense camera was found. Plug one into a USB 3 port (on Linux it also needs "
    "librealsense's udev rules), or try `depthmark run demo`"
)

log = logging.getLogger("depthmark")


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
    on_usb_2: bool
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
    with sdk_errors():
        cameras, failure = _depth_cameras()
        if not cameras:
            raise _absence(None, cameras, failure)
        _warn_of(failure)
        return [
            Device(
                name=device_info(device, "name") or "RealSense",
                serial=serial,
                firmware=device_info(device, "firmware_version"),
                usb=device_info(device, "usb_type_descriptor"),
                on_usb_2=on_usb_2(device),
                modes=sorted(depth_profiles(device)),
            )
            for serial, device in sorted(cameras.items())
        ]


def borrow_depth(frame: Any) -> np.ndarray:
    """An SDK frame's pixels (h, w). Keeping them holds on to one of the SDK's few buffers."""
    return np.asanyarray(frame.get_data())


def device_ns(frame: Any) -> int:
    """The time that the SDK gives an SDK frame, and the device's other streams too."""
    return round(frame.timestamp * 1e6)


def camera_of(frame: Any, device: Any = None) -> Camera:
    """The camera of an SDK depth frame."""
    return replace(_lens(frame.profile)[0], **kind_of_image(frame, device))


def kind_of_image(frame: Any, device: Any) -> dict[str, Any]:
    """Its unit and sensor, as `Camera` takes them. Before streaming, the unit may read as 0.

    The cameras that the SDK still opens are all stereo. A recording's `device` may be an older one.
    """
    unit_mm = float(f"{frame.get_units() * 1000:.6g}")  # the SDK's is a float32 in metres
    if not unit_mm > 0:
        raise InputError(f"the camera gives its depth unit as {unit_mm:g} mm")
    name = (device and device_info(device, "name")) or ""
    sensor = next((kind for model, kind in _OLD_SENSORS.items() if model in name), "stereo")
    return {"depth_unit_mm": unit_mm, "sensor": sensor}


def describe_colour(depth: Any, *colours: Any) -> dict[str, Any]:
    """What a status says of the colour camera, from the SDK's profiles of the streams.

    `rotation` @ point + `translation`, in mm, is in the colour camera's frame.
    """
    with suppress(RuntimeError, InputError):  # the two are not calibrated to each other
        lenses = [lens_map(*_lens(profile)) for profile in colours]
        if lenses:
            extrinsics = depth.get_extrinsics_to(colours[0])
            to_colour = {
                "rotation": np.reshape(extrinsics.rotation, (3, 3), order="F").tolist(),
                "translation": [metres * 1000 for metres in extrinsics.translation],
            }
            return {"colour": lenses, "depth_to_colour": to_colour}
    return {"colour": [], "depth_to_colour": None}


@contextmanager
def sdk_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise InputError(f"RealSense: {_explained(error)}") from error


def device_info(device: Any, name: str) -> str | None:
    key = getattr(sdk().camera_info, name)
    return device.get_info(key) if device.supports(key) else None


def on_usb_2(device: Any) -> bool:
    return (device_info(device, "usb_type_descriptor") or "").startswith("2")


def depth_profiles(device: Any) -> dict[Mode, tuple[Any, Any]]:
    """The sensor and profile of each depth mode."""
    depth = _video_profiles(device, sdk().stream.depth)
    return {mode: (s, p) for mode, s, p in depth if p.format() == sdk().format.z16}


def colour_profiles(device: Any) -> list[Any]:
    """A profile for each size of colour image, the default first. Raw ones have no intrinsics."""
    rs = sdk()
    colour = [
        one for one in _video_profiles(device, rs.stream.color) if one[2].format() == rs.format.rgb8
    ]
    colour.sort(key=lambda one: not one[2].is_default())
    return list({mode[:2]: profile for mode, _, profile in colour}.values())


def find_device(serial: str | None, search_s: float) -> Any:
    """The camera with this `serial`, or else the first. It is looked for during `search_s`."""
    deadline = time.monotonic() + search_s
    while True:
        cameras, failure = _depth_cameras()
        if serial in cameras:
            return cameras[serial]
        if cameras and serial is None:
            _warn_of(failure)
            return cameras[min(cameras)]
        if time.monotonic() >= deadline:
            raise _absence(serial, cameras, failure)
        time.sleep(_SEARCH_PERIOD_S)


def format_modes(modes: Iterable[Mode]) -> str:
    """As in "640x480 at 30/60 Hz, 848x480 at 30 Hz"."""
    return ", ".join(
        f"{width}x{height} at {'/'.join(str(mode.fps) for mode in group)} Hz"
        for (width, height), group in groupby(sorted(modes), key=lambda mode: mode[:2])
    )


def _lens(profile: Any) -> tuple[Camera, tuple[int, int]]:
    """The intrinsics of an SDK profile, and the shape (h, w) of its images."""
    lens = profile.as_video_stream_profile().get_intrinsics()
    distorted = any(lens.coeffs) and lens.model.name != "none"
    if distorted and not lens.model.name.endswith("brown_conrady"):
        raise InputError(f"the camera's lens model, {lens.model.name}, is not supported")
    distortion = tuple(lens.coeffs) if distorted else ()
    camera = Camera(lens.fx, lens.fy, lens.ppx, lens.ppy, distortion=distortion)
    return camera, (lens.height, lens.width)


def _video_profiles(device: Any, kind: Any) -> Iterator[tuple[Mode, Any, Any]]:
    for sensor in device.query_sensors():
        for profile in sensor.profiles:
            if profile.stream_type() == kind:
                video = profile.as_video_stream_profile()
                yield Mode(video.width(), video.height(), video.fps()), sensor, profile


def _depth_cameras() -> tuple[dict[str, Any], str | None]:
    """The cameras by serial number, and why another cannot be opened, if one cannot.

    A new context each time, since an old one can miss a camera's coming or going.
    """
    devices, cameras, failure = new_context().query_devices(), {}, None
    for index in range(len(devices)):
        try:
            if depth_profiles(device := devices[index]):
                cameras[device_info(device, "serial_number") or ""] = device
        except RuntimeError as error:  # one that is in use must not hide the others
            failure = f"a RealSense camera is plugged in, but cannot be opened: {_explained(error)}"
    return cameras, failure


def _absence(serial: str | None, cameras: dict[str, Any], failure: str | None) -> InputError:
    if not cameras:
        return InputError(failure or _NO_CAMERA)
    found = ", ".join(sorted(cameras))
    if failure:
        return InputError(f"{failure}. It may be {serial}, since the others are {found}")
    return InputError(f"no RealSense camera has the serial number {serial}; plugged in: {found}")


def _warn_of(failure: str | None) -> None:
    if failure:
        log.warning("Left out: %s.", failure)


def _explained(error: RuntimeError) -> str:
    cause = " ".join(str(error).split())
    return cause + (" (is another program using the camera?)" if "busy" in cause.lower() else "")
