"""16-bit PNG depth images."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ImageMode
from PIL.PngImagePlugin import PngImageFile

from depthmark.calibration import InputError
from depthmark.stream.formats.checks import check_size, library_errors
from depthmark.stream.formats.image import image_frame, why_not_depth_pixels
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.frame import Frame


def read(path: Path, options: ReadOptions) -> Iterator[Frame]:
    with library_errors("a PNG file"), PngImageFile(path) as image:
        if why := _why_not_depth(image):
            raise InputError(why)
        check_size(image.height, image.width)
        image.verify()  # the checksums, which decoding does not look at
    with library_errors("a PNG file"), PngImageFile(path) as image:
        pixels = np.asarray(image)
    yield image_frame(pixels, options.camera, path)


def why_not_depth(path: Path) -> str | None:
    with library_errors("a PNG file"), PngImageFile(path) as image:
        return _why_not_depth(image)


def _why_not_depth(image: PngImageFile) -> str | None:
    mode = ImageMode.getmode(image.mode)
    return why_not_depth_pixels(len(mode.bands), np.dtype(mode.typestr))
