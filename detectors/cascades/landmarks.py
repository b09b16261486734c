"""The search for landmarks: in sub-regions around a nose, or without one over whole surfaces.

Results are arrays with a row for each of `Cascades.names`, NaN where nothing was found.
"""

import math
from typing import NamedTuple

import numpy as np

from depthmark.detectors.cascades import haar, probes
from depthmark.detectors.cascades.cascade import Cascade
from depthmark.detectors.cascades.clusters import cluster, fill_clusters
from depthmark.detectors.cascades.depths import relief
from depthmark.detectors.cascades.gradients import GradientPatches, cut_patches
from depthmark.detectors.cascades.haar import EVERYWHERE, Region, Scanning
from depthmark.detectors.cascades.model import (
    PAPER_LANDMARKS,
    Cascades,
    LandmarkCascade,
    PairCascades,
)
from depthmark.detectors.cascades.regions import NOSE_BOX, sub_region
from depthmark.detectors.compiled import entry, helper, three
from depthmark.detectors.face import PRONASALE
from depthmark.detectors.range_image import RangeImage

CELL_MM = 2.5
SEARCH_CELLS = 30  # from the centre of a patch to the last window: 75 mm
CLUSTER_MM = 7.0
LAG = 0.45  # in score, behind the best window of a sub-region
AGREEMENT_MM = 4.0  # how far from a fitted landmark its cascade must fire, to bear it out
MOST_TILES = 256
_TILE_MM = 2 * SEARCH_CELLS * CELL_MM - 20  # tiles overlap, as surfaces are not flat
_LAYER = 0.12  # of its depth: the thickness of a slice of space that is tiled on one plane
_UNKNOWN = np.full((len(PAPER_LANDMARKS), 3), np.nan, np.float32)


class SearchView(NamedTuple):
    """What the search around one nose saw, for people to look at.

    `gradients` (4, n, n) holds slopes within ±STEEPEST, in the order of GRADIENTS. `nose_box` and
    `regions` are in millimetres from the middle cell, and each cell is `cell_mm` wide.
    """

    gradients: np.ndarray
    cell_mm: float
    nose_box: Region
    regions: dict[str, Region]


class _Hints(NamedTuple):
    """What is known beforehand, NaN where it is not: the nose (3,), and each landmark (11, 3).

    Without `sub_regions`, no landmark bounds another.
    """

    nose_mm: np.ndarray
    expected_mm: np.ndarray = _UNKNOWN
    sub_regions: bool = True


def find_landmarks(
    image: RangeImage, cascades: Cascades, nose_xyz: np.ndarray, extras: bool = False
) -> np.ndarray:
    """The paper's landmarks (11, 3) around a nose tip, followed by the `extras` if asked for."""
    return search_around_nose(image, cascades, nose_xyz, extras)[:, :3]


def rough_landmarks(image: RangeImage, cascades: Cascades, nose_xyz: np.ndarray) -> np.ndarray:
    """The paper's ten (10, 3), each at the surface's own depth, which is enough to start a fit."""
    patch = face_patches(image, nose_xyz[None])
    return _search(patch, cascades, _Hints(patch.centres[0]))[0][:PRONASALE, :3]


