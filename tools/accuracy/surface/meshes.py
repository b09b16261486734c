"""How near the mesh lies to the true surface of real scans."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from trimesh.triangles import closest_point

from depthmark.detectors import Detector, Face, Tracker
from depthmark.stream.faces import find_faces
from depthmark.stream.formats import read_frames
from depthmark.stream.formats.mesh import read_mesh
from depthmark.tools.accuracy.ordeals import ALIGNED_CAMERA
from depthmark.tools.accuracy.trials import VGA
from depthmark.tools.simulation.sensors import soft_stereo
from depthmark.tools.simulation.studio import Sitter, photograph
from depthmark.tools.simulation.surface import Surface

INNER_MM = 60.0  # from the nose tip, seen from the front: the eyes, brows, nose, cheeks and mouth

_FRAMES = 30
_NEARBY_TRIANGLES = 24


class Scan:
    """A mesh file in millimetres, as a `sitter` who faces the camera, and its `face`."""

    def __init__(self, path: Path, detector: Detector) -> None:
        vertices, triangles = read_mesh(path)
        (self.face,) = find_faces(next(read_frames(path)), detector)
        assert self.face.pose
        self._rotation, self._nose_mm = self.face.pose
        surface = Surface((vertices - self._nose_mm) @ self._rotation, triangles)
        self.sitter = Sitter(surface, {"pronasale": np.zeros(3)})
        mean_mm = detector.surface.modes.mean_mm
        nose_mm = mean_mm[list(self.face.landmarks).index("pronasale")]
        self._inner = np.linalg.norm((mean_mm - nose_mm)[:, :2], axis=1) < INNER_MM

    def clean_error_mm(self) -> float:
        return self.error_mm(self.face, self.sitter.surface.moved(self._rotation, self._nose_mm))

    def error_mm(self, face: Face, truth: Surface) -> float:
        """The mean distance of the inner face's vertices, measured or not, from `truth`."""
        assert face.mesh
        return float(distances_mm(face.mesh.vertices[self._inner], truth).mean())


def distances_mm(points_mm: np.ndarray, surface: Surface) -> np.ndarray:
    """How far (n,) each of `points_mm` (n, 3) is from `surface`."""
    corners_mm = surface.vertices[surface.triangles]
    tree = KDTree(corners_mm.mean(axis=1), balanced_tree=False, compact_nodes=False)
    nearby_mm = corners_mm[tree.query(points_mm, _NEARBY_TRIANGLES)[1].ravel()]
    points_mm = points_mm.repeat(_NEARBY_TRIANGLES, axis=0)
    gaps_mm = np.linalg.norm(closest_point(nearby_mm, points_mm) - points_mm, axis=1)
    return np.nanmin(gaps_mm.reshape(-1, _NEARBY_TRIANGLES), axis=1)


def measurements(detector: Detector, folder: Path, trials: int) -> Iterator[tuple[str, str]]:
    """What was measured on the meshes in `folder`, and the result. `detector` gives meshes."""
    scans = [Scan(path, detector) for path in sorted(folder.glob("*.ply"))]
    rng = np.random.default_rng(15)
    yield "Clean scans", f"{np.mean([scan.clean_error_mm() for scan in scans]):.2f} mm"
    for title, frames, count in (("one frame", 1, 4 * trials), ("a turning head", _FRAMES, trials)):
        outcomes = [_soft_trial(s, detector, frames, rng) for s in scans for _ in range(count)]
        errors_mm, ids = np.transpose(outcomes)
        found = f"{np.isfinite(errors_mm).sum()} of {len(errors_mm)} found"
        kept = f", {np.sum(ids == 1)} with their first id" if frames > 1 else ""
        yield f"Soft stereo, {title}", f"{np.nanmean(errors_mm):.2f} mm ({found}{kept})"


def _soft_trial(
    scan: Scan, detector: Detector, frames: int, rng: np.random.Generator
) -> tuple[float, int]:
    """The error and id in the last of some `frames`, in which the head turns from the far side."""
    nose_mm, angles = (0, 0, rng.uniform(600, 900)), rng.uniform(-1, 1, 3) * (40, 15, 10)
    sensor = soft_stereo(rng.uniform(4, 7), nose_mm[2] / ALIGNED_CAMERA.fx)
    tracker, start = Tracker(detector), np.array([-40 * np.sign(angles[0]), 0, 0])
    for number, posture in enumerate(np.linspace(angles, start, frames)[::-1]):
        posed = scan.sitter.posed(nose_mm, posture)
        depth = photograph([posed], sensor, ALIGNED_CAMERA, VGA, rng)
        faces = tracker.update(depth, ALIGNED_CAMERA, number / _FRAMES)
    return (scan.error_mm(faces[0], posed.surface), faces[0].id) if faces else (np.nan, 0)
