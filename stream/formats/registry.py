"""Which reader opens which file."""

import os
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from depthmark.calibration import Camera, InputError
from depthmark.stream.formats.image import own_camera_file
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.formats.ros.folder import METADATA, recording_files
from depthmark.stream.formats.unread import how_to_convert
from depthmark.stream.frame import Frame
from depthmark.stream.output import explained, printable

_LONGEST_CAUSE = 680
_START_BYTES = 32


class Format(NamedTuple):
    """`module` is imported on first use. It has `read(path, options) -> Iterator[Frame]`.

    A file that does not start with one of the `signatures` is of another kind, and not damaged.
    Where the ending is also that of files which are not depth, the module has
    `why_not_depth(path) -> str | None`, which looks at little more than a header.
    """

    endings: tuple[str, ...]
    module: str
    signatures: tuple[bytes, ...] = (b"",)
    shared_ending: bool = False

    @property
    def reader(self) -> ModuleType:
        return import_module(f"depthmark.stream.formats.{self.module}")


_ROS_FOLDER = Format((), "recording")
FORMATS = (
    Format((".abs", ".abs.gz"), "frgc"),
    Format((".bnt",), "bosphorus"),
    Format(("_depth.bin",), "biwi"),
    Format((".png",), "png", (b"\x89PNG",), shared_ending=True),
    Format((".tif", ".tiff"), "tiff", (b"II", b"MM"), shared_ending=True),
    Format((".npy",), "npy", (b"\x93NUMPY",), shared_ending=True),
    Format((".raw",), "snapshot", shared_ending=True),
    Format((".pcd",), "pcd"),
    Format((".xyz", ".xyzn", ".xyzrgb"), "xyz"),
    Format((".obj", ".off", ".ply", ".stl", ".gltf"), "mesh"),
    Format((".glb",), "mesh", (b"glTF",)),
    Format((".mcap",), "recording", (b"\x89MCAP",)),
    Format((".bag",), "recording", (b"#ROSBAG V2.0",)),
    Format((".db3",), "recording", (b"SQLite format 3",)),
    Format((".mcap.zstd", ".db3.zstd"), "recording", (b"\x28\xb5\x2f\xfd",)),
)
ENDINGS = tuple(ending for each in FORMATS for ending in each.endings)


def format_of(path: Path) -> Format | None:
    name = path.name.lower()
    found = next((each for each in FORMATS if name.endswith(each.endings)), None)
    return found or (_ROS_FOLDER if os.path.isfile(path / METADATA) else None)  # noqa: PTH113


def is_recording(path: Path | str) -> bool:
    """Whether `path` names a camera's recording, whose frames are tracked."""
    found = format_of(Path(path))
    return found is not None and found.module == "recording"


def files_behind(path: Path) -> list[Path]:
    """The files that are there of those from which `path` is read: its parts, or camera files."""
    files, found = recording_files(path) or [path], format_of(path)
    if found and found.shared_ending:
        files += [own_camera_file(path), path.with_name("camera.json")]
    return list(filter(os.path.isfile, files))


def stem(path: Path | str) -> str:
    """The file's name without its extension, of which `.abs.gz` is one."""
    path = Path(path)
    return Path(path.stem).stem if path.suffix.lower() in (".gz", ".zstd") else path.stem


def read_frames(path: Path | str, camera: Camera | ReadOptions | None = None) -> Iterator[Frame]:
    """The frames of one file. Any fault is an `InputError` that names the file and the cause.

    `camera` replaces the camera file beside an image. `ReadOptions` hold one, and can say more.
    """
    path, options = Path(path), camera if isinstance(camera, ReadOptions) else ReadOptions(camera)
    try:
        for frame in _format(path).reader.read(path, options):
            yield _mounted(frame, options.rotate)
    except (InputError, OSError, MemoryError) as error:
        too_large = isinstance(error, MemoryError)
        message = "too large for this machine's memory" if too_large else explained(error)
        # It may quote a damaged header.
        cause = printable(" ".join(message.removeprefix(f"{path}: ").splitlines()))
        raise InputError(f"{printable(str(path))}: {cause:.{_LONGEST_CAUSE}}") from error


def _mounted(frame: Frame, rotate: int | None) -> Frame:
    if rotate is None or frame.mesh_unit:  # a mesh's view is upright already
        return frame
    return replace(frame, camera=replace(frame.camera, rotate=rotate))


def _format(path: Path) -> Format:
    size = path.stat().st_size
    if path.is_dir():
        if recording_files(path):
            return _ROS_FOLDER
        raise InputError(f"holds no depth files ({', '.join(ENDINGS)})")
    if unread := how_to_convert(path):
        raise InputError("{} files cannot be read; {}".format(*unread))
    found = format_of(path)
    if found is None:
        raise InputError(f"not a depth format ({', '.join(ENDINGS)})")
    if size == 0:
        raise InputError("the file is empty")
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if not any(start.startswith(each[: len(start)]) for each in found.signatures):
        raise InputError(
            f"not the kind of {path.suffix} file that is read: it starts with {start!r}"
        )
    return found
