"""The distances between which a camera can see a face.

`python -m depthmark.tools.accuracy.ranges` measures them in simulation, beside this rule's.
"""

import math
from typing import NamedTuple

import numpy as np

from depthmark.calibration import Camera

# A face is lost where pixel / COARSEST_PIXEL_MM and noise / WORST_NOISE_MM add up to 1 in squares.
COARSEST_PIXEL_MM = 3.8
WORST_NOISE_MM = 4.4

_NEAREST_MM = 200.0  # that the detector is made for
_FACE_MM = 170.0  # from brow to chin, with room to move
_DISPARITIES = 126  # the pixels that a stereo matcher searches
_DISTANCES_MM = np.arange(200, 20_000, 10.0)


class Noise(NamedTuple):
    """A sensor's noise: a constant, and that of triangulating over a baseline, if it does."""

    constant_mm: float
    disparity_px: float = 0.0
    baseline_mm: float = 0.0

    def at(self, distance_mm: float | np.ndarray, focal_px: float) -> np.ndarray:
        spread = self.disparity_px and self.disparity_px / (focal_px * self.baseline_mm)
        return np.hypot(self.constant_mm, spread * distance_mm**2)

    def blind_mm(self, focal_px: float) -> float:
        """Nearer than this, it has no depth."""
        return focal_px * self.baseline_mm / _DISPARITIES


USUAL_NOISE = {
    "stereo": Noise(0.0, 0.08, 50.0),
    "structured-light": Noise(0.0, 0.07, 75.0),
    "time-of-flight": Noise(1.5),
    "laser": Noise(0.15),
    None: Noise(2.8),  # a little under what a stereo camera has at its far limit
}


class Reach(NamedTuple):
    near_mm: float
    far_mm: float


def reach(camera: Camera, shape: tuple[int, ...], baseline_mm: float | None = None) -> Reach:
    """For frames of `shape` (h, w). Without a `baseline_mm`, it has its sensor's usual one."""
    noise, focal_px = USUAL_NOISE[camera.sensor], min(camera.fx, camera.fy)
    noise = noise._replace(baseline_mm=baseline_mm or noise.baseline_mm)
    fits_mm = _FACE_MM * max(camera.fy / shape[0], camera.fx / shape[1])
    near_mm = max(_NEAREST_MM, fits_mm, noise.blind_mm(focal_px))
    pixels_mm, noises_mm = _DISTANCES_MM / focal_px, noise.at(_DISTANCES_MM, focal_px)
    seen = np.hypot(pixels_mm / COARSEST_PIXEL_MM, noises_mm / WORST_NOISE_MM) <= 1
    near_mm, far_mm = 50.0 * math.ceil(near_mm / 50), _DISTANCES_MM[seen].max(initial=0) // 50 * 50
    return Reach(near_mm, max(near_mm, float(far_mm)))
