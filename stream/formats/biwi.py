"""BIWI's `_depth.bin`: millimetres, in runs of empty and measured pixels."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from depthmark.calibration import InputError
from depthmark.stream.formats.checks import MAX_BYTES, check_complete, check_limit, check_size
from depthmark.stream.formats.image import camera_beside, image_frame
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.frame import Frame

_PAIR = struct.Struct("<ii")


def read(path: Path, options: ReadOptions) -> Iterator[Frame]:
    check_limit(path.stat().st_size, MAX_BYTES, "bytes")
    depth = _unpack(path.read_bytes())
    camera = options.camera or camera_beside(path, "depth.cal")
    yield image_frame(depth, replace(camera, sensor=camera.sensor or "structured-light"), path)


def _unpack(data: bytes) -> np.ndarray:
    check_complete(len(data), _PAIR.size, "bytes of header")
    width, height = _PAIR.unpack_from(data)
    if not (0 < width < 2**16 and 0 < height < 2**16):
        raise InputError("not a BIWI depth file, which starts with its width and height")
    check_size(height, width)
    depth = np.zeros(height * width, np.int16)
    at, pixel = _PAIR.size, 0
    while pixel < depth.size and at + _PAIR.size <= len(data):
        empty, full = _PAIR.unpack_from(data, at)
        if min(empty, full) < 0 or not 0 < empty + full <= depth.size - pixel:
            raise InputError(f"not a BIWI depth file, or one with a bad run at byte {at:,}")
        at += _PAIR.size
        if at + 2 * full > len(data):
            break
        depth[pixel + empty : pixel + empty + full] = np.frombuffer(data, "<i2", full, at)
        at, pixel = at + 2 * full, pixel + empty + full
    check_complete(pixel, depth.size, "pixels")
    return depth.reshape(height, width)
