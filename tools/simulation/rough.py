"""Walls, floors and tables as a sensor sees them far away: false noses by the thousand."""

import numpy as np

from depthmark.calibration import Camera
from depthmark.tools.simulation.surface import noise_field, patches

_SHAPE = (176, 176)
_DISTANCE_MM = 1200.0


def rough_surface(rng: np.random.Generator) -> tuple[np.ndarray, Camera]:
    """Depth (h, w) in mm of noisy planes that meet or hide one another, with ragged holes."""
    pixel_mm = rng.uniform(2, 4.5)
    y_mm, x_mm = (np.indices(_SHAPE) - _SHAPE[0] / 2) * pixel_mm
    depth_mm = np.full(_SHAPE, _DISTANCE_MM)
    for number in range(rng.integers(1, 5)):
        slope_x, slope_y = rng.normal(0, rng.choice((0.3, 1.2)), 2)
        plane_mm = _DISTANCE_MM + rng.normal(0, 60) + slope_x * x_mm + slope_y * y_mm
        angle = rng.choice((0, np.pi / 2, rng.uniform(0, np.pi))) + rng.normal(0, 0.1)
        across_mm = np.cos(angle) * x_mm + np.sin(angle) * y_mm - rng.normal(0, 150)
        inside = abs(across_mm) < (rng.exponential(90) if number else np.inf)
        depth_mm = np.where(inside, plane_mm if rng.random() < 0.75 or not number else 0, depth_mm)

    valid = depth_mm > 0
    for grain_mm, roughest_mm in ((rng.uniform(2, 10), 20), (rng.uniform(6, 25), 12)):
        noise_mm = np.exp(rng.uniform(np.log(0.7), np.log(roughest_mm)))
        depth_mm += noise_mm * noise_field(_SHAPE, grain_mm / pixel_mm, rng, rng.uniform(1, 2))
    if rng.random() < 0.6:
        valid &= ~patches(_SHAPE, rng.uniform(3, 30) / pixel_mm, rng.uniform(0, 0.7), rng)
    focal = _DISTANCE_MM / pixel_mm
    return np.where(valid, depth_mm, 0), Camera(focal, focal)
