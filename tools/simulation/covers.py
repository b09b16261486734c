"""Cloth that lies on a face: masks, scarves and dressings."""

import cv2
import numpy as np

from depthmark.tools.simulation.props import sheet
from depthmark.tools.simulation.surface import Surface

_CENTRE_MM = np.array([0, 5, 95], np.float32)  # the face is a height field about this point
_CELL_RAD = 0.045
_HALF_CELLS = 32


def cloth_over(face_mm: np.ndarray, rng: np.random.Generator) -> Surface:
    """Cloth stretched over part of a face, whose points (n, 3) are in the head's frame."""
    angles = (np.arange(2 * _HALF_CELLS + 1) - _HALF_CELLS) * _CELL_RAD
    across, down = np.meshgrid(angles, angles + rng.uniform(0, _CELL_RAD))
    skin_mm = _radii_mm(face_mm - _CENTRE_MM, down[0, 0])
    kind = rng.choice(("mask", "scarf", "dressing"), p=(0.72, 0.16, 0.12))
    least_mm = skin_mm + rng.uniform(0, 12 if kind == "scarf" else 4)
    radii_mm = least_mm
    for _ in range(rng.integers(3, 40)):  # the tauter it is, the more hollows it bridges
        radii_mm = np.maximum(cv2.blur(radii_mm, (3, 3)), least_mm)
    radii_mm = cv2.GaussianBlur(radii_mm, (0, 0), rng.uniform(0.4, 1.2))

    if kind == "dressing":
        middle, half = rng.normal(0, 0.35, 2), rng.uniform(0.2, 0.45, 2)
        inside = np.hypot((across - middle[0]) / half[0], (down - middle[1]) / half[1]) < 1
    else:
        # Its edge lies on the bridge of the nose, or has slipped below the tip.
        top = rng.uniform(-0.4, -0.17) if rng.random() < 0.85 else rng.uniform(0.03, 0.25)
        below = down - top - rng.uniform(-0.1, 0.25) * across**2
        inside = (below > 0) & (abs(across) < rng.uniform(1, 1.5)) & (down < rng.uniform(1.1, 1.5))
        cup = np.exp(-((across / rng.uniform(0.25, 0.6)) ** 2) - ((down - 0.3) / 0.4) ** 2)
        pleats = np.sin(down * rng.uniform(15, 45) + rng.uniform(0, 7) + across**2)
        slack_mm = cup * rng.choice((0, rng.uniform(0, 22))) + rng.exponential(0.5) * (1 + pleats)
        radii_mm = radii_mm + slack_mm * np.clip(5 * below, 0, 1)

    x, y, z = _CENTRE_MM.tolist()
    level_mm = radii_mm * np.cos(down)
    cloth = sheet(
        x + level_mm * np.sin(across), y + radii_mm * np.sin(down), z - level_mm * np.cos(across)
    )
    return cloth._replace(
        triangles=cloth.triangles[inside.ravel()[cloth.triangles].all(axis=1)],
        roughness_mm=rng.uniform(0, 3) if kind == "scarf" else rng.choice((0, rng.uniform(0, 1))),
        grain_mm=rng.uniform(3, 9),
        covers=True,
    )


def _radii_mm(offsets_mm: np.ndarray, first_rad: float) -> np.ndarray:
    """How far out (rows, columns) the skin is, in directions whose first row is `first_rad`."""
    x, y, z = offsets_mm.T
    radii_mm, side = np.linalg.norm(offsets_mm, axis=1), 2 * _HALF_CELLS + 1
    rows = np.rint((np.arcsin(y / radii_mm) - first_rad) / _CELL_RAD)
    columns = np.rint(np.arctan2(x, -z) / _CELL_RAD) + _HALF_CELLS
    grid_mm = np.zeros((side, side), np.float32)
    np.maximum.at(grid_mm, tuple(np.clip((rows, columns), 0, side - 1).astype(int)), radii_mm)
    for _ in range(2):  # where the mesh is coarser than the grid
        known = grid_mm > 0
        near_mm = cv2.blur(grid_mm, (3, 3)) / (cv2.blur(known.astype(np.float32), (3, 3)) + 1e-6)
        grid_mm = np.where(known, grid_mm, near_mm)
    return np.maximum(grid_mm, 70)
