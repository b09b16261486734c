"""From fitted shapes, in the upright camera's frame, to the faces that users get."""

import math
from collections.abc import Sequence

import numpy as np

from depthmark.calibration import Camera
from depthmark.detectors.cascades import CascadeFace
from depthmark.detectors.compiled import kernel
from depthmark.detectors.face import PRONASALE, Face, Landmark, Pose
from depthmark.detectors.fit.stage import Fit
from depthmark.detectors.range_image import RangeImage

_ON_SURFACE_MM = 6.0
_NEIGHBOUR_MM = 1.5
_COARSEST_TRAINED_MM = 3.3  # a pixel; on coarser ones the stages cannot judge their own error


def fitted_face(
    face_id: int,
    names: Sequence[str],
    fit: Fit,
    error_terms: tuple[float, float],
    image: RangeImage,
    camera: Camera,
) -> Face:
    """The Face for a `fit` whose points have `names`."""
    rotation, xyz, uv = np.empty((3, 3)), np.empty((len(names), 3)), np.empty((len(names), 2))
    errors_mm, measured = np.empty(len(names)), np.empty(len(names), bool)
    filled = rotation, xyz, uv, errors_mm, measured
    _tabulate(*image, *fit.shape, fit.errors_mm, *error_terms, *filled)
    nose_mm = xyz[PRONASALE].tolist()
    turn = math.degrees(math.acos(min(rotation[:, 2] @ nose_mm / math.hypot(*nose_mm), 1)))
    if camera.rotate or camera.distortion or camera.mirrored or camera.to_world:
        rotation = np.array(camera.to_world or np.eye(3))[:3, :3] @ camera.from_upright @ rotation
        xyz, uv = _in_input_frame(xyz, image, camera)
    landmarks = map(Landmark, xyz, uv, errors_mm.tolist(), measured.tolist())
    confidence = 0.5 + 0.5 * math.tanh(fit.log_odds / 2)
    pose = Pose(rotation, xyz[PRONASALE].copy())
    return Face(face_id, confidence, pose, dict(zip(names, landmarks, strict=True)), turn=turn)


def cascade_face(
    face_id: int, names: Sequence[str], found: CascadeFace, image: RangeImage, camera: Camera
) -> Face:
    """The Face for the cascades' points, which have `names`, less those that were not found."""
    present = np.isfinite(found.points[:, 2])
    xyz, uv = _in_input_frame(found.points[present], image, camera)
    kept = (name for name, there in zip(names, present, strict=True) if there)
    landmarks = {n: Landmark(p, q, None, True) for n, p, q in zip(kept, xyz, uv, strict=True)}
    return Face(face_id, found.confidence, None, landmarks)


def _in_input_frame(
    upright_xyz: np.ndarray, image: RangeImage, camera: Camera
) -> tuple[np.ndarray, np.ndarray]:
    xyz = upright_xyz @ camera.from_upright.T
    uv = camera.project(xyz, image.depth.shape[:: -1 if camera.rotate % 180 else 1])
    return camera.in_world(xyz), uv


@kernel
def _tabulate(
    depth: np.ndarray,
    fx: float,
    fy: float,
    cx: float,
    cy: float,
    unit_mm: float,
    axes: np.ndarray,
    points: np.ndarray,
    fit_errors_mm: np.ndarray,
    error_scale: float,
    error_floor_mm: float,
    rotation: np.ndarray,
    xyz: np.ndarray,
    uv: np.ndarray,
    errors_mm: np.ndarray,
    measured: np.ndarray,
) -> None:
    """Fill `rotation` (3, 3) from `axes`, and the arrays after it with each Landmark's fields."""
    for row in range(3):  # Gram-Schmidt, as smoothing and float32 leave the axes a little skew
        x, y, z = np.float64(axes[row, 0]), np.float64(axes[row, 1]), np.float64(axes[row, 2])
        for above in range(row):
            a, b, c = rotation[above, 0], rotation[above, 1], rotation[above, 2]
            along = a * x + b * y + c * z
            x, y, z = x - along * a, y - along * b, z - along * c
        length = np.sqrt(x * x + y * y + z * z)
        rotation[row, 0], rotation[row, 1], rotation[row, 2] = x / length, y / length, z / length
    height, width = depth.shape
    for n in range(len(points)):
        x, y, z = np.float64(points[n, 0]), np.float64(points[n, 1]), np.float64(points[n, 2])
        u, v = x / z * fx + cx, y / z * fy + cy
        coarseness = max(1.0, z / min(fx, fy) / _COARSEST_TRAINED_MM)
        errors_mm[n] = np.hypot(error_scale * fit_errors_mm[n], error_floor_mm) * coarseness
        # On a steep or noisy surface the pixel itself may miss, so its neighbours count too.
        on_surface = False
        for neighbour in range(9):
            column = u + 0.5 + (neighbour % 3 - 1) * _NEIGHBOUR_MM * fx / z
            line = v + 0.5 + (neighbour // 3 - 1) * _NEIGHBOUR_MM * fy / z
            inside = 0 <= column < width and 0 <= line < height
            surface_mm = depth[int(line), int(column)] * unit_mm if inside else 0.0
            if neighbour == 4 and surface_mm == 0:
                on_surface = False
                break
            if abs(surface_mm - z) < _ON_SURFACE_MM:
                on_surface = True
        xyz[n, 0], xyz[n, 1], xyz[n, 2], uv[n, 0], uv[n, 1], measured[n] = x, y, z, u, v, on_surface
