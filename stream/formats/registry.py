"""Which reader opens which file."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from depthmark.calibration import Camera, InputError
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.frame import Frame
from depthmark.stream.output import printable

_LONGEST_CAUSE = 600


class Format(NamedTuple):
    """`module` is imported on first use. It has `read(path, options) -> Iterator[Frame]`.

    Where the ending is also that of files which are not depth, the module has
    `why_not_depth(path) -> str | None`, which looks at no more than a header.
    """

    endings: tuple[str, ...]
    module: str
    recording: bool = False
    shared_ending: bool = False

    @property
    def reader(self) -> ModuleType:
        return import_module(f"depthmark.stream.formats.{self.module}")


FORMATS = (
    Format((".abs", ".abs.gz"), "frgc"),
    Format((".bnt",), "bosphorus"),
    Format(("_depth.bin",), "biwi"),
    Format((".png",), "png", shared_ending=True),
    Format((".tif", ".tiff"), "tiff", shared_ending=True),
    Format((".npy",), "npy", shared_ending=True),
    Format((".pcd",), "pcd"),
    Format((".obj", ".ply", ".stl"), "mesh"),
    Format((".mcap",), "mcap_recording", recording=True),
    Format((".bag", ".db3"), "realsense_recording", recording=True),
)
ENDINGS = tuple(ending for each in FORMATS for ending in each.endings)


def format_of(path: Path) -> Format | None:
    name = path.name.lower()
    return next((each for each in FORMATS if name.endswith(each.endings)), None)


def is_recording(path: Path | str) -> bool:
    """Whether `path` names a camera's recording, whose frames are tracked."""
    found = format_of(Path(path))
    return found is not None and found.recording


def stem(path: Path | str) -> str:
    """The file's name without its extension, of which `.abs.gz` is one."""
    path = Path(path)
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def read_frames(path: Path | str, camera: Camera | ReadOptions | None = None) -> Iterator[Frame]:
    """The frames of one file. Any fault is an `InputError` that names the file and the cause.

    `camera` replaces the camera file beside an image. `ReadOptions` hold one, and can say more.
    """
    path, options = Path(path), camera if isinstance(camera, ReadOptions) else ReadOptions(camera)
    try:
        for frame in _reader(path).read(path, options):
            yield _mounted(frame, options.rotate)
    except (InputError, OSError, MemoryError) as error:
        cause = "too large for this machine's memory" if isinstance(error, MemoryError) else error
        message = " ".join(str(getattr(cause, "strerror", None) or cause).splitlines())
        cause = message.removeprefix(f"{path}: ")[:_LONGEST_CAUSE]  # it may quote a damaged header
        raise InputError(printable(f"{path}: {cause}")) from error


def _mounted(frame: Frame, rotate: int | None) -> Frame:
    if rotate is None or frame.mesh_unit:  # a mesh's view is upright already
        return frame
    return replace(frame, camera=replace(frame.camera, rotate=rotate))


def _reader(path: Path) -> ModuleType:
    size = path.stat().st_size
    if path.is_dir():
        raise InputError(f"holds no depth files ({', '.join(ENDINGS)})")
    found = format_of(path)
    if found is None:
        raise InputError(f"not a depth format ({', '.join(ENDINGS)})")
    if size == 0:
        raise InputError("the file is empty")
    return found.reader
