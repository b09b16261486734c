"""Recordings: ours, ROS 1's, ROS 2's and the RealSense SDK's."""

import logging
import re
import shutil
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import zstandard

from depthmark.calibration import InputError
from depthmark.stream.formats.checks import MAX_BYTES, library_errors
from depthmark.stream.formats.image import in_place_of
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.formats.ros import images, own_frames, topics
from depthmark.stream.formats.ros.bag_file import merge_log, open_bag, open_db3, unmerged_log
from depthmark.stream.formats.ros.folder import recording_files
from depthmark.stream.formats.ros.mcap_file import McapFile
from depthmark.stream.formats.ros.messages import FRAME_INFO, FRAME_INFO_1
from depthmark.stream.formats.ros.storage import Storage, Topic, first_message, pieces
from depthmark.stream.frame import Frame

_SDK_DEPTH = re.compile(r"/device_\d+/sensor_\d+/Depth_\d+/image/data")
_MOST_COMPRESSION = 1000  # real depth shrinks about fivefold

log = logging.getLogger("depthmark")


def read(path: Path, options: ReadOptions) -> Iterator[Frame]:
    with closing(_frames(path, options)) as frames:
        while True:
            with library_errors("a recording"):
                frame = next(frames, None)
            if frame is None:
                return
            yield frame


def _frames(path: Path, options: ReadOptions) -> Generator[Frame, None, None]:
    replay, cut_short = _Replay(str(path), options), False
    offered: dict[str, Topic] = {}
    for part in recording_files(path) or [path]:
        with _plain_file(part) as file, _storage(file) as storage:
            if "/file_version" in storage.topics and file.suffix != ".mcap":
                yield from _through_the_sdk(file, storage, str(path), options)
                return
            yield from replay.frames(storage)
            offered |= storage.topics
            cut_short |= storage.cut_short or unmerged_log(part) is not None
    if cut_short:
        log.warning("%s is cut short: it ends after %d frames", path, replay.count)
    elif not replay.count:
        names = [name for name, (kind, _) in offered.items() if re.search("Image|Cloud", kind)]
        wanted = f"images on {options.topic}" if options.topic else "depth images"
        listed = ", ".join(f"{name} ({offered[name].kind.split('/')[-1]})" for name in names)
        raise InputError(f"holds no {wanted}; its pictures and clouds are: {listed or 'none'}")


class _Replay:
    """The frames of one depth topic, through the files of a recording."""

    def __init__(self, source: str, options: ReadOptions) -> None:
        self.count = 0
        self._source, self._camera, self._topic = source, options.camera, options.topic
        self._camera_info: Any = None  # which may have been published only once
        self._frame_info: Any = None

    def frames(self, storage: Storage) -> Iterator[Frame]:
        depth = topics.depth_topic(storage, self._topic)
        if depth is None:
            return
        self._topic, rectified = depth, topics.is_rectified(depth)
        info = topics.info_topic(storage, depth)
        if info and self._camera_info is None:
            self._camera_info = first_message(storage, info)
        if self._camera_info is None and self._camera is None:
            raise InputError(f"{depth} has no camera info beside it; pass --camera")
        ours = [
            name for name, (kind, _) in storage.topics.items() if kind in (FRAME_INFO, FRAME_INFO_1)
        ]
        for topic, message in storage.messages({depth, info or depth, *ours}):
            if topic == depth:
                yield self._frame(message, rectified)
                self.count += 1
            elif topic == info:
                self._camera_info = message
            else:
                self._frame_info = message

    def _frame(self, image: Any, rectified: bool) -> Frame:
        depth, camera, device_ns = images.depth_of(image), images.bare_camera(image), None
        if self._camera is None or self._frame_info:
            camera = images.camera_of(self._camera_info, image, depth.shape, rectified)
        if self._frame_info:
            depth, camera = own_frames.restored(depth, camera, self._frame_info)
            device_ns = next(iter(self._frame_info.device_ns.tolist()), None)
        camera = in_place_of(camera, self._camera, depth.shape) if self._camera else camera
        camera.centre(depth.shape)  # refuses one that is for another resolution
        return Frame(
            depth,
            camera,
            self._source,
            self.count,
            captured_ns=images.stamp_of(image),
            device_ns=device_ns,
            scale_from="camera file" if self._camera else "device",
        )


def _through_the_sdk(
    file: Path, storage: Storage, source: str, options: ReadOptions
) -> Iterator[Frame]:
    """The SDK's files are ROS's outside, but keep their unit and lens in ways of their own."""
    from depthmark.stream.formats.realsense_recording import play

    listed = [count for name, (_, count) in storage.topics.items() if _SDK_DEPTH.match(name)]
    if not listed:
        raise InputError("a RealSense recording that holds no depth frames")
    played = 0
    for frame in play(file, source, options.camera):
        played += 1
        yield frame
    if played < listed[0]:  # at a damaged frame, the SDK stops without a word
        log.warning("%s may be damaged: %d of its %d frames were read", source, played, listed[0])


@contextmanager
def _plain_file(path: Path) -> Iterator[Path]:
    """`path` decompressed or completed, and under a name that the libraries take.

    They go by the ending, in lower case only, and SQLite reads a name as a URI.
    """
    compressed, last_writes = path.suffix.lower() == ".zstd", unmerged_log(path)
    if not path.exists():
        raise InputError(f"its part {path.name} is missing")
    if path.suffix.islower() and not (compressed or last_writes or re.search("[?#%]", str(path))):
        yield path
        return
    with TemporaryDirectory(prefix="depthmark-") as folder:
        plain = Path(folder, "take" + (path.with_suffix("") if compressed else path).suffix.lower())
        if compressed:
            with zstandard.open(path) as source, plain.open("wb") as copy:
                copy.writelines(pieces(source, MAX_BYTES + _MOST_COMPRESSION * path.stat().st_size))
        elif last_writes:
            shutil.copyfile(path, plain)
            merge_log(plain, last_writes)
        else:
            plain.symlink_to(path.resolve())
        yield plain


@contextmanager
def _storage(path: Path) -> Iterator[Storage]:
    with ExitStack() as stack:
        if path.suffix == ".mcap":
            yield McapFile(stack.enter_context(path.open("rb")))
        else:
            yield stack.enter_context(open_bag(path) if path.suffix == ".bag" else open_db3(path))
