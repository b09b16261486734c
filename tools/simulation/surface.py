"""What a scene is made of, and its exact range image."""

from typing import NamedTuple

import cv2
import numpy as np

from depthmark.calibration import Camera
from depthmark.stream.surfaces.render import render_mesh


class Surface(NamedTuple):
    """A mesh, `vertices` (n, 3) mm and `triangles` (m, 3), and how its material looks to a sensor.

    Bumps of `roughness_mm` RMS and `grain_mm` across stand for hair and cloth, and the share
    `dropout` of it returns nothing. What `covers` a face hides its landmarks, however closely
    it lies.
    """

    vertices: np.ndarray
    triangles: np.ndarray
    roughness_mm: float = 0.0
    grain_mm: float = 3.0
    dropout: float = 0.0
    covers: bool = False

    def moved(self, linear: np.ndarray, offset_mm: np.ndarray | tuple[float, ...]) -> "Surface":
        """This surface after the map `linear` (3, 3) and then `offset_mm` (3,)."""
        moved = self.vertices @ np.asarray(linear.T, np.float32) + np.asarray(offset_mm, np.float32)
        return self._replace(vertices=moved)


def joined(surfaces: list[Surface]) -> Surface:
    """One mesh, of the first surface's material."""
    starts = np.cumsum([0] + [len(surface.vertices) for surface in surfaces])
    return surfaces[0]._replace(
        vertices=np.concatenate([surface.vertices for surface in surfaces]),
        triangles=np.concatenate([s.triangles + n for s, n in zip(surfaces, starts, strict=False)]),
    )


def noise_field(
    shape: tuple[int, ...], grain_px: float, rng: np.random.Generator, streaks: float = 1.0
) -> np.ndarray:
    """Noise (h, w) of unit RMS: white noise under a Gaussian whose sigma is `grain_px`.

    Its grains are `streaks` times as wide as that.
    """
    step = max(1.0, grain_px / 1.2)  # coarse grain needs few random numbers
    field: np.ndarray = rng.standard_normal([int(side / step) + 8 for side in shape], np.float32)
    field = cv2.GaussianBlur(field, (0, 0), streaks * grain_px / step, sigmaY=grain_px / step)
    field = field / field.std()
    if step > 1:
        field = cv2.resize(field, None, fx=step, fy=step, interpolation=cv2.INTER_CUBIC)
    return field[3 : 3 + shape[0], 3 : 3 + shape[1]]


def render(
    surfaces: list[Surface],
    camera: Camera,
    shape: tuple[int, int],
    pixel_mm: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Depth (h, w) float32 in mm of the nearest surfaces, 0 where nothing returns.

    Also where (h, w) the nearest is one that `covers`.
    """
    nearest_mm = np.full(shape, np.inf, np.float32)
    lost, covered = np.zeros((2, *shape), bool)
    for surface in surfaces:
        depth_mm = render_mesh(surface.vertices, surface.triangles, camera, shape)
        hit = depth_mm > 0
        if surface.roughness_mm:
            depth_mm += surface.roughness_mm * noise_field(shape, surface.grain_mm / pixel_mm, rng)
        hit &= depth_mm < nearest_mm
        np.copyto(nearest_mm, depth_mm, where=hit)
        np.copyto(covered, surface.covers, where=hit)
        lost &= ~hit
        if surface.dropout:
            lost |= hit & patches(shape, 5 / pixel_mm, surface.dropout, rng)
    nearest_mm[lost | np.isinf(nearest_mm)] = 0
    return nearest_mm, covered


def patches(
    shape: tuple[int, ...], grain_px: float, share: float, rng: np.random.Generator
) -> np.ndarray:
    """A mask (h, w) of blobs that cover about `share` of it."""
    field = noise_field(shape, grain_px, rng)
    return field <= np.quantile(field[::4, ::4], share)
