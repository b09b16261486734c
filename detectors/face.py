"""What a detector returns and a subscriber receives. Millimetres, in the camera's frame."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

# Left and right are the subject's.
LANDMARKS = (
    "exocanthion_right",
    "exocanthion_left",
    "pupil_right",
    "pupil_left",
    "endocanthion_right",
    "endocanthion_left",
    "alare_right",
    "alare_left",
    "cheilion_right",
    "cheilion_left",
    "pronasale",
    "nasion",
    "subnasale",
    "pogonion",
)
PRONASALE = LANDMARKS.index("pronasale")
APART_MM = 100.0  # a nose nearer than this to a face is that face's own chin or cheek


class Landmark(NamedTuple):
    """One point: `xyz` (3,), and `uv` (2,) as (column, row) in the input image.

    `measured` is false where the point is hidden or has no depth, so that its position comes from
    the face's shape. `error_mm` is its expected error, which the cascade method does not give.
    """

    xyz: np.ndarray
    uv: np.ndarray
    error_mm: float | None
    measured: bool


class Pose(NamedTuple):
    """Takes the head's frame to the camera's: `rotation` (3, 3) @ point + `translation` (3,).

    The rotation is the identity for an upright face that looks along -z, and equals scipy's
    `Rotation.from_euler("YXZ", [yaw, pitch, roll], degrees=True)`. The origin is the pronasale.
    """

    rotation: np.ndarray
    translation: np.ndarray

    @property
    def yaw(self) -> float:
        return math.degrees(math.atan2(self.rotation[0, 2], self.rotation[2, 2]))

    @property
    def pitch(self) -> float:
        return math.degrees(math.asin(max(-1.0, min(1.0, -self.rotation[1, 2]))))

    @property
    def roll(self) -> float:
        return math.degrees(math.atan2(self.rotation[1, 0], self.rotation[1, 1]))


class Crop(NamedTuple):
    """A face seen from the front: `depth` (h, w) float16 is z in the head's frame, in mm."""

    depth: np.ndarray
    mm_per_pixel: float

    @property
    def measured(self) -> np.ndarray:
        """Where (h, w) the camera saw the surface. Elsewhere `depth` is NaN."""
        return ~np.isnan(self.depth)


class Mesh(NamedTuple):
    """The face from brow to chin. Each of its `vertices` (n, 3) is the same place on every face.

    Where `measured` (n,) is false, a vertex comes from the face's shape. `triangles` (m, 3) are the
    same for every face.
    """

    vertices: np.ndarray
    measured: np.ndarray
    triangles: np.ndarray


@dataclass(slots=True, eq=False)
class Face:
    """One face in one frame. The cascade method gives no `pose`, `turn` or `quality`.

    `turn` is the angle in degrees between where the face points and the line to the camera.
    `quality`, from 0 to 1, says how good this view is for recognition. `crop`, `mesh`, `expression`
    and `signature` are None unless they are asked for. `expression` maps ARKit's names to weights
    from 0 to 1. `signature` (k,) is a unit vector, to compare with those of its `signature_model`.
    """

    id: int
    confidence: float
    pose: Pose | None
    landmarks: dict[str, Landmark]
    crop: Crop | None = None
    turn: float | None = None
    quality: float | None = None
    mesh: Mesh | None = None
    expression: dict[str, float] | None = None
    signature: np.ndarray | None = field(default=None, repr=False)  # biometric, so never logged
    signature_model: str | None = None
