"""Whether a face that reappears has the shape of the one that was lost."""

import numpy as np

from depthmark.detectors.face import LANDMARKS
from depthmark.detectors.fit.probes import PATCH_SIDE, PROBES, Patches
from depthmark.detectors.fit.shape import Shape
from depthmark.detectors.fit.stage import Fit
from depthmark.detectors.range_image import RangeImage

_SAME_FACE_MM = 0.55
_PER_ERROR = 0.15  # what a noisy frame may add to that, for each millimetre of the fit's error

# Brow, eyes, nose and cheekbones, which expressions move least.
_STEADY_POINTS = [i for i, name in enumerate(LANDMARKS) if not name.startswith(("cheil", "pogon"))]
_MEMORY = 0.8
_PAIRING = np.eye(PATCH_SIDE // 2, dtype=np.float32).repeat(2, axis=0) / 2
_POOLING = np.kron(_PAIRING, _PAIRING)


class Likeness:
    """A running mean of how far one face's upper surface lies from the mean face's.

    It is kept for cells of two by two probes, which halves a sensor's noise.
    """

    def __init__(self, patches: Patches) -> None:
        self._patches = patches
        places_mm = patches.probes[:, :2] + patches.mean_points[patches.anchors, :2, None]
        x, y = (_pooled(places_mm[:, axis]) for axis in range(2))
        self._steady = (np.abs(x) < 55) & (y > -68) & (y < 18)
        self._plane = np.column_stack([x, y, np.ones_like(x)])[self._steady]
        self._total_mm = self._weight = self._plane[:, 0] * 0
        self._error_mm = 0.0

    def add(self, image: RangeImage, fit: Fit) -> None:
        """Take in one face's `fit`."""
        patches, shape = self._patches, fit.shape
        # The mean face keeps its own size, since size tells people apart too.
        rotation = shape.axes / np.linalg.norm(shape.axes[0])
        points = patches.mean_points @ rotation.T
        points += (shape.points - points)[_STEADY_POINTS].sum(axis=0) / len(_STEADY_POINTS)
        features = patches.features(image, Shape(rotation, points))[:-1]
        distances_mm = features[:, :PROBES] * patches.softness_mm[:, None] / 2
        seen = (features[:, PROBES:] == 0) & (distances_mm != 0)
        self._total_mm = _MEMORY * self._total_mm + _pooled(seen * distances_mm)[self._steady]
        self._weight = _MEMORY * self._weight + _pooled(seen)[self._steady]
        self._error_mm = float(fit.errors_mm[_STEADY_POINTS].sum()) / len(_STEADY_POINTS)

    def difference(self, other: "Likeness") -> float:
        """How far the surfaces lie apart, against what one face would show: under 1 is the same."""
        both = (self._weight > 0.6) & (other._weight > 0.6)
        if both.mean() < 0.3:
            return np.inf
        own_mm, others_mm = (one._total_mm[both] / one._weight[both] for one in (self, other))
        gaps_mm, plane = own_mm - others_mm, self._plane[both]
        gaps_mm -= plane @ np.linalg.lstsq(plane, gaps_mm)[0]  # a tilt is an error of pose
        allowed_mm = _SAME_FACE_MM + _PER_ERROR * min(other._error_mm, 3)
        return float(np.abs(gaps_mm).mean()) / allowed_mm


def _pooled(values: np.ndarray) -> np.ndarray:
    """The mean (g × 16,) of each two by two of the probes' `values` (g, PROBES)."""
    return (values @ _POOLING).ravel()