def support_for(image: RangeImage, cascades: Cascades, fitted_mm: np.ndarray) -> float:
    """How well the cascades bear out a face's LANDMARKS (n, 3), from 0 to 1.

    It is the mean score of the paper's ten, each sought where its sub-region is near the fit.
    """
    sight = fitted_mm[: len(PAPER_LANDMARKS)].tolist()
    nose_z = sight[PRONASALE][2]
    xs, ys = zip(*((x / z * nose_z, y / z * nose_z) for x, y, z in sight), strict=True)
    centre_mm = np.array([[(min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2, nose_z]])
    half_mm = max(max(xs) - min(xs), max(ys) - min(ys)) / 2 + AGREEMENT_MM
    reach = haar.WINDOW_REACH + (int(half_mm / CELL_MM) if half_mm < 75 else SEARCH_CELLS)
    patch = cut_patches(image, centre_mm, CELL_MM, reach)
    found, _ = _search(patch, cascades, _Hints(fitted_mm[PRONASALE], fitted_mm))
    return sum(min(score, 1) for score in found[:PRONASALE, 3].tolist() if score > 0) / PRONASALE


def search_view(image: RangeImage, cascades: Cascades, nose_xyz: np.ndarray) -> SearchView:
    """The four gradient images around a nose tip, and the sub-regions that were searched there."""
    patch = face_patches(image, np.asarray(nose_xyz)[None])
    _, bounds = _search(patch, cascades, _Hints(patch.centres[0]))
    named = zip(PAPER_LANDMARKS, bounds.tolist(), strict=True)
    regions = {name: Region(*sides) for name, sides in named if not math.isnan(sides[0])}
    return SearchView(patch.gradients[0], CELL_MM, NOSE_BOX, regions)


def face_patches(image: RangeImage, centres: np.ndarray) -> GradientPatches:
    return cut_patches(image, centres, CELL_MM, haar.WINDOW_REACH + SEARCH_CELLS)


def region_patch(
    image: RangeImage, nose_xyz: np.ndarray, region: Region
) -> tuple[GradientPatches, Region]:
    """A patch that just covers a `region` around the nose, and that region from its own centre."""
    half_width, half_height = (region.right - region.left) / 2, (region.bottom - region.top) / 2
    centre = np.add(nose_xyz[:3], (region.left + half_width, region.top + half_height, 0))
    reach = haar.WINDOW_REACH + math.ceil(max(half_width, half_height, 0) / CELL_MM)
    patch = cut_patches(image, centre[None], CELL_MM, reach)
    return patch, Region(-half_width, half_width, -half_height, half_height)


def search_around_nose(
    image: RangeImage, cascades: Cascades, nose_xyz: np.ndarray, extras: bool = False
) -> np.ndarray:
    """As `find_landmarks`, with each point's score as a fourth column."""
    patch = face_patches(image, np.asarray(nose_xyz)[None])
    found, _ = _search(patch, cascades, _Hints(patch.centres[0]))
    found[PRONASALE] = *patch.centres[0], 1.0
    if extras:
        more = [_search_extra(image, extra, nose_xyz) for extra in cascades.extras.values()]
        found = np.vstack([found, *more])
    return _deepened(image, cascades, found)


def best_cluster(hits: np.ndarray) -> list[float] | None:
    """The xyz and score of the landmark that `hits` (n, 4) point to."""
    return next(iter(cluster(hits, CLUSTER_MM, CLUSTER_MM, 1).tolist()), None)


def frame_tiles(image: RangeImage) -> np.ndarray:
    """The centres (k, 3) of patches that cover every surface in range, the nearest first."""
    points = probes.to_points(image, probes.grid(image, 36.0))[:, :3].astype(float)
    layer = np.round(np.log(points[:, 2]) / _LAYER)
    cells = np.round(points[:, :2] / points[:, 2:] * np.exp(layer * _LAYER)[:, None] / _TILE_MM)
    tiles = np.unique(np.column_stack([layer, cells]), axis=0)[:MOST_TILES]
    return np.column_stack([tiles[:, 1:] * _TILE_MM, np.exp(tiles[:, 0] * _LAYER)])


def search_tiles(
    image: RangeImage, cascades: Cascades, tiles: np.ndarray, narrow: bool = True
) -> np.ndarray:
    """The paper's landmarks (11, 4), with scores, on the patches around `tiles` (k, 3).

    The dynamic sub-regions still apply, unless `narrow` is false.
    """
    hints = _Hints(_UNKNOWN[0], sub_regions=narrow)
    return _deepened(image, cascades, _search(face_patches(image, tiles), cascades, hints)[0])


def _search_extra(image: RangeImage, extra: LandmarkCascade, nose_xyz: np.ndarray) -> list[float]:
    patch, region = region_patch(image, nose_xyz, extra.region)
    return best_cluster(haar.scan(patch, extra.cascade, region, lag=LAG)[0]) or [math.nan] * 4


def _deepened(image: RangeImage, cascades: Cascades, found: np.ndarray) -> np.ndarray:
    """Move each of `found` (n, 4) along its line of sight, to the depth that its relief implies."""
    weights, mirrored = (column[: len(found)] for column in cascades.depth_weights)
    steps_mm = (relief(image, found, mirrored) * weights).sum(axis=1, keepdims=True)
    found[:, :3] *= 1 + steps_mm / found[:, 2:3]
    return found


def _search(
    patches: GradientPatches, cascades: Cascades, hints: _Hints
) -> tuple[np.ndarray, np.ndarray]:
    """The ten landmarks (11, 4) as xyz and score, and the sub-region (11, 4) of each."""
    found, regions = np.full((2, len(PAPER_LANDMARKS), 4), np.nan)
    _search_in_order(patches, cascades.in_order, hints, haar.room_for_hits(patches), found, regions)
    return found, regions


@entry
def _search_in_order(
    patches: GradientPatches,
    pairs: PairCascades,
    hints: _Hints,
    room: tuple[np.ndarray, np.ndarray],
    found: np.ndarray,
    regions: np.ndarray,
) -> None:
    """Seek each landmark where the earlier ones leave room."""
    if not len(patches.centres):
        return
    (windows, hits), best, found_x = room, np.empty((1, 4), np.float32), np.empty(len(found))
    for row in range(len(found_x)):
        found_x[row] = np.nan
    origin = three(patches.centres, 0)
    if not np.isnan(hints.nose_mm[2]):
        origin, found_x[PRONASALE] = (hints.nose_mm[0], hints.nose_mm[1], hints.nose_mm[2]), 0
    parts, weights, votes, floors = pairs.joined
    for turn in range(2 * len(pairs.right_rows)):
        pair, side = divmod(turn, 2)
        row, own = pairs.right_rows[pair] + side, slice(pairs.starts[pair], pairs.starts[pair + 1])
        region = sub_region(row, found_x) if hints.sub_regions else EVERYWHERE
        regions[row, 0], regions[row, 1], regions[row, 2], regions[row, 3] = region
        if not np.isnan(hints.expected_mm[row, 2]):
            region = _near(region, _seen_from(origin, three(hints.expected_mm, row)))
        placed = 0
        for patch in range(len(patches.centres)):
            centre = three(patches.centres, patch)
            x, y = _seen_from(origin, centre)
            left, right, top, bottom = region
            scale = centre[2] / origin[2]
            local = Region(
                (left - x) * scale, (right - x) * scale, (top - y) * scale, (bottom - y) * scale
            )
            placed = haar.place_windows(patches, patch, local, windows, placed)
        cascade = Cascade(parts[own], weights[own], votes[own], floors[own])
        count = haar.judge_windows(
            patches, cascade, Scanning(side == 1, LAG), windows[:placed], hits
        )
        if fill_clusters(hits[:count], CLUSTER_MM, CLUSTER_MM, best):
            for column in range(4):
                found[row, column] = best[0, column]
            found_x[row] = _seen_from(origin, three(best, 0))[0]


@helper
def _seen_from(origin: tuple, point: tuple) -> tuple[float, float]:
    """Where the line of sight to `point` passes `origin`, in millimetres across and down."""
    scale = origin[2] / point[2]
    return point[0] * scale - origin[0], point[1] * scale - origin[1]


@helper
def _near(region: Region, place: tuple[float, float]) -> Region:
    x, y = place
    return Region(
        max(region.left, x - AGREEMENT_MM),
        min(region.right, x + AGREEMENT_MM),
        max(region.top, y - AGREEMENT_MM),
        min(region.bottom, y + AGREEMENT_MM),
    )
