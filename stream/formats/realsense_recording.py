"""The RealSense SDK's recordings, `.bag` and `.db3`, played through the SDK."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Final

from depthmark.calibration import Camera, InputError
from depthmark.stream.formats.image import in_place_of
from depthmark.stream.frame import Frame
from depthmark.stream.sources.realsense import (
    borrow_depth,
    camera_of,
    device_ns,
    kind_of_image,
    new_context,
    sdk,
)

_WAIT_MS = 20
_STALLED_WAITS = 500


def play(path: Path, source: str, camera: Camera | None) -> Iterator[Frame]:
    scale_from: Final = "camera file" if camera else "device"
    with _playing(path) as (pipeline, playback):
        for index, played in enumerate(iter(lambda: _next_frame(pipeline, playback), None)):
            depth, times = borrow_depth(played).copy(), (_captured_ns(played), device_ns(played))
            if camera:  # which may stand in for a lens that we refuse
                seen_by = in_place_of(
                    Camera(1, 1, **kind_of_image(played, playback)), camera, depth.shape
                )
            else:
                seen_by = camera_of(played, playback)
            yield Frame(depth, seen_by, source, index, *times, scale_from=scale_from)


@contextmanager
def _playing(path: Path) -> Iterator[tuple[Any, Any]]:
    """The SDK's pipeline and playback device for the depth in `path`."""
    rs = sdk()
    with ExitStack() as stack:
        try:
            config, pipeline = rs.config(), rs.pipeline(new_context())
            config.enable_device_from_file(str(path), repeat_playback=False)
            config.enable_stream(rs.stream.depth)
            playback = config.resolve(pipeline).get_device().as_playback()
            playback.set_real_time(False)  # in real time, it skips frames for a slow reader
            pipeline.start(config)
            stack.callback(pipeline.stop)
            yield pipeline, playback
        except (RuntimeError, TypeError, UnicodeError) as error:
            cause = str(error).rpartition("Reason: ")[2]
            raise InputError(f"the RealSense SDK cannot play it: {cause:.200}") from error


def _next_frame(pipeline: Any, playback: Any) -> Any | None:
    """The end of the file looks like a time-out, and frames may still be queued behind it."""
    for _ in range(_STALLED_WAITS):
        stopped = playback.current_status() == sdk().playback_status.stopped
        arrived, frames = pipeline.try_wait_for_frames(_WAIT_MS)
        if arrived:
            return frames.get_depth_frame()
        if stopped:
            return None
    raise InputError("damaged: the SDK stalled while it read the file")


def _captured_ns(frame: Any) -> int | None:
    rs = sdk()
    if frame.frame_timestamp_domain != rs.timestamp_domain.hardware_clock:
        return device_ns(frame)
    arrival_ms = rs.frame_metadata_value.time_of_arrival
    if frame.supports_frame_metadata(arrival_ms):
        return frame.get_frame_metadata(arrival_ms) * 10**6
    return None
