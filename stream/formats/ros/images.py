"""The depth and the camera in ROS's standard messages."""

import io
import struct
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.calibration.other_programs import from_keys
from depthmark.stream.formats.checks import check_complete, check_size

# Each encoding's type, and the unit in millimetres that REP 118 gives it.
DEPTH_ENCODINGS = {
    "16UC1": ("u2", 1.0),
    "32FC1": ("f4", 1000.0),
    "64FC1": ("f8", 1000.0),
    "mono16": ("u2", 1.0),
}
_BARE_CAMERAS = {name: Camera(1, 1, depth_unit_mm=mm) for name, (_, mm) in DEPTH_ENCODINGS.items()}
_QUANTISATION = struct.Struct("<4xff")  # how compressedDepth starts


def encoding_of(image: Any) -> str:
    """That of an image message, or of the image that was compressed into one."""
    if hasattr(image, "encoding"):
        return image.encoding
    return image.format.partition(";")[0].strip()


def depth_of(image: Any) -> np.ndarray:
    """The pixels (h, w) of an image message, raw or compressed."""
    encoding = encoding_of(image)
    if encoding not in DEPTH_ENCODINGS:
        raise InputError(f"an image is {encoding!r:.40}, not one of {', '.join(DEPTH_ENCODINGS)}")
    if hasattr(image, "format"):
        return _decompressed(image, encoding)
    check_size(image.height, image.width)
    stored = np.dtype((">" if image.is_bigendian else "<") + DEPTH_ENCODINGS[encoding][0])
    check_complete(image.step, image.width * stored.itemsize, "bytes in a row")
    check_complete(len(image.data), image.step * image.height, "bytes in an image")
    strides = image.step, stored.itemsize
    depth = np.ndarray((image.height, image.width), stored, image.data, strides=strides)
    return depth.astype(stored.newbyteorder("="))


def _decompressed(image: Any, encoding: str) -> np.ndarray:
    from depthmark.stream.formats import png

    data = image.data.tobytes()
    start = _QUANTISATION.size if "compressedDepth" in image.format else 0
    if not data.startswith(b"\x89PNG", start):
        raise InputError(
            f"its depth is compressed as {image.format!r:.60}, and only PNG is read; "
            "record it again through image_transport's republish, as raw"
        )
    pixels = png.decode(io.BytesIO(data[start:]))
    if DEPTH_ENCODINGS[encoding][0] == "u2":
        return pixels
    scale, offset = _QUANTISATION.unpack_from(data)  # floats are stored as their inverse
    with np.errstate(all="ignore"):
        return np.where(pixels, scale / (pixels.astype(np.float32) - offset), 0)


def stamp_of(image: Any) -> int | None:
    return max(image.header.stamp.sec * 10**9 + image.header.stamp.nanosec, 0) or None


def bare_camera(image: Any) -> Camera:
    """All that an image says of its camera by itself, which is its unit."""
    return _BARE_CAMERAS[encoding_of(image)]


def camera_of(info: Any, image: Any, shape: tuple[int, ...], rectified: bool) -> Camera:
    """The camera of `image`, of `shape`. K and D describe a raw one, and P a rectified one."""
    k, d, p = (info.K, info.D, info.P) if hasattr(info, "K") else (info.k, info.d, info.p)
    model, roi, size = info.distortion_model, info.roi, (info.width, info.height)
    if rectified and p.any():
        k, d, model = p.reshape(3, 4)[:, :3].ravel(), d[:0], ""
    window = (roi.x_offset, roi.y_offset, roi.width, roi.height, info.binning_x, info.binning_y)
    if size == shape[::-1]:  # some drivers state a binning that they have applied already
        window = (0, 0, 0, 0, 0, 0)
    unit_mm = bare_camera(image).depth_unit_mm
    return _camera(tuple(k.tolist()), tuple(d.tolist()), model, size, window, unit_mm)


@lru_cache(maxsize=4)
def _camera(
    k: tuple[float, ...],
    d: tuple[float, ...],
    model: str,
    size: tuple[int, int],
    window: tuple[int, ...],
    unit_mm: float,
) -> Camera:
    content: dict[str, Any] = {"k": k, "d": d if any(d) else (), "distortion_model": model}
    content["width"], content["height"] = size
    content["binning_x"], content["binning_y"] = window[4:]
    content["roi"] = dict(zip(("x_offset", "y_offset", "width", "height"), window, strict=False))
    try:
        return replace(from_keys(content), depth_unit_mm=unit_mm)
    except InputError as error:
        raise InputError(f"its camera info cannot be used, so pass --camera: {error}") from None
