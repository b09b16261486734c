"""TIFF depth images, 16-bit or float. Each page is a frame."""

import logging
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from tifffile import TiffFile, TiffPage

from depthmark.calibration import InputError
from depthmark.stream.formats.checks import check_complete, check_size, library_errors
from depthmark.stream.formats.image import image_frame, why_not_depth_pixels
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.frame import Frame

# Both libraries also print each fault, which we report once, in one line.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)
getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # it moved in OpenCV 4.13


def read(path: Path, options: ReadOptions) -> Iterator[Frame]:
    """tifffile gives the headers, so that sizes are known first; OpenCV has the decompressors."""
    data = np.memmap(path, np.uint8, "r")
    with library_errors("a TIFF file"), TiffFile(path) as file:
        for page in (file.pages.first, *file.pages[1:]):
            _check(page.aspage(), len(data))
        count, compression = len(file.pages), file.pages.first.compression
    for index in range(count):
        with library_errors("a TIFF file"):
            done, images = cv2.imdecodemulti(data, cv2.IMREAD_UNCHANGED, range=(index, index + 1))
            if not done or images[0].ndim != 2:
                named = getattr(compression, "name", compression)
                raise InputError(f"page {index + 1} cannot be decoded; its compression is {named}")
        yield image_frame(images[0], options.camera, path, index)


def why_not_depth(path: Path) -> str | None:
    with library_errors("a TIFF file"), TiffFile(path) as file:
        return _why_not_depth(file.pages.first)


def _why_not_depth(page: TiffPage) -> str | None:
    return why_not_depth_pixels(page.samplesperpixel, np.dtype(page.dtype))


def _check(page: TiffPage, file_bytes: int) -> None:
    if why := _why_not_depth(page):
        raise InputError(why)
    check_size(page.imagelength, page.imagewidth)
    if page.is_tiled:
        check_size(page.tilelength, page.tilewidth)
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
    check_complete(file_bytes, max(ends), "bytes")
