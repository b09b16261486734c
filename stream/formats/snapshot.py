"""The RealSense Viewer's snapshots: `NAME.raw`, which `NAME_metadata.csv` describes."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.calibration.other_programs import check_lens
from depthmark.calibration.values import scalar
from depthmark.stream.formats.checks import check_complete, check_limit, check_size
from depthmark.stream.formats.image import camera_beside, image_frame, own_camera_file
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.frame import Frame

_MOST_METADATA_BYTES = 64_000
_SAME_LENS = 0.02


def read(path: Path, options: ReadOptions) -> Iterator[Frame]:
    if why := why_not_depth(path):
        raise InputError(why)
    metadata = _metadata(path)
    width, height = (_whole_number(metadata, f"resolution {axis}") for axis in "xy")
    check_size(height, width)
    check_complete(path.stat().st_size, 2 * width * height, "bytes")
    check_limit(path.stat().st_size, 2 * width * height, f"bytes, for {width}x{height} pixels,")
    depth = np.fromfile(path, "<u2").reshape(height, width)
    yield image_frame(depth, options.camera or _camera(path, metadata, width, height), path)


def why_not_depth(path: Path) -> str | None:
    if not _metadata_file(path).is_file():
        return (
            "bare pixels, which are read only with the RealSense Viewer's "
            f"{_metadata_file(path).name} beside them; otherwise save them as .npy"
        )
    if (pixels := _metadata(path).get("format", "of no stated format")).upper() != "Z16":
        return f"the snapshot is {pixels:.40}, not depth, which is Z16"
    return None


def _metadata_file(path: Path) -> Path:
    return path.with_name(f"{path.stem}_metadata.csv")


def _metadata(path: Path) -> dict[str, str]:
    """Each line's value by its name, which is in lower case. A spreadsheet may have saved it."""
    file = _metadata_file(path)
    check_limit(file.stat().st_size, _MOST_METADATA_BYTES, "bytes of metadata")
    metadata: dict[str, str] = {}
    for line in file.read_text("utf-8-sig", errors="replace").replace('"', "").splitlines():
        name, value, *_ = *re.split(r"[,;\t]", line, maxsplit=1), ""
        name, value = " ".join(name.lower().split()), " ".join(value.split()).strip(" ,;")
        if name and metadata.setdefault(name, value) != value:
            raise InputError(f"{file.name} gives {name!r:.40} twice, with different values")
    return metadata


def _whole_number(metadata: dict[str, str], name: str) -> int:
    number = _number(metadata, name)
    if not number.is_integer():
        raise InputError(f"its metadata gives {name} as {number:g}")
    return int(number)


def _number(metadata: dict[str, str], name: str) -> float:
    text = metadata.get(name, "")
    number = scalar(text if re.fullmatch(r"\d{1,3},\d{3}", text) else text.replace(",", "."))
    if not isinstance(number, float):
        raise InputError(f"its metadata has no plain number for {name}, but {text!r:.40}")
    return number


def _camera(path: Path, metadata: dict[str, str], width: int, height: int) -> Camera:
    """The metadata lacks the depth unit, so a camera file for the same lens is taken first."""
    if own_camera_file(path).exists():
        return camera_beside(path)
    lens = metadata.get("distorsion", "")  # the Viewer's spelling
    check_lens({"model": lens}, ())
    fx, fy, cx, cy = (_number(metadata, name) for name in ("fx", "fy", "ppx", "ppy"))
    beside = camera_beside(path) if path.with_name("camera.json").exists() else None
    if beside and math.isclose(beside.fx, fx, rel_tol=_SAME_LENS):
        return beside
    sensor = "stereo" if lens == "Brown Conrady" else None  # the lens of every D400
    return Camera(fx, fy, cx, cy, width=width, height=height, sensor=sensor)
