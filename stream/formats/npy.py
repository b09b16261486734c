"""NumPy arrays: depth (h, w) or a stack (n, h, w); points as a grid (h, w, 3) or a cloud (n, 3)."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from depthmark.calibration import InputError
from depthmark.stream.formats.checks import MAX_POINTS, check_limit, check_size, library_errors
from depthmark.stream.formats.image import image_frame, why_not_depth_pixels
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.formats.points import points_frame
from depthmark.stream.frame import Frame

_MOST_CHANNELS = 4
_POINT_WIDTHS = (3, 4, 6)  # x, y and z, alone or before a colour or a normal
_FEWEST_POINTS = 500  # fewer are landmarks, not a surface
_LATTICE = 16


def read(path: Path, options: ReadOptions) -> Iterator[Frame]:
    array = _open(path)
    if _holds_points(array):
        check_limit(array[..., 0].size, MAX_POINTS, "points")
        with np.errstate(over="ignore", invalid="ignore"):
            planes = np.array(np.moveaxis(array[..., :3], -1, 0), np.float32, order="C")
        yield points_frame(planes, path, options)
        return
    if why := _why_not_depth(array):
        raise InputError(why)
    check_size(*array.shape[-2:])
    for index, pixels in enumerate(array if array.ndim == 3 else [array]):
        yield image_frame(pixels, options.camera, path, index)


def why_not_depth(path: Path) -> str | None:
    array = _open(path)
    return None if _holds_points(array) else _why_not_depth(array)


def _open(path: Path) -> np.ndarray:
    """Mapped, so that a header's promise allocates nothing."""
    with library_errors("a NumPy array"):
        try:
            array: np.ndarray = np.lib.format.open_memmap(path, "r")
        except ValueError as error:
            if "Python objects" not in str(error):
                raise
            raise InputError("it holds pickled Python objects, which are never loaded") from None
        array = array[..., 0] if array.ndim > 2 and array.shape[-1] == 1 else array
        # The RealSense SDK's get_vertices() gives records of three floats.
        if (names := array.dtype.names) and len(names) >= 3 and array.size <= MAX_POINTS:
            axes = ["x", "y", "z"] if {"x", "y", "z"} <= set(names) else list(names[:3])
            if all(array.dtype[axis].kind == "f" for axis in axes):
                array = structured_to_unstructured(array[axes]).squeeze()
    return array


def _holds_points(array: np.ndarray) -> bool:
    if array.ndim not in (2, 3) or array.shape[-1] not in _POINT_WIDTHS:
        return False
    if array.dtype.kind not in "if" or array.itemsize == 1 or array[..., 0].size < _FEWEST_POINTS:
        return False
    return array.ndim == 2 or not _is_a_picture(array)


def _is_a_picture(array: np.ndarray) -> bool:
    """Colours are never negative, and no channel climbs steadily from side to side as x does."""
    height, width = array.shape[:2]
    lattice = array[:: height // _LATTICE + 1, :: width // _LATTICE + 1, :3]
    if not (lattice >= 0).all():
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        steps = (np.sign(np.diff(lattice, axis=axis)).reshape(-1, 3) for axis in (0, 1))
        return not all(len(each) and np.abs(each.mean(axis=0)).max() > 0.5 for each in steps)


def _why_not_depth(array: np.ndarray) -> str | None:
    if array.ndim == 3 and 0 < array.shape[-1] <= _MOST_CHANNELS:
        return why_not_depth_pixels(array.shape[-1], array.dtype)
    if array.ndim not in (2, 3) or not array.size or min(array.shape[-2:]) <= _MOST_CHANNELS:
        return (
            f"an array of shape {array.shape} is not depth, (h, w) or (n, h, w), "
            f"nor {_FEWEST_POINTS} points or more, (h, w, 3) or (n, 3)"
        )
    return why_not_depth_pixels(1, array.dtype)
