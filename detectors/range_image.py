"""The one form of a frame that kernels read, so that each is compiled once."""

from typing import NamedTuple

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.detectors.compiled import kernel

FINE_UNIT_MM = 0.1  # reaches 6.5 m in 16 bits, and is finer than any sensor's noise


class RangeImage(NamedTuple):
    """An upright pinhole view. `depth` (h, w) is read-only, contiguous uint16; 0 is no depth."""

    depth: np.ndarray
    fx: float
    fy: float
    cx: float
    cy: float
    unit_mm: float


def range_image(depth: np.ndarray, camera: Camera) -> RangeImage:
    """Prepare `depth` (h, w), of any real type, without a copy where it is upright uint16."""
    depth = np.asarray(depth)
    if depth.ndim != 2 or depth.dtype.kind not in "uif":
        raise InputError(
            f"depth must be an (h, w) array of numbers, not {depth.dtype}{depth.shape}"
        )
    unit_mm = camera.depth_unit_mm
    if depth.dtype != np.uint16:
        real = np.ascontiguousarray(depth, np.float64 if depth.dtype == float else np.float32)
        depth = np.empty(depth.shape, np.uint16)
        _quantise(_read_only(real.ravel()), unit_mm / FINE_UNIT_MM, depth.ravel())
        unit_mm = FINE_UNIT_MM
    if camera.rotate or camera.distortion or camera.mirrored:
        depth, camera = camera.upright(depth)
    cx, cy = camera.centre(depth.shape)
    pixels = _read_only(np.ascontiguousarray(depth))
    return RangeImage(
        pixels, float(camera.fx), float(camera.fy), float(cx), float(cy), float(unit_mm)
    )


def _read_only(array: np.ndarray) -> np.ndarray:
    """numba compiles again for a writable array, so every array goes in as read-only."""
    view = array.view()
    view.flags.writeable = False
    return view


@kernel
def _quantise(values: np.ndarray, scale: float, counts: np.ndarray) -> None:
    for i in range(len(values)):
        count = np.float32(values[i]) * np.float32(scale) + np.float32(0.5)
        counts[i] = np.int32(count if 0 < count < 65536 else np.float32(0))
