"""The RealSense SDK's recordings, `.bag` and `.db3`, played through the SDK."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

from depthmark.calibration import InputError
from depthmark.stream.clock import Clock
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.frame import Frame
from depthmark.stream.sources.realsense import borrow_depth, camera_of, device_ns, new_context, sdk

_WAIT_MS = 20
_STALLED_WAITS = 500
_UNCOVERED_S = 0.5  # another stream may start before the depth does, or outlast it

log = logging.getLogger("depthmark")


def read(path: Path, options: ReadOptions) -> Iterator[Frame]:
    scale_from: Final = "camera file" if options.camera else "device"
    with _playing(path) as (pipeline, playback):
        index, clock, covered_s = 0, Clock(), 0.0
        while played := _next_frame(pipeline, playback):
            depth, times = borrow_depth(played).copy(), (_captured_ns(played), device_ns(played))
            frame = Frame(
                depth,
                options.camera or camera_of(played),
                str(path),
                index,
                *times,
                scale_from=scale_from,
            )
            yield frame
            index, covered_s = index + 1, clock.tick(frame)
        length_s = playback.get_duration().total_seconds()
    if not index:
        raise InputError("holds no depth frames")
    if length_s - covered_s > _UNCOVERED_S:  # at a damaged frame, the SDK stops without a word
        message = "%s may be damaged: its depth ends after %.1f of %.1f s"
        log.warning(message, path, covered_s, length_s)


@contextmanager
def _playing(path: Path) -> Iterator[tuple[Any, Any]]:
    """The SDK's pipeline and playback device for the depth in `path`."""
    rs = sdk()
    with ExitStack() as stack:
        if not path.suffix.islower():  # the SDK goes by the ending, and only in lower case
            link = Path(stack.enter_context(TemporaryDirectory()), path.name.lower())
            link.symlink_to(path.resolve())
            path = link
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
            raise InputError(
                f"cut short, damaged or not a RealSense recording with depth: {cause:.200}"
            ) from error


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
