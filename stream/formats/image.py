"""What depth images share: they hold distances alone, so they need a camera file."""

import logging
import os
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np

from depthmark.calibration import Camera, InputError, load_camera
from depthmark.calibration.files import EXAMPLE
from depthmark.stream.frame import Frame

_SAVE_RAW = "save the camera's raw depth, as 16 bits or floats in one channel"
_MOST_DRIFT = 1.25  # of a device's unit, which `calibrate` corrects
_SENSOR_SIZES = (
    *((256, 192), (320, 180), (320, 240), (320, 288), (424, 240), (480, 270), (512, 424)),
    *((512, 512), (640, 360), (640, 400), (640, 480), (640, 576), (848, 480), (1024, 768)),
    *((1024, 1024), (1280, 720), (1280, 800), (1280, 960), (1280, 1024), (1920, 1080)),
)


def why_not_depth_pixels(channels: int, dtype: np.dtype) -> str | None:
    if channels > 1:
        return (
            f"a colour or colourised picture ({channels} channels) holds no distances; {_SAVE_RAW}"
        )
    if dtype.itemsize == 1:
        return f"an 8-bit picture has too few levels to be depth; {_SAVE_RAW}"
    if dtype.kind not in "uif":
        return f"it holds {dtype.name} values, not distances"
    return None


def image_frame(pixels: np.ndarray, camera: Camera | None, path: Path, index: int = 0) -> Frame:
    """The frame for `pixels` (h, w), of any real type."""
    camera = camera or camera_beside(path)
    _check_resolution(camera, pixels.shape)
    return Frame(_clean(pixels), camera, str(path), index, scale_from="camera file")


def in_place_of(own: Camera, given: Camera, shape: tuple[int, ...]) -> Camera:
    """The camera of a device or recording, with images of `shape`, for which one is `given`."""
    camera = given.replacing(own)
    _check_replacement(camera, own.depth_unit_mm, shape)
    return camera


@lru_cache(maxsize=4)  # once, and not for every frame
def _check_replacement(camera: Camera, own_unit_mm: float, shape: tuple[int, ...]) -> None:
    _check_resolution(camera, shape)
    if not 1 / _MOST_DRIFT <= camera.depth_unit_mm / own_unit_mm <= _MOST_DRIFT:
        logging.getLogger("depthmark").warning(
            "The camera file's depth_unit_mm, %g, replaces the source's own, %g. "
            "To keep that, leave the key out.",
            camera.depth_unit_mm,
            own_unit_mm,
        )


def own_camera_file(path: Path) -> Path:
    """The name of a camera file that is for this one image, where a folder mixes cameras."""
    return path.with_name(f"{path.stem}.camera.json")


def camera_beside(path: Path, *other_names: str) -> Camera:
    """The camera in the image's own camera file, else in its folder's, whose name has any case."""
    names = (*other_names, "camera.json")
    candidates = chain(
        [own_camera_file(path), *map(path.with_name, names)],
        (other for other in path.parent.glob("*.*") if other.name.lower() in names),
    )
    found = next(filter(os.path.exists, candidates), None)
    if found is None:
        raise InputError(
            f"no {' or '.join(names)} beside it; write camera.json with your camera's values, "
            f"such as {EXAMPLE}, or name a camera file with --camera"
        )
    status = found.stat()
    return _load_once(found, (status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=16)
def _load_once(path: Path, _version: tuple[int, ...]) -> Camera:
    return load_camera(path)


def _clean(pixels: np.ndarray) -> np.ndarray:
    """A copy as native uint16 or float32, with 0 for every kind of missing value."""
    if pixels.dtype.kind == "u" and pixels.dtype.itemsize == 2:
        return np.array(pixels, np.uint16, order="C")
    with np.errstate(over="ignore", invalid="ignore"):
        depth = np.array(pixels, np.float32, order="C")
    measured = np.isfinite(depth) & (depth > 0)
    if not measured.any() and len(np.unique(depth[depth < 0])) > 2:
        raise InputError("every depth is negative; depth is the distance in front of the camera")
    depth[~measured] = 0
    return depth.astype(np.uint16) if pixels.dtype.kind != "f" and depth.max() < 2**16 else depth


def _check_resolution(camera: Camera, shape: tuple[int, ...]) -> None:
    """Refuse a camera whose principal point is the middle of another sensor's whole frame."""
    centre, size = np.array(camera.centre(shape)), shape[::-1]
    if camera.width or size not in _SENSOR_SIZES or np.abs(centre / size - 0.5).max() < 0.08:
        return
    offsets = np.abs(centre / _SENSOR_SIZES - 0.5).max(axis=1)
    if offsets.min() < 0.03:
        width, height = _SENSOR_SIZES[offsets.argmin()]
        raise InputError(
            f"the camera file is for another resolution: cx and cy suit {width}x{height}, but the "
            f'frame is {size[0]}x{size[1]}; if it is a crop, add "width": {size[0]}, '
            f'"height": {size[1]} to the camera file'
        )
