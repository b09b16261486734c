"""Frames in, records out. Importing the client loads neither numba nor OpenCV."""

import logging

import lazy_loader

from depthmark.stream.output import make_printable

logging.getLogger("depthmark").addFilter(make_printable)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
