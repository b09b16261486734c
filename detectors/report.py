"""From fitted shapes, in the upright camera's frame, to the faces that users get."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from depthmark.calibration import Camera
from depthmark.detectors.cascades import CascadeFace
from depthmark.detectors.compiled import entry, helper, three
from depthmark.detectors.face import LANDMARKS, PRONASALE, Face, Landmark, Pose
from depthmark.detectors.fit.model import ShapeFit
from depthmark.detectors.fit.shape import Shape
from depthmark.detectors.fit.stage import Fit
from depthmark.detectors.on_surface import mark_measured
from depthmark.detectors.range_image import RangeImage
from depthmark.detectors.surface.quality import quality_of

_COARSEST_TRAINED_MM = 3.3  # a pixel; on coarser ones the stages cannot judge their own error
_STEEPNESS = 5  # of confidence, since a face's true error is within a third of the expected one
_DEFAULT_POINTS = len(LANDMARKS)


class _Table(NamedTuple):
    """A face's `rotation` (3, 3), and each field of its n Landmarks."""

    rotation: np.ndarray
    xyz: np.ndarray
    uv: np.ndarray
    errors_mm: np.ndarray
    measured: np.ndarray


def fitted_face(
    face_id: int, names: Sequence[str], fit: Fit, model: ShapeFit, image: RangeImage, camera: Camera
) -> Face:
    """The Face for a `fit` whose points have `names`."""
    count, thresholds = len(names), model.thresholds
    rotation, xyz, uv, errors_mm, measured = table = _Table(
        np.empty((3, 3)),
        np.empty((count, 3)),
        np.empty((count, 2)),
        np.empty(count),
        np.empty(count, bool),
    )
    doubts, error_terms = (fit.errors_mm, fit.hidden), fit.error_terms or model.error_terms
    turn, mean_mm, quality = _tabulate(image, fit.shape, doubts, error_terms, table)
    if camera.rotate or camera.distortion or camera.mirrored or camera.to_world:
        rotation, xyz, uv = _in_input_frame(rotation, xyz, image, camera)
    landmarks = map(Landmark, xyz, uv, errors_mm.tolist(), measured.tolist())
    is_face = 0.5 + 0.5 * math.tanh(fit.log_odds / 2)
    confidence = is_face / (1 + (mean_mm / thresholds.close_mm) ** _STEEPNESS)
    pose = Pose(rotation, xyz[PRONASALE].copy())
    by_name = dict(zip(names, landmarks, strict=True))
    return Face(face_id, confidence, pose, by_name, None, turn, quality)


def cascade_face(
    face_id: int, names: Sequence[str], found: CascadeFace, image: RangeImage, camera: Camera
) -> Face:
    """The Face for the cascades' points, which have `names`, less those that were not found."""
    present = np.isfinite(found.points[:, 2])
    _, xyz, uv = _in_input_frame(np.eye(3), found.points[present], image, camera)
    kept = (name for name, there in zip(names, present, strict=True) if there)
    landmarks = {n: Landmark(p, q, None, True) for n, p, q in zip(kept, xyz, uv, strict=True)}
    return Face(face_id, found.confidence, None, landmarks)


def _in_input_frame(
    rotation: np.ndarray, upright_xyz: np.ndarray, image: RangeImage, camera: Camera
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A `rotation` (3, 3) and points (n, 3) of the upright camera as users get them, and pixels."""
    xyz = upright_xyz @ camera.from_upright.T
    rotation, uv = camera.from_upright @ rotation, camera.project(xyz, image.stored_shape)
    if camera.to_world:
        rotation = np.array(camera.to_world)[:3, :3] @ rotation
    return rotation, camera.in_world(xyz), uv


@entry
def _tabulate(
    image: RangeImage,
    shape: Shape,
    doubts: tuple[np.ndarray, np.ndarray],
    error_terms: tuple[float, float],
    table: _Table,
) -> tuple[float, float, float]:
    """Fill `table`. Returns the face's turn, its default points' mean error, and its quality."""
    (errors_mm, hidden), (scale, floor_mm), xyz = doubts, error_terms, table.xyz
    _orthonormalise(shape.axes, table.rotation)
    for n in range(len(xyz)):
        xyz[n, 0], xyz[n, 1], xyz[n, 2] = three(shape.points, n)
    mark_measured(image, xyz, table.measured)
    for n in range(len(xyz)):
        table.measured[n] &= hidden[n] < 0
    mean_mm = 0.0
    for n in range(len(xyz)):
        x, y, z = three(xyz, n)
        table.uv[n, 0], table.uv[n, 1] = x / z * image.fx + image.cx, y / z * image.fy + image.cy
        coarseness = max(1.0, z / min(image.fx, image.fy) / _COARSEST_TRAINED_MM)
        table.errors_mm[n] = np.sqrt((scale * errors_mm[n]) ** 2 + floor_mm**2) * coarseness
        mean_mm += table.errors_mm[n] / _DEFAULT_POINTS if n < _DEFAULT_POINTS else 0
    (x, y, z), inward = three(xyz, PRONASALE), table.rotation[:, 2]
    facing = (inward[0] * x + inward[1] * y + inward[2] * z) / np.sqrt(x * x + y * y + z * z)
    quality = quality_of(xyz, errors_mm, table.measured, facing)
    return np.degrees(np.arccos(min(max(facing, -1), 1))), mean_mm, quality


@helper
def _orthonormalise(axes: np.ndarray, rotation: np.ndarray) -> None:
    """Gram-Schmidt, as smoothing and float32 leave the axes a little skew."""
    for row in range(3):
        x, y, z = np.float64(axes[row, 0]), np.float64(axes[row, 1]), np.float64(axes[row, 2])
        for above in range(row):
            a, b, c = three(rotation, above)
            along = a * x + b * y + c * z
            x, y, z = x - along * a, y - along * b, z - along * c
        length = np.sqrt(x * x + y * y + z * z)
        rotation[row, 0], rotation[row, 1], rotation[row, 2] = x / length, y / length, z / length
