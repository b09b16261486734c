"""What a user may say about how files are to be read."""

from dataclasses import dataclass
from pathlib import Path

from depthmark.calibration import Camera, InputError
from depthmark.stream.frame import MM_PER_UNIT, UNKNOWN_UNIT


@dataclass(frozen=True)
class ReadOptions:
    """Each file takes those that apply to it, so that one value serves a mixed folder.

    `camera` replaces an image's camera file, or a recording's own camera. `rotate` replaces any
    camera's mounting. `unit` is that of a mesh or cloud: "mm", "cm", "m", "in" or "unknown".
    `topic` is the depth topic of a ROS recording. `model` finds the side of a mesh that has a face.
    """

    camera: Camera | None = None
    rotate: int | None = None
    unit: str | None = None
    topic: str | None = None
    model: Path | None = None

    def __post_init__(self) -> None:
        if self.unit not in (None, *MM_PER_UNIT, UNKNOWN_UNIT):
            raise InputError(f"the unit must be mm, cm, m, in or unknown, not {self.unit!r}")
