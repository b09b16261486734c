"""NumPy arrays: one frame (h, w), or a stack of them (n, h, w)."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from depthmark.calibration import InputError
from depthmark.stream.formats.checks import check_size, library_errors
from depthmark.stream.formats.image import image_frame, why_not_depth_pixels
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.frame import Frame

_MOST_CHANNELS = 4


def read(path: Path, options: ReadOptions) -> Iterator[Frame]:
    array = _open(path)
    if why := _why_not_depth(array):
        raise InputError(why)
    check_size(*array.shape[-2:])
    for index, pixels in enumerate(array if array.ndim == 3 else [array]):
        yield image_frame(pixels, options.camera, path, index)


def why_not_depth(path: Path) -> str | None:
    return _why_not_depth(_open(path))


def _open(path: Path) -> np.ndarray:
    """Mapped, so that a header's promise allocates nothing. Pickled objects cannot be mapped."""
    with library_errors("a NumPy array of numbers"):
        array = np.lib.format.open_memmap(path, "r")
    return array[..., 0] if array.ndim > 2 and array.shape[-1] == 1 else array


def _why_not_depth(array: np.ndarray) -> str | None:
    if array.ndim == 3 and 0 < array.shape[-1] <= _MOST_CHANNELS:
        return why_not_depth_pixels(array.shape[-1], array.dtype)
    if array.ndim not in (2, 3) or not array.size or min(array.shape[-2:]) <= _MOST_CHANNELS:
        return f"an array of shape {array.shape} is not a depth image (h, w) or a stack (n, h, w)"
    return why_not_depth_pixels(1, array.dtype)
