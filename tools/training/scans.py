"""Users' labelled scans, in the form that the trainers take."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from depthmark.calibration import Camera
from depthmark.detectors import LANDMARKS
from depthmark.detectors.model import fingerprint
from depthmark.detectors.range_image import RangeImage
from depthmark.tools.labels import LabelledFrame
from depthmark.tools.simulation.head_model import similarity
from depthmark.tools.simulation.scenes import Scene, compact_image

_HALF_CROP_MM = 150
_FEWEST_FOR_POSE = 4


class Scan(NamedTuple):
    """A crop around one labelled face, and its `labels` as points (3,) before the upright camera.

    The scene's points are the LANDMARKS, NaN where they are unlabelled, and its pose is not known
    yet. The labels `in_pixels` have only the depth of the surface there.
    """

    scene: Scene
    labels: dict[str, np.ndarray]
    in_pixels: frozenset[str]
    subject: str
    sensor: str | None
    fingerprint: str

    def with_points(self, names: Sequence[str]) -> Scene:
        """The scene, with `names` for its points."""
        points = np.array([self.labels.get(name, (np.nan,) * 3) for name in names], np.float32)
        known = np.isfinite(points[:, 2])
        return self.scene._replace(points=points, visible=known, covered=np.zeros_like(known))


def scan_of(labelled: LabelledFrame) -> Scan | None:
    """None if no label is on a measured surface."""
    frame, camera = labelled.frame, labelled.frame.camera
    z_mm = camera.points(frame.depth)[..., 2]
    in_pixels = frozenset(name for name, label in labelled.labels.items() if len(label) == 2)
    lifted = labelled.labels | {
        name: _lifted(labelled.labels[name], z_mm, camera) for name in in_pixels
    }
    labels = {name: xyz @ camera.from_upright for name, xyz in lifted.items() if xyz[2] > 0}
    if not labels:
        return None
    image = _cropped(*camera.upright(z_mm), np.mean(list(labels.values()), axis=0))
    nothing = np.empty(0)
    scene = Scene(image, nothing, nothing, nothing, np.eye(3), 1.0, "scan")
    scan = Scan(scene, labels, in_pixels, labelled.subject, camera.sensor, fingerprint(frame.depth))
    return scan._replace(scene=scan.with_points(LANDMARKS))


def posed(scenes: Sequence[Scene], mean_points: np.ndarray) -> list[Scene]:
    """The `scenes` whose labels fix a pose, with that pose and the mean face's other points."""
    result = []
    for scene in scenes:
        known = scene.visible
        if known.sum() >= _FEWEST_FOR_POSE and np.ptp(mean_points[known, :2], axis=0).min() > 20:
            rotation, size, offset_mm = similarity(mean_points[known], scene.points[known])
            guesses = size * mean_points @ rotation.T + offset_mm
            points = np.where(known[:, None], scene.points, guesses)
            result.append(scene._replace(points=points, rotation=rotation, size=size))
    return result


def split_by_subject(
    scans: Sequence[Scan], held_share: float, rng: np.random.Generator
) -> tuple[list[Scan], list[Scan]]:
    """Scans to learn from, and about `held_share` of the subjects' scans. Nobody is in both."""
    subjects = rng.permutation(sorted({scan.subject for scan in scans})).tolist()
    count = min(max(round(held_share * len(subjects)), held_share > 0), len(subjects) - 1)
    held = set(subjects[:count])
    return [s for s in scans if s.subject not in held], [s for s in scans if s.subject in held]


def _lifted(uv: np.ndarray, z_mm: np.ndarray, camera: Camera) -> np.ndarray:
    """The point (3,) on the surface at `uv`, looking further out if that is in a hole."""
    column, row = np.round(uv).astype(int)
    for reach in (1, 4, 10):
        near = z_mm[max(row - reach, 0) : max(row + reach + 1, 0)]
        near = near[:, max(column - reach, 0) : max(column + reach + 1, 0)]
        if (valid := near[np.isfinite(near)]).size:
            return camera.unproject(uv, np.median(valid), z_mm.shape)
    return np.full(3, np.nan)


def _cropped(z_mm: np.ndarray, camera: Camera, centre_mm: np.ndarray) -> RangeImage:
    """What lies around `centre_mm` in `z_mm` (h, w), which an upright pinhole `camera` saw."""
    corners_mm = centre_mm + np.outer((-1, 1), (_HALF_CROP_MM, _HALF_CROP_MM, 0))
    corners = camera.project(corners_mm, z_mm.shape)
    (left, top), (right, bottom) = np.maximum(corners, 0).astype(int).tolist()
    cx, cy = camera.centre(z_mm.shape)
    camera = replace(camera, cx=cx - left, cy=cy - top, radial=False)
    return compact_image(z_mm[top:bottom, left:right], camera)
