"""A RealSense as a live source."""

import logging
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

from depthmark.calibration import InputError
from depthmark.stream.frame import Frame
from depthmark.stream.sources import realsense
from depthmark.stream.sources.realsense import device_info, sdk, sdk_errors
from depthmark.stream.sources.source import Event, Lost, Opened

FIRST_FRAME_S = 5.0  # how long a camera may take to start streaming
RESET_S = 2.0  # for a camera that is reset to leave the bus
SEARCH_S = 5.0  # how long one process looks for a camera that it has lost

_REPLUG = "unplug it and plug it in again"

log = logging.getLogger("depthmark")


@dataclass(frozen=True)
class RealSense:
    """What is not chosen is the camera's own default. One that was `lost` is waited for."""

    serial: str | None = None
    resolution: tuple[int, int] | None = None
    fps: float | None = None
    preset: str | None = None
    lost: bool = False
    live = True

    @property
    def name(self) -> str:
        return f"realsense:{self.serial}" if self.serial else "realsense"

    def events(self) -> Generator[Event, None, None]:
        """A camera that was not closed properly can open and send nothing until it is reset."""
        with sdk_errors():
            with closing(_DepthStream(self)) as stream:
                same = replace(self, serial=stream.serial, lost=True)  # no other camera will do
                yield Opened(stream.description(), same)
                yield from stream.frames()
            yield Lost(f"{same.name} sends nothing, so it is being reset; if that fails, {_REPLUG}")
            stream.reset()
            with closing(_DepthStream(same)) as stream:
                yield Opened(stream.description(), same)
                yield from stream.frames()
        raise InputError(f"{same.name} sends nothing, even after a reset; {_REPLUG}")


class _DepthStream:
    def __init__(self, choice: RealSense) -> None:
        self._device = realsense.find_device(choice.serial, SEARCH_S if choice.lost else 0)
        self.serial = device_info(self._device, "serial_number") or ""
        self._sensor, self._profile = self._choose(choice.resolution, choice.fps)
        if realsense.on_usb_2(self._device) and not choice.lost:
            log.warning("Camera %s is %s.", self.serial, realsense.USB_2)
        if choice.preset is not None:
            self._apply(choice.preset)
        self._newest = sdk().frame_queue(1)
        self._sensor.open(self._profile)
        self._sensor.start(queue=self._newest)  # unnamed, it is taken for a Python callback

    def description(self) -> dict[str, Any]:
        """What status messages say of this camera."""
        baseline = sdk().option.stereo_baseline
        stereo = self._sensor.supports(baseline)
        return {
            "name": device_info(self._device, "name"),
            "serial": self.serial,
            "fps": self._profile.fps(),
            **({"baseline_mm": self._sensor.get_option(baseline)} if stereo else {}),
            **realsense.describe_colour(self._profile, *realsense.colour_profiles(self._device)),
        }

    def frames(self) -> Iterator[Frame]:
        """Frames, until it falls silent. The pixels of each are the SDK's: copy them at once."""
        source, camera, unit_m = f"realsense:{self.serial}", None, None
        while True:
            arrived, frame = self._newest.try_wait_for_frame(round(FIRST_FRAME_S * 1000))
            captured_ns = time.time_ns()
            if not arrived:
                return
            frame = frame.as_depth_frame()
            if camera is None or frame.get_units() != unit_m:
                camera, unit_m = realsense.camera_of(frame), frame.get_units()
            depth, index = realsense.borrow_depth(frame), frame.frame_number
            yield Frame(depth, camera, source, index, captured_ns, realsense.device_ns(frame))

    def close(self) -> None:
        with suppress(RuntimeError):  # it has been unplugged
            self._sensor.stop()
            self._sensor.close()

    def reset(self) -> None:
        with suppress(RuntimeError):  # it is past even that, as opening it again will show
            self._device.hardware_reset()
        time.sleep(RESET_S)

    def _choose(self, resolution: tuple[int, int] | None, fps: float | None) -> tuple[Any, Any]:
        """The sensor and profile that meet the choices, as near the default as may be."""
        modes = realsense.depth_profiles(self._device)
        default = next((mode for mode, (_, p) in modes.items() if p.is_default()), max(modes))
        fitting = [m for m in modes if resolution in (None, m[:2]) and fps in (None, m.fps)]
        if not fitting:
            advice = f". It is {realsense.USB_2}" if realsense.on_usb_2(self._device) else ""
            offered = realsense.format_modes(modes)
            raise InputError(f"the camera has no such mode; it has {offered}{advice}")
        return modes[max(fitting, key=lambda m: (m[:2] == default[:2], m.fps == default.fps, m))]

    def _apply(self, preset: str) -> None:
        rs = sdk()
        if device_info(self._device, "advanced_mode") == "NO":
            raise InputError(
                f"presets need advanced mode, which is off on camera {self.serial}; turn it on "
                "once, in the RealSense Viewer"
            )
        if not self._sensor.supports(rs.option.visual_preset):
            raise InputError(f"camera {self.serial} has no presets")
        value = rs.rs400_visual_preset.__members__[preset.replace("-", "_")]
        self._sensor.set_option(rs.option.visual_preset, int(value))
