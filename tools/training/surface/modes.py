"""The modes of the surface model, and the matrices with which they are fitted."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial import KDTree

from depthmark.detectors import LANDMARKS
from depthmark.detectors.fit.shape import LEVER_MM, Shape
from depthmark.detectors.range_image import range_image
from depthmark.detectors.surface import layout as at
from depthmark.detectors.surface.fitting import LANDMARK_WEIGHT, SAMPLE_WEIGHT, TAP_SPACING_MM
from depthmark.detectors.surface.heights import read_heights
from depthmark.detectors.surface.modes import Modes, by_axis
from depthmark.tools.discovery.surface import TriangleMesh, spread_evenly
from depthmark.tools.simulation.head_model import HeadModel
from depthmark.tools.training.surface.sittings import Sitting

ORIGIN_MM = np.array([0, -5, 35], np.float32)  # the middle of the face, about which it turns
_ROWS = 896
_USUAL_TRUST = 0.3  # the mean of a sample's trust, in a frontal or turned view


def moving_modes(heads: HeadModel) -> list[int]:
    """The head model's expressions that move the skin, which a glance hardly does."""
    return [i for i, name in enumerate(heads.expression_names) if not name.startswith("eyeLook")]


class Shapes:
    """How the faces `crowd_mm` (p, n, 3) differ, and the `moving` ones of `expressions_mm`."""

    def __init__(
        self,
        crowd_mm: np.ndarray,
        expressions_mm: np.ndarray,
        moving: list[int],
        triangles: np.ndarray,
    ) -> None:
        self._expressions_mm, self._moving, self._triangles = expressions_mm, moving, triangles
        mean_mm = crowd_mm.mean(axis=0)
        twins = KDTree(mean_mm).query(mean_mm * (-1, 1, 1))[1]
        crowd_mm = np.concatenate([crowd_mm, crowd_mm[:, twins] * np.array([-1, 1, 1], np.float32)])
        self._mean_mm = (crowd_mm.mean(axis=0) - ORIGIN_MM).astype(np.float32)
        self._normals = TriangleMesh(self._mean_mm, triangles).normals.astype(np.float32)
        frontal = np.flatnonzero(self._normals[:, 2] < 0)
        places = np.hstack([self._mean_mm, 3 * self._normals])[frontal]
        self._samples = np.sort(frontal[spread_evenly(places, _ROWS - at.COORDINATES)])

        # The identity's modes are those that most change what the fit can see.
        changes_mm = crowd_mm - ORIGIN_MM - self._mean_mm
        spreads, directions = _principal(self._seen(changes_mm), at.length(at.IDENTITY) - 1)
        self._to_identity = directions.T / spreads
        weights = self._seen(changes_mm) @ self._to_identity
        self._identities_mm = np.tensordot(weights.T, changes_mm, 1) / len(weights)

    def weights_of(self, sitting: Sitting) -> np.ndarray:
        """The true IDENTITY of a sitter, without its SIZE, and then their EXPRESSION."""
        own_mm = self._seen(sitting.person.vertices - ORIGIN_MM - self._mean_mm)
        expression = sitting.weights[self._moving] / at.EXPRESSION_SPREAD
        return np.append(own_mm @ self._to_identity, expression)

    def is_neutral(self, sitting: Sitting) -> bool:
        return bool(sitting.weights[self._moving].max() < 0.01)

    def modes(self, sittings: Iterable[Sitting]) -> Modes:
        """All of the modes, with those for the commonest faults of the sensors in `sittings`."""
        mean_mm, normals = self._mean_mm, self._normals
        moves_mm = np.zeros((at.MODES, *mean_mm.shape), np.float16)
        turns = [np.cross(axis, mean_mm) / LEVER_MM for axis in np.eye(3)]
        shifts = [np.broadcast_to(axis, mean_mm.shape) for axis in np.eye(3)]
        moves_mm[at.POSE] = at.POSE_MM * np.array([*turns, mean_mm / LEVER_MM, *shifts])
        moves_mm[at.SIZE + 1 : at.IDENTITY.stop] = self._identities_mm
        moves_mm[at.EXPRESSION] = at.EXPRESSION_SPREAD * self._expressions_mm[self._moving]
        landmarks = _landmark_modes(moves_mm)  # which a sensor's faults do not move
        spreads, faults = _principal(
            np.array([*map(self._faults_mm, sittings)]), at.length(at.SENSOR)
        )
        moves_mm[at.SENSOR] = (spreads[:, None] * faults)[..., None] * normals
        heights = self._seen(moves_mm)[:, : len(self._samples)].astype(float)

        from_landmarks = LANDMARK_WEIGHT * landmarks @ landmarks.T + np.eye(at.MODES)
        start = LANDMARK_WEIGHT * np.linalg.solve(from_landmarks, landmarks).T
        # The fit begins with its origin at the first landmark.
        biases = (mean_mm[0] - mean_mm[: at.REGIONS]).ravel() @ start
        biases[at.POSE][-3:] -= mean_mm[0] / at.POSE_MM
        normal_matrix = from_landmarks + _USUAL_TRUST * SAMPLE_WEIGHT * heights @ heights.T
        return Modes(
            mean_mm=mean_mm,
            moves_mm=moves_mm,
            normals=normals,
            triangles=self._triangles,
            regions=KDTree(mean_mm[: at.REGIONS]).query(mean_mm)[1].astype(np.int32),
            samples=self._samples,
            rows=np.hstack([heights, landmarks]).astype(np.float32),
            start=np.vstack([start, biases]).astype(np.float32),
            steer=np.linalg.inv(normal_matrix).astype(np.float32),
        )

    def _seen(self, moves_mm: np.ndarray) -> np.ndarray:
        """The fit's rows (..., s + COORDINATES) for moves (..., n, 3) of the vertices."""
        heights_mm = np.vecdot(moves_mm[..., self._samples, :], self._normals[self._samples])
        landmarks_mm = moves_mm[..., : at.REGIONS, :].reshape(*moves_mm.shape[:-2], at.COORDINATES)
        return np.concatenate([heights_mm, landmarks_mm], axis=-1)

    def _faults_mm(self, sitting: Sitting) -> np.ndarray:
        """How far (n,) the sensor's surface lies above the true one."""
        true_mm = sitting.person.vertices + np.tensordot(sitting.weights, self._expressions_mm, 1)
        image, points = range_image(sitting.depth, sitting.camera), by_axis(true_mm - ORIGIN_MM)
        normals, spacing_mm = by_axis(self._normals), np.float32(TAP_SPACING_MM)
        heights = read_heights(image, true_pose(sitting), points, normals, spacing_mm)
        return heights.mm.clip(-4, 4) * (heights.facing > 0.2)


def true_pose(sitting: Sitting) -> Shape:
    origin_mm = sitting.origin_mm + sitting.axes @ ORIGIN_MM
    return Shape(sitting.axes.astype(np.float32), origin_mm[None].astype(np.float32))


def _landmark_modes(modes: np.ndarray) -> np.ndarray:
    """The modes at the landmarks, with the ways in which labellers and sensors move them all."""
    moves_mm = modes[:, : at.REGIONS].astype(float)
    lower, deeper, wider = moves_mm[at.LABELLING]
    lower[:, 1], deeper[:, 2] = 1.5, 2
    wider[LANDMARKS.index("exocanthion_right")] = -3, 0, 2
    wider[LANDMARKS.index("exocanthion_left")] = 3, 0, 2
    return moves_mm.reshape(at.MODES, at.COORDINATES)


def _principal(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The RMS sizes (count,) of `rows` (r, d) along their main directions (count, d)."""
    squares, directions = np.linalg.eigh(rows.T @ rows / len(rows))
    return np.sqrt(squares[::-1][:count]), directions.T[::-1][:count]
