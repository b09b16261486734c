"""Depth files. Each format is one module with `read(path, options) -> Iterator[Frame]`."""

from depthmark.stream.formats.folders import find_files
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.formats.registry import is_recording, read_frames, stem

__all__ = ["ReadOptions", "find_files", "is_recording", "read_frames", "stem"]
