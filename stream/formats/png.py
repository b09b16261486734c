"""16-bit PNG depth images."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ImageMode
from PIL.PngImagePlugin import PngImageFile

from depthmark.calibration import InputError
from depthmark.stream.formats.checks import check_size, library_errors
from depthmark.stream.formats.image import image_frame, why_not_depth_pixels
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.frame import Frame


def read(path: Path, options: ReadOptions) -> Iterator[Frame]:
    if path.with_suffix(".raw").exists() and (why := why_not_depth(path)):
        raise InputError(why)
    with path.open("rb") as file:
        pixels = decode(file)
    yield image_frame(pixels, options.camera, path)


def decode(file: BinaryIO) -> np.ndarray:
    """The pixels (h, w) of a PNG that can hold depth."""
    with library_errors("a PNG file"):
        image = PngImageFile(file)
        if why := _why_not_depth(image):
            raise InputError(why)
        check_size(image.height, image.width)
        image.verify()  # the checksums, which decoding does not look at
        file.seek(0)
        return np.array(PngImageFile(file))


def why_not_depth(path: Path) -> str | None:
    with library_errors("a PNG file"), PngImageFile(path) as image:
        why = _why_not_depth(image)
    if why and (raw := path.with_suffix(".raw")).exists():  # the RealSense Viewer saves both
        return f"a picture, which holds no distances; those of a snapshot are in {raw.name}"
    return why


def _why_not_depth(image: PngImageFile) -> str | None:
    mode = ImageMode.getmode(image.mode)
    return why_not_depth_pixels(len(mode.bands), np.dtype(mode.typestr))
