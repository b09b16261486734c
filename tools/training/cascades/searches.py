"""The detector's own searches, run on training scenes that are varied a little each time."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from depthmark.detectors import LANDMARKS
from depthmark.detectors.cascades import haar, probes
from depthmark.detectors.cascades.cascade import Cascade
from depthmark.detectors.cascades.gradients import GradientPatches
from depthmark.detectors.cascades.haar import Region
from depthmark.detectors.cascades.landmarks import face_patches, region_patch
from depthmark.detectors.cascades.model import Sweep
from depthmark.detectors.cascades.noses import gate_places, nose_bulges, nose_patches
from depthmark.detectors.cascades.regions import STATIC_REGIONS
from depthmark.detectors.face import PRONASALE
from depthmark.detectors.range_image import RangeImage, read_only
from depthmark.tools.simulation.scenes import Scene
from depthmark.tools.training.cascades.mining import Look

NOSE_ERROR_MM = 3.0  # how far off the nose is when the search for landmarks starts
_SWEEP = Sweep()
LEAST_SEEN = 0.35
WIDEST_TURN = np.cos(np.radians(72))


Usable = Callable[[Scene, int], bool]  # whether a scene can teach the landmark in one row


class View(NamedTuple):
    """Scene number `scene`, as `image`, made ready to seek the landmark at `truth` (3,)."""

    scene: int
    image: RangeImage
    patch: GradientPatches
    region: Region
    truth: np.ndarray
    mirrored: bool


class Searches:
    """Each method searches the scenes with a cascade in training, and yields what it passed.

    A search makes about `looks` of them, going over few scenes again and over many in part.
    """

    def __init__(
        self,
        scenes: Sequence[Scene],
        empty_scenes: Sequence[Scene],
        looks: int,
        rng: np.random.Generator,
    ) -> None:
        self._scenes, self._looks, self._rng = scenes, looks, rng
        self._empty = [scene.image for scene in empty_scenes]
        faces = [i for i, scene in enumerate(scenes) if _shows_face(scene)]
        self._with_nose = [i for i in faces if scenes[i].visible[PRONASALE]]
        self._nose_hidden = [i for i in faces if not scenes[i].visible[PRONASALE]]

    def gate(self, cascade: Cascade) -> Iterator[Look]:
        for number, image, nose in self._nose_views(self._with_nose, self._looks):
            spots = probes.sift(image, nose_bulges(image, _SWEEP), cascade)
            misses_mm = _misses_mm(probes.to_points(image, spots), nose)
            yield Look(number, spots[:, 3], misses_mm, partial(_measure_spots, image, spots))

    def head(self, cascade: Cascade) -> Iterator[Look]:
        """It matters most where the nose is hidden, so those scenes count several times over."""
        numbers = self._with_nose + 4 * self._nose_hidden
        for number, image, nose in self._nose_views(numbers, self._looks // 2):
            spots = probes.sift(image, probes.grid(image, _SWEEP.head_step_mm), cascade)
            # What hides a nose is in line with it, so here depth counts in full.
            misses_mm = _misses_mm(probes.to_points(image, spots), nose, depth_share=1.0)
            yield Look(number, spots[:, 3], misses_mm, partial(_measure_spots, image, spots))

    def nose(self, gate: Cascade, cascade: Cascade) -> Iterator[Look]:
        for number, image, nose in self._nose_views(self._with_nose, self._looks):
            places = gate_places(image, _SWEEP, gate)
            if len(places):
                yield _look(number, nose_patches(image, places), cascade, haar.EVERYWHERE, nose)

    def pair(self, pair: str, cascade: Cascade) -> Iterator[Look]:
        for number, _, patch, region, truth, mirrored in self.pair_views(pair, _shows):
            yield _look(number, patch, cascade, region, truth, mirrored)
        for number, image in self._empty_views(self._looks // 12):
            spots = probes.to_points(image, nose_bulges(image, _SWEEP))
            if len(spots):
                patch = face_patches(image, self._rng.choice(spots, 1))
                yield _look(number, patch, cascade, haar.EVERYWHERE, None)

    def extra(self, row: int, region: Region, cascade: Cascade) -> Iterator[Look]:
        for number, _, patch, inside, truth, _ in self.extra_views(row, region, _shows):
            yield _look(number, patch, cascade, inside, truth)

    def pair_views(self, pair: str, usable: Usable) -> Iterator[View]:
        """The right landmark, and the left one in a mirror, which doubles the positives."""
        rows = [LANDMARKS.index(f"{pair}_{side}") for side in ("right", "left")]
        for number, image, points, nose in self._landmark_views(rows, usable):
            patch = face_patches(image, nose[None])
            # Some views cover all of the face, as the search without a nose does.
            region = haar.EVERYWHERE if self._rng.random() < 0.15 else STATIC_REGIONS[pair]
            for row, mirrored in zip(rows, (False, True), strict=True):
                if usable(self._scenes[number], row):
                    yield View(number, image, patch, region, points[row], mirrored)

    def extra_views(self, row: int, region: Region, usable: Usable) -> Iterator[View]:
        for number, image, points, nose in self._landmark_views([row], usable):
            yield View(number, image, *region_patch(image, nose, region), points[row], False)

    def region_of(self, row: int) -> Region | None:
        """Where around the nose tip nearly all of a landmark's positions lie."""
        seen = [self._scenes[i].points for i in self._with_nose if _shows(self._scenes[i], row)]
        if not seen:
            return None
        points, noses = np.array([(points[row], points[PRONASALE]) for points in seen]).swapaxes(
            0, 1
        )
        offsets = points[:, :2] / points[:, 2:] * noses[:, 2:] - noses[:, :2]
        (left, top), (right, bottom) = np.quantile(offsets, (0.03, 0.97), axis=0).tolist()
        margin = 2 * NOSE_ERROR_MM
        return Region(left - margin, right + margin, top - margin, bottom + margin)

    def _draw(self, numbers: Sequence[int], count: int) -> list[int]:
        most = min(count, 12 * len(numbers))  # more views of one scene teach nothing new
        return np.resize(self._rng.permutation(numbers), most).astype(int).tolist()

    def _nose_views(
        self, numbers: Sequence[int], count: int
    ) -> Iterator[tuple[int, RangeImage, np.ndarray | None]]:
        for number in self._draw(numbers, count):
            scene = self._scenes[number]
            image, nose = _stretched(scene.image, scene.points[PRONASALE], 0.06, self._rng)
            yield number, *_disturbed(image, nose, self._rng)
        for number, image in self._empty_views(count):
            yield number, image, None

    def _landmark_views(
        self, rows: Sequence[int], usable: Usable
    ) -> Iterator[tuple[int, RangeImage, np.ndarray, np.ndarray]]:
        numbers = [i for i in self._with_nose if any(usable(self._scenes[i], row) for row in rows)]
        for number in self._draw(numbers, self._looks // 2):
            scene = self._scenes[number]
            image, points = _stretched(scene.image, scene.points, 0.03, self._rng)
            yield number, image, points, points[PRONASALE] + self._rng.normal(0, NOSE_ERROR_MM, 3)

    def _empty_views(self, count: int) -> Iterator[tuple[int, RangeImage]]:
        """A thing that is no face is none at any size, or on its side."""
        for number in self._draw(range(len(self._empty)), count):
            image, _ = _stretched(self._empty[number], np.zeros(3), 0.2, self._rng)
            yield number, _with_depth(image, np.rot90(image.depth, int(self._rng.integers(4))))


def knows(scene: Scene, row: int) -> bool:
    return not math.isnan(scene.points[row, 2])


def _shows(scene: Scene, row: int) -> bool:
    return bool(scene.visible[row] and not scene.covered[row]) and knows(scene, row)


def _shows_face(scene: Scene) -> bool:
    """Whether the nose's place is known, and enough is in view to tell the face from a lump."""
    if not knows(scene, PRONASALE):
        return False
    nose, known = scene.points[PRONASALE], np.isfinite(scene.points[: len(LANDMARKS), 2])
    facing = scene.rotation[:, 2] @ nose / np.linalg.norm(nose)
    return scene.visible[: len(LANDMARKS)][known].mean() > LEAST_SEEN and not facing < WIDEST_TURN


def _look(
    scene: int,
    patches: GradientPatches,
    cascade: Cascade,
    region: Region,
    truth: np.ndarray | None,
    mirrored: bool = False,
) -> Look:
    hits, windows = haar.scan(patches, cascade, region, mirrored)

    def measure(rows: np.ndarray, parts: np.ndarray) -> np.ndarray:
        return haar.measure(patches, windows[rows], parts, mirrored)

    return Look(scene, hits[:, 3], _misses_mm(hits, truth), measure)


def _measure_spots(
    image: RangeImage, spots: np.ndarray, rows: np.ndarray, parts: np.ndarray
) -> np.ndarray:
    return probes.measure(image, spots[rows], parts)


def _misses_mm(hits: np.ndarray, truth: np.ndarray | None, depth_share: float = 0.25) -> np.ndarray:
    """How far `hits` (n, 4) are from `truth`, with the miss along the line of sight scaled down."""
    if truth is None:
        return np.full(len(hits), np.inf)
    x, y, z = truth.tolist()
    scale = z / hits[:, 2]
    across, down = hits[:, 0] * scale - x, hits[:, 1] * scale - y
    along = (hits[:, 2] - z) * depth_share
    return np.sqrt(across * across + down * down + along * along)


def _stretched(
    image: RangeImage, points: np.ndarray, spread: float, rng: np.random.Generator
) -> tuple[RangeImage, np.ndarray]:
    """The scene with its three axes scaled by about `spread`, and its `points` (..., 3)."""
    x, y, z = np.exp(rng.normal(0, spread) + rng.normal(0, spread / 2, 3)).tolist()
    image = image._replace(fx=image.fx * z / x, fy=image.fy * z / y, unit_mm=image.unit_mm * z)
    return image, points * (x, y, z)


def _disturbed(
    image: RangeImage, nose: np.ndarray, rng: np.random.Generator
) -> tuple[RangeImage, np.ndarray]:
    """The scene under a shifted grid, at times mirrored or with a hole at the nose."""
    top, left = rng.integers(0, 1 + int(12 * image.fx / nose[2]), 2).tolist()
    depth = image.depth[top:, left:].copy()
    image = image._replace(cx=image.cx - left, cy=image.cy - top)
    if rng.random() < 0.06:
        rows, columns = np.ogrid[: depth.shape[0], : depth.shape[1]]
        x, y = nose[:2] + rng.normal(0, 3, 2)
        across = (columns - image.cx) * nose[2] / image.fx - x
        down = (rows - image.cy) * nose[2] / image.fy - y
        depth[across**2 + down**2 < rng.uniform(4, 12) ** 2] = 0
    if rng.random() < 0.5:
        depth, nose = depth[:, ::-1], nose * (-1, 1, 1)
        image = image._replace(cx=depth.shape[1] - 1 - image.cx)
    return _with_depth(image, depth), nose


def _with_depth(image: RangeImage, depth: np.ndarray) -> RangeImage:
    return image._replace(depth=read_only(depth.copy()))
