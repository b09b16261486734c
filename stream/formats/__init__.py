"""Depth files. Each format is one module with `read(path, camera) -> Iterator[Frame]`."""

from depthmark.stream.formats.folders import find_files
from depthmark.stream.formats.registry import is_recording, read_frames, stem

__all__ = ["find_files", "is_recording", "read_frames", "stem"]
