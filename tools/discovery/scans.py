"""A training set from unregistered range scans of faces, as the paper makes one from FRGC."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from depthmark.calibration import Camera
from depthmark.detectors import LANDMARKS, Detector, Pose
from depthmark.stream.faces import find_faces
from depthmark.stream.formats import ReadOptions, find_files, read_frames
from depthmark.stream.frame import Frame
from depthmark.tools.discovery.icp import Target
from depthmark.tools.discovery.surface import sheet, spread_evenly
from depthmark.tools.discovery.training_set import TrainingSet, require_enough
from depthmark.tools.labels.frames import unplaced
from depthmark.tools.progress import progress_bars

log = logging.getLogger("depthmark")

GRID_MM = 2.0  # of the mean depth, from which the template's vertices are drawn
HOLE_MM = 3.0  # a vertex with no point this near, in (x, y), lies over a hole
SPIKE_MM = 8.0
MOST_POINTS = 30_000
ICP_POINTS = 1500
ICP_ROUNDS = 2
# ICP takes the points this near the nose tip, and above the lips. Hair and jaws would drag it.
RIGID_MM, LIPS_BELOW_MM = 70.0, 15.0
IN_PLACE = Pose(np.eye(3), np.zeros(3))


def load_scans(
    folder: Path,
    detector: Detector,
    camera: Camera | ReadOptions | None = None,
    vertices: int = 2000,
    crop_mm: float = 100.0,
) -> TrainingSet:
    """The clearest face in the first frame of each file under `folder`, in the head's frame."""
    crops, landmarks = [], []
    with progress_bars() as bars:
        for path in bars.track(find_files([folder]), description="Finding nose tips"):
            frame = next(map(unplaced, read_frames(path, camera)), None)
            faces = find_faces(frame, detector) if frame else []
            face = max(faces, key=lambda face: face.confidence, default=None)
            if frame is None or face is None or face.pose is None:
                log.warning("Left out %r, which shows no face.", str(path))
                continue
            crops.append(crop_face(frame, face.pose, crop_mm))
            xyz = np.array([face.landmarks[name].xyz for name in LANDMARKS])
            landmarks.append((xyz - face.pose.translation) @ face.pose.rotation)
    require_enough(len(crops), f"scans with a face in {folder}")
    training = register_crops(crops, vertices, crop_mm)
    nearest = KDTree(training.template.vertices).query(np.mean(landmarks, axis=0))[1]
    return replace(training, anatomical=dict(zip(LANDMARKS, nearest.tolist(), strict=True)))


def crop_face(frame: Frame, pose: Pose, crop_mm: float) -> np.ndarray:
    """The points (n, 3) within `crop_mm` of the nose tip, but for spikes, in the head's frame."""
    points = frame.camera.points(frame.depth).astype(np.float32)
    depth_mm = np.nan_to_num(points[..., 2])
    points = points[np.abs(points[..., 2] - cv2.medianBlur(depth_mm, 5)) < SPIKE_MM]
    points = points[np.linalg.norm(points - pose.translation, axis=1) <= crop_mm]
    return ((_at_most(points, MOST_POINTS) - pose.translation) @ pose.rotation).astype(np.float32)


def register_crops(crops: Sequence[np.ndarray], vertices: int, crop_mm: float) -> TrainingSet:
    """Put roughly aligned `crops`, each (n, 3), into correspondence.

    Each is brought onto their mean by ICP. The template averages their depths, and each of its
    vertices corresponds to a crop's closest point in (x, y).
    """
    with progress_bars() as bars:
        for _ in range(ICP_ROUNDS):
            target = Target(sheet(_mean_depth(crops, crop_mm)))
            crops = [_aligned(crop, target) for crop in bars.track(crops, description="Aligning")]
    mean = _mean_depth(crops, crop_mm)
    template = sheet(mean[spread_evenly(mean, vertices, first=[int(mean[:, 2].argmin())])])
    shapes = np.array([_corresponding(crop, template.vertices) for crop in crops])
    return TrainingSet("scans", shapes, template, view=np.eye(3), anatomical={})


def _aligned(crop: np.ndarray, target: Target) -> np.ndarray:
    rigid = crop[(np.linalg.norm(crop, axis=1) < RIGID_MM) & (crop[:, 1] < LIPS_BELOW_MM)]
    pose = target.align(_at_most(rigid, ICP_POINTS), IN_PLACE, steps=6).pose
    return (crop @ pose.rotation.T + pose.translation).astype(np.float32)


def _mean_depth(crops: Sequence[np.ndarray], crop_mm: float) -> np.ndarray:
    """Points (n, 3) on a grid in (x, y), wherever at least half of the crops have depth."""
    steps = np.arange(-(crop_mm // GRID_MM), crop_mm // GRID_MM + 1) * GRID_MM
    grid = np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2)
    total_mm, counts = np.zeros(len(grid)), np.zeros(len(grid))
    for crop in crops:
        seen, closest = _closest_in_xy(crop, grid)
        total_mm[seen] += closest[:, 2]
        counts += seen
    common = counts >= len(crops) / 2
    return np.column_stack([grid[common], total_mm[common] / counts[common]])


def _corresponding(crop: np.ndarray, template: np.ndarray) -> np.ndarray:
    """The crop's point (V, 3) for each vertex. The template's shape fills the holes."""
    seen, closest = _closest_in_xy(crop, template[:, :2])
    shape = template.copy()
    shape[seen] = closest
    beside = KDTree(template[seen]).query(template[~seen])[1]
    shape[~seen, 2] += (closest - template[seen])[beside, 2]
    return shape


def _closest_in_xy(crop: np.ndarray, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of `xy` (n, 2) have a point of the crop close by, and those points."""
    tree = KDTree(crop[:, :2], balanced_tree=False)
    gaps_mm, closest = tree.query(xy, distance_upper_bound=HOLE_MM)
    seen = np.isfinite(gaps_mm)
    return seen, crop[closest[seen]]


def _at_most(points: np.ndarray, count: int) -> np.ndarray:
    return points[:: len(points) // count + 1]
