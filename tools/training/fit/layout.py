"""Where each stage looks, and how it is trained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from depthmark.calibration import Camera
from depthmark.detectors import LANDMARKS
from depthmark.detectors.fit.probes import PATCH_SIDE, PROBES, Patches
from depthmark.stream.surfaces.render import render_mesh
from depthmark.tools.discovery.surface import spread_evenly
from depthmark.tools.simulation.head_model import HeadModel

_DEEPEST_MM = 85  # behind the nose tip; further back, the head is too steep to see from the front


class Spot(NamedTuple):
    """One patch, centred at `offset_mm` (x, y) from the landmark `anchor`, seen from the front."""

    anchor: str
    spacing_mm: float
    softness_mm: float
    offset_mm: tuple[float, float] = (0, 0)


@dataclass(frozen=True)
class Recipe:
    """One stage.

    It learns to fit starts that are up to `reach_mm` off, in steps of about `step_mm`, and to say
    whether it ended within `tolerance_mm`. `widths` are those of a patch's and the later layers.
    `negative_share` of each batch shows no face, and the `hard_share` of those that fool it most go
    on to the next stage. Its `batches` are shared among `rounds` of new scenes.
    """

    spots: list[Spot]
    widths: tuple[int, ...]
    step_mm: float
    reach_mm: float
    tolerance_mm: float
    jitter_mm: float
    batches: int
    rounds: int = 1
    rate: float = 0.003
    negative_share: float = 0
    hard_share: float = 1
    mines: bool = False  # its own hard negatives as it learns, since its verdict decides
    rigid: bool = False
    flat: bool = False  # the probes lie in a plane, since the head's turn is not known yet


def _pair(
    name: str, spacing_mm: float, softness_mm: float, x: float = 0, y: float = 0
) -> list[Spot]:
    """The same patch on both sides. `x` points away from the middle."""
    return [
        Spot(f"{name}_{side}", spacing_mm, softness_mm, (sign * x, y))
        for side, sign in (("right", -1), ("left", 1))
    ]


def _tiles(spacing_mm: float, softness_mm: float, centre_y_mm: float) -> list[Spot]:
    """Three by three patches about the nose."""
    steps = [spacing_mm * PATCH_SIDE * step for step in (-1, 0, 1)]
    return [
        Spot("pronasale", spacing_mm, softness_mm, (x, y + centre_y_mm))
        for y in steps
        for x in steps
    ]


_OUTLINE = [
    *_tiles(6, 8, 4),
    *_pair("pupil", 4, 6),
    Spot("pronasale", 3.5, 6),
    Spot("subnasale", 5, 7, (0, 28)),
]
_CONTEXT = [
    *_pair("pupil", 6, 5, x=2, y=-20),
    *_pair("alare", 7, 5, x=26, y=4),
    Spot("pogonion", 6, 5, (-20, 0)),
    Spot("pogonion", 6, 5, (20, 0)),
]
_FEATURES = [
    *_pair("exocanthion", 3.5, 3.5),
    *_pair("endocanthion", 3.5, 3.5),
    *_pair("alare", 3.5, 4, x=-3, y=-3),
    *_pair("cheilion", 4, 4),
    Spot("nasion", 4, 3.5),
    Spot("subnasale", 4, 4, (0, 18)),
]
_DETAILS = [
    *_pair("exocanthion", 2.1, 2.2, x=-3),
    *_pair("endocanthion", 1.9, 2.2),
    *_pair("cheilion", 1.9, 2.2),
    *_pair("pupil", 2, 2.2),
    *_pair("alare", 2, 3),
    Spot("pronasale", 2.6, 2.5),
    Spot("subnasale", 2, 2.5),
    Spot("nasion", 3.2, 2.5),
    Spot("subnasale", 4, 4, (0, 22)),
    *_pair("pupil", 5.5, 4),
    *_pair("cheilion", 4.5, 4),
]

RECIPES = {
    "glance": Recipe(
        _tiles(7.5, 22, -5), widths=(32, 128, 96), step_mm=12, reach_mm=60, tolerance_mm=22,
        jitter_mm=3, batches=20_000, negative_share=0.35, hard_share=0.35, rigid=True, flat=True,
    ),
    "pose": Recipe(
        _OUTLINE, widths=(32, 192, 128), step_mm=5, reach_mm=35, tolerance_mm=12, jitter_mm=2,
        batches=36_000, rounds=2, negative_share=0.3, hard_share=0.4, mines=True, rigid=True,
    ),
    "shape": Recipe(
        _FEATURES + _CONTEXT, widths=(32, 224, 128), step_mm=2, reach_mm=18, tolerance_mm=10,
        jitter_mm=1, batches=26_000, rounds=2, negative_share=0.03,
    ),
    "detail": Recipe(
        _DETAILS + _CONTEXT, widths=(32, 256, 160), step_mm=1, reach_mm=14, tolerance_mm=10,
        jitter_mm=0.6, batches=48_000, rounds=4, negative_share=0.14, mines=True,
    ),
}  # fmt: skip


def point_set_recipe(face: "MeanFace") -> Recipe:
    """The stage for the further points of `face`, with patches on a well-spread choice of them."""
    rows = [
        row for row in range(len(LANDMARKS), len(face.names)) if face.points[row, 2] < _DEEPEST_MM
    ]
    chosen = spread_evenly(face.points[rows], 14) if rows else ()
    spots = [Spot(face.names[rows[number]], 3.2, 3.5) for number in chosen]
    spots += [*_pair("pupil", 3.5, 3.5), Spot("subnasale", 4, 4, (0, 22)), *_CONTEXT]
    return replace(
        RECIPES["detail"],
        spots=spots,
        widths=(32, 160, 128),
        batches=4000,
        rounds=1,
        negative_share=0,
        mines=False,
    )


class MeanFace:
    """The mean face seen from the front, on which probes are laid.

    `points` (n, 3) are its LANDMARKS, then the `further` ones of the head model's points.
    """

    _HALF_SIDE_MM = 130
    _FAR_MM = 20_000  # so far away that the view is orthographic

    def __init__(self, heads: HeadModel, further: Sequence[str] = ()) -> None:
        self.names = (*LANDMARKS, *further)
        self.points = heads.mean[[heads.points[name] for name in self.names]]
        side = 2 * self._HALF_SIDE_MM + 1
        camera = Camera(self._FAR_MM, self._FAR_MM)
        far = np.array([0, 0, self._FAR_MM])
        depth_mm = render_mesh(heads.mean + far, heads.triangles, camera, (side, side))
        # Past the face's outline, continue from its nearest point.
        off_face = (depth_mm == 0) | (depth_mm > self._FAR_MM + _DEEPEST_MM)
        nearest = ndimage.distance_transform_edt(
            off_face, return_distances=False, return_indices=True
        )
        self._z_mm = depth_mm[tuple(nearest)] - self._FAR_MM

    def patches(self, recipe: Recipe) -> Patches:
        anchors = [self.names.index(spot.anchor) for spot in recipe.spots]
        default = self.points[: len(LANDMARKS)]
        return Patches(
            anchors=np.array(anchors, np.int32),
            probes=np.array([self._probes(spot, recipe.flat) for spot in recipe.spots], np.float32),
            spacing_mm=np.array([spot.spacing_mm for spot in recipe.spots], np.float32),
            softness_mm=np.array([spot.softness_mm for spot in recipe.spots], np.float32),
            mean_points=default - default.mean(axis=0),
        )

    def _probes(self, spot: Spot, flat: bool) -> np.ndarray:
        """Offsets and normals (6, PROBES)."""
        anchor = self.points[self.names.index(spot.anchor)]
        rows, columns = np.divmod(np.arange(PROBES), PATCH_SIDE)
        grid = (np.array([columns, rows]) - (PATCH_SIDE - 1) / 2) * spot.spacing_mm
        x, y = grid + np.array(spot.offset_mm)[:, None]
        if flat:
            return np.stack(np.broadcast_arrays(x, y, 25, 0, 0, -1))
        at = np.array([y + anchor[1], x + anchor[0]]) + self._HALF_SIDE_MM
        z = ndimage.map_coordinates(cv2.GaussianBlur(self._z_mm, (0, 0), spot.spacing_mm / 3), at)
        slopes = np.gradient(cv2.GaussianBlur(self._z_mm, (0, 0), 3))
        slope_y, slope_x = (ndimage.map_coordinates(slope, at) for slope in slopes)
        normals = np.array([slope_x, slope_y, -np.ones(PROBES)])
        return np.vstack([x, y, z - anchor[2], normals / np.linalg.norm(normals, axis=0)])
