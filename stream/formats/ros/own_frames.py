"""Our frames as ROS 2 messages, and back without loss.

The image is as REP 118 has it, so that any ROS tool measures it truly: unmirrored, along the
optical axis, and in whole millimetres or else in metres. Our own message says how the camera gave
it. Where converting back would not give every bit again, it holds the bits that differ.
"""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from depthmark.calibration import Camera, InputError, camera_json
from depthmark.calibration.files import parse_camera
from depthmark.stream.formats.ros.messages import (
    CAMERA_INFO,
    FRAME_INFO,
    FRAME_INFO_1,
    IMAGE,
    build,
)
from depthmark.stream.frame import Frame

METADATA = "depthmark"  # the name of the MCAP metadata record that holds the version
VERSION = "2"
READABLE_VERSIONS = ("1", "2")

# In the order written. The image is last, so that a recording cut short has no part of a frame.
TOPICS = {FRAME_INFO: "/depth/frame_info", CAMERA_INFO: "/depth/camera_info", IMAGE: "/depth/image"}

_KEPT_TYPES = ("uint16", "float32", "float64")  # any other fits in the last
_MIRRORED_DISTORTION = (1, 1, 1, -1, 1, 1, 1, 1, -1, -1, 1, 1, 1, -1)


def to_messages(frame: Frame, stamp_ns: int) -> dict[str, Any]:
    """`frame`'s message of each type."""
    camera, (height, width) = frame.camera, frame.depth.shape
    dtype = frame.depth.dtype.name if frame.depth.dtype.name in _KEPT_TYPES else _KEPT_TYPES[-1]
    depth = np.ascontiguousarray(frame.depth, dtype)
    image, correction = _standard(depth, camera), np.empty(0, np.uint8)
    if dtype != "uint16":  # whose every value a float of 32 bits tells apart
        correction = _bytes(depth) ^ _bytes(_as_given(image, camera, dtype))

    stamp = build("builtin_interfaces/msg/Time", *divmod(stamp_ns, 10**9))
    header = build("std_msgs/msg/Header", stamp, "depth_optical_frame")
    encoding = "16UC1" if image.dtype == np.uint16 else "32FC1"
    device_ns = np.array([] if frame.device_ns is None else [frame.device_ns], np.int64)
    return {
        FRAME_INFO: build(FRAME_INFO, _json(camera), dtype, correction, frame.index, device_ns),
        CAMERA_INFO: _camera_info(header, camera, depth.shape),
        IMAGE: build(IMAGE, header, height, width, encoding, 0, image.strides[0], _bytes(image)),
    }


def restored(image: np.ndarray, standard: Camera, frame_info: Any) -> tuple[np.ndarray, Camera]:
    """The depth (h, w) and camera that were recorded, from what the standard messages hold."""
    if frame_info.__msgtype__ == FRAME_INFO_1:  # whose image is as the camera gave it
        unit_mm, rotate = frame_info.depth_unit_mm, frame_info.rotate
        return image, replace(standard, depth_unit_mm=unit_mm, rotate=rotate)
    if frame_info.dtype not in _KEPT_TYPES:
        raise InputError(f"damaged: its depth is said to be of type {frame_info.dtype!r:.40}")
    camera = _camera(frame_info.camera, image.shape)
    depth = _as_given(image, camera, frame_info.dtype)
    if len(frame_info.correction):
        _bytes(depth)[:] ^= frame_info.correction
    return depth, camera


def _standard(depth: np.ndarray, camera: Camera) -> np.ndarray:
    if depth.dtype != np.uint16 or camera.depth_unit_mm != 1 or camera.radial:
        with np.errstate(all="ignore"):
            metres = (depth * _metres_per_unit(camera, depth.shape)).astype(np.float32, copy=False)
        depth = np.where(depth > 0, metres, np.float32(np.nan))
    return np.ascontiguousarray(depth[:, ::-1] if camera.mirrored else depth)


def _as_given(image: np.ndarray, camera: Camera, dtype: str) -> np.ndarray:
    """The inverse of `_standard`, but for rounding, and with 0 for every kind of missing value."""
    depth = image[:, ::-1] if camera.mirrored else image
    if image.dtype == np.uint16:
        return np.ascontiguousarray(depth, dtype)
    with np.errstate(all="ignore"):
        depth = np.fmax(depth, 0) / _metres_per_unit(camera, image.shape)
        return np.ascontiguousarray(np.rint(depth) if dtype == "uint16" else depth, dtype)


@lru_cache(maxsize=2)
def _metres_per_unit(camera: Camera, shape: tuple[int, ...]) -> np.ndarray:
    """Along the optical axis, which for radial depth differs from pixel to pixel."""
    mm = camera.points(np.ones(shape))[..., 2] if camera.radial else camera.depth_unit_mm
    return np.asarray(mm / 1000, np.float32)


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


def _camera_info(header: Any, camera: Camera, shape: tuple[int, ...]) -> Any:
    k, d = camera.matrix(shape), np.pad(camera.distortion, (0, max(5 - len(camera.distortion), 0)))
    if camera.mirrored:
        k[0, 2], d = shape[1] - 1 - k[0, 2], d * _MIRRORED_DISTORTION[: len(d)]
    return build(
        CAMERA_INFO,
        header,
        *shape,
        distortion_model="rational_polynomial" if len(d) > 5 else "plumb_bob",
        d=d,
        k=k.ravel(),
        r=np.eye(3).ravel(),
        p=(k @ np.eye(3, 4)).ravel(),
        binning_x=0,
        binning_y=0,
        roi=build("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False),
    )


_json = lru_cache(maxsize=2)(camera_json)


@lru_cache(maxsize=2)
def _camera(text: str, shape: tuple[int, int]) -> Camera:
    camera = parse_camera(text.encode(), Path("camera.json"))
    cx, cy = camera.centre(shape)
    return replace(camera, cx=cx, cy=cy, width=shape[1], height=shape[0])
