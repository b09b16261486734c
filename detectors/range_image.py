"""The one form of a frame that kernels read, so that each is compiled once.

Kernels see an upright pinhole view in millimetres. The frame itself is never converted, since they
read few of its pixels: `read_mm` undoes its mounting, lens and encoding for just those.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from depthmark.calibration import Camera, InputError
from depthmark.calibration.camera import SENSORS
from depthmark.detectors.compiled import helper, subroutine

_WORDS = {np.dtype(np.uint16): 1, np.dtype(np.float32): 2, np.dtype(np.float64): 4}
_FARTHEST_MM = 1e6
_CACHE_BYTES, _WORDS_A_CACHE_LINE = 4 << 20, 32


def read_only(array: np.ndarray) -> np.ndarray:
    """numba compiles again for a writable array, so every array goes in as read-only."""
    view = array.view()
    view.setflags(write=False)
    return view


class RangeImage(NamedTuple):
    """A frame, and the intrinsics of its upright view.

    With the defaults, `depth` (h, w) is that view as read-only, contiguous uint16; 0 is no depth.
    Otherwise it holds the frame's bytes, in `words` of 16 bits a pixel, and needs clockwise `turns`
    and then, if `mirrored`, a flip. For a distorting lens, flat `sources` say instead which stored
    pixel each upright one shows. `sensor` is an index into SENSORS, or -1.
    """

    depth: np.ndarray
    fx: float
    fy: float
    cx: float
    cy: float
    unit_mm: float
    words: int = 1
    turns: int = 0
    mirrored: bool = False
    radial: bool = False
    sensor: int = -1
    sources: np.ndarray = read_only(np.empty(0, np.int32))

    @property
    def stored_shape(self) -> tuple[int, int]:
        return len(self.depth), self.depth.shape[1] // self.words

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of the upright view."""
        height, width = self.stored_shape
        return (width, height) if self.turns % 2 else (height, width)

    def prefetch(self) -> None:
        """Bring the frame into the CPU's cache: in order, that is far quicker than probing."""
        if self.depth.nbytes <= _CACHE_BYTES:
            self.depth.ravel()[::_WORDS_A_CACHE_LINE].max(initial=0)


def range_image(depth: np.ndarray, camera: Camera) -> RangeImage:
    """Prepare `depth` (h, w), without a copy where it is contiguous uint16, float32 or float64."""
    depth = np.asarray(depth)
    if depth.ndim != 2 or depth.dtype.kind not in "uif":
        raise InputError(
            f"depth must be an (h, w) array of numbers, not {depth.dtype}{depth.shape}"
        )
    depth = np.ascontiguousarray(depth, None if depth.dtype in _WORDS else np.float32)
    words = depth.view(np.uint16)
    words.setflags(write=False)
    return RangeImage(words, *_describe(camera, depth.shape, _WORDS[depth.dtype]))


@lru_cache(maxsize=8)
def _describe(camera: Camera, shape: tuple[int, int], words: int) -> tuple:
    """A RangeImage's fields after `depth`."""
    upright = camera.upright_pinhole(shape)
    image = RangeImage(
        np.empty(0),
        upright.fx,
        upright.fy,
        *upright.centre(shape),
        unit_mm=camera.depth_unit_mm,
        words=words,
        turns=camera.rotate // 90,
        mirrored=camera.mirrored,
        radial=camera.radial,
        sensor=SENSORS.index(camera.sensor) if camera.sensor else -1,
    )
    if camera.distortion and all(shape):
        image = image._replace(sources=read_only(camera.upright_sources(shape).ravel()))
    return image[1:]


@helper
def upright_shape(image: RangeImage) -> tuple[int, int]:
    """`RangeImage.shape`, for kernels."""
    height, width = image.depth.shape[0], image.depth.shape[1] >> (image.words >> 1)
    return (width, height) if image.turns & 1 else (height, width)


@helper
def pixel_index(position: f32) -> np.int32:
    """The whole part of a column or row. What is far outside any image, or NaN, gives -1."""
    return np.int32(position if (position >= f32(0)) & (position < f32(1e7)) else f32(-1))


@subroutine
def read_mm(
    image: RangeImage, columns: np.ndarray, rows: np.ndarray, count: int, z_mm: np.ndarray
) -> None:
    """Fill float32 `z_mm` with z at the first `count` upright pixels: 0 outside, or in a hole.

    It overwrites `columns` and `rows`, which are int32. Each step has a loop of its own, so that
    all but the fetching is vectorised.
    """
    height, width = upright_shape(image)
    if height == 0 or width == 0:
        for i in range(count):
            z_mm[i] = 0
        return
    origin, right, down = _steps(image, height, width)
    unit_mm = f32(image.unit_mm)
    if image.radial:
        cx, cy, per_fx, per_fy = f32(image.cx), f32(image.cy), f32(1 / image.fx), f32(1 / image.fy)
        for i in range(count):
            x, y = (f32(columns[i]) - cx) * per_fx, (f32(rows[i]) - cy) * per_fy
            z_mm[i] = unit_mm / np.sqrt(f32(1) + x * x + y * y)
    for i in range(count):
        column, row = columns[i], rows[i]
        inside = (np.uint32(column) < np.uint32(width)) & (np.uint32(row) < np.uint32(height))
        z_mm[i] = (z_mm[i] if image.radial else unit_mm) if inside else f32(0)
        columns[i] = np.int32(origin + row * down + column * right) if inside else np.int32(0)
    if len(image.sources):
        for i in range(count):
            rows[i] = image.sources[np.uint32(columns[i])]
        for i in range(count):
            z_mm[i] = z_mm[i] if rows[i] >= 0 else f32(0)
            columns[i] = max(rows[i], np.int32(0))
    pixels = image.depth.reshape(-1)
    if image.words == 1:
        for i in range(count):
            rows[i] = pixels[np.uint32(columns[i])]
        for i in range(count):
            z_mm[i] *= f32(rows[i])
    elif image.words == 2:
        _scale_by_reals(pixels.view(np.float32), columns, count, z_mm)
    else:
        _scale_by_reals(pixels.view(np.float64), columns, count, z_mm)


@helper
def _steps(image: RangeImage, height: int, width: int) -> tuple[np.int32, np.int32, np.int32]:
    """The flat index of the upright view's first pixel, and the steps to the right and down."""
    origin, right, down = 0, 1, width
    if not len(image.sources):
        if image.turns == 1:
            origin, right, down = (width - 1) * height, -height, 1
        elif image.turns == 2:
            origin, right, down = width * height - 1, -1, -width
        elif image.turns == 3:
            origin, right, down = height - 1, height, -1
        if image.mirrored:
            origin, right = origin + (width - 1) * right, -right
    return np.int32(origin), np.int32(right), np.int32(down)


@helper
def _scale_by_reals(pixels: np.ndarray, indices: np.ndarray, count: int, z_mm: np.ndarray) -> None:
    for i in range(count):
        z_mm[i] *= f32(pixels[np.uint32(indices[i])])
    for i in range(count):
        z_mm[i] = z_mm[i] if (z_mm[i] > f32(0)) & (z_mm[i] < f32(_FARTHEST_MM)) else f32(0)
