"""The search for landmarks: in sub-regions around a nose, or without one over whole surfaces.

Results are arrays with a row for each of `Cascades.names`, NaN where nothing was found.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from depthmark.detectors.cascades import haar, probes
from depthmark.detectors.cascades.cascade import Cascade
from depthmark.detectors.cascades.clusters import cluster
from depthmark.detectors.cascades.depths import relief
from depthmark.detectors.cascades.gradients import GradientPatches, cut_patches
from depthmark.detectors.cascades.haar import EVERYWHERE, Region
from depthmark.detectors.cascades.model import PAIRS, PAPER_LANDMARKS, Cascades, LandmarkCascade
from depthmark.detectors.cascades.regions import NOSE_BOX, sub_region
from depthmark.detectors.face import PRONASALE
from depthmark.detectors.range_image import RangeImage

CELL_MM = 2.5
SEARCH_CELLS = 30  # from the centre of a patch to the last window: 75 mm
CLUSTER_MM = 7.0
LAG = 0.45  # in score, behind the best window of a sub-region
MOST_TILES = 256
_TILE_MM = 2 * SEARCH_CELLS * CELL_MM - 20  # tiles overlap, as surfaces are not flat
_LAYER = 0.12  # of its depth: the thickness of a slice of space that is tiled on one plane
_ROWS = {name: row for row, name in enumerate(PAPER_LANDMARKS)}

Search = Callable[[Cascade, Region, bool], np.ndarray]
"""Gives the hits (n, 4) of a cascade in a region, mirrored or not."""


class SearchView(NamedTuple):
    """What the search around one nose saw, for people to look at.

    `gradients` (4, n, n) holds slopes within ±STEEPEST, in the order of GRADIENTS. `nose_box` and
    `regions` are in millimetres from the middle cell, and each cell is `cell_mm` wide.
    """

    gradients: np.ndarray
    cell_mm: float
    nose_box: Region
    regions: dict[str, Region]


def find_landmarks(
    image: RangeImage, cascades: Cascades, nose_xyz: np.ndarray, extras: bool = False
) -> np.ndarray:
    """The paper's landmarks (11, 3) around a nose tip, followed by the `extras` if asked for."""
    return search_around_nose(image, cascades, nose_xyz, extras)[:, :3]


def rough_landmarks(image: RangeImage, cascades: Cascades, nose_xyz: np.ndarray) -> np.ndarray:
    """As `find_landmarks`, but each at the surface's own depth, which is enough to start a fit."""
    return _search_patch(face_patches(image, nose_xyz[None]), cascades)[0][:, :3]


def search_view(image: RangeImage, cascades: Cascades, nose_xyz: np.ndarray) -> SearchView:
    """The four gradient images around a nose tip, and the sub-regions that were searched there."""
    patch = face_patches(image, np.asarray(nose_xyz)[None])
    _, regions = _search_patch(patch, cascades)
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
    found, _ = _search_patch(face_patches(image, np.asarray(nose_xyz)[None]), cascades)
    if extras:
        more = [_search_extra(image, finder, nose_xyz) for finder in cascades.extras.values()]
        found = np.vstack([found, *more])
    return _deepened(image, cascades, found)


def best_cluster(hits: np.ndarray) -> list[float] | None:
    """The xyz and score of the landmark that `hits` (n, 4) point to."""
    return next(iter(cluster(hits, CLUSTER_MM, CLUSTER_MM, 1).tolist()), None)


def frame_tiles(image: RangeImage) -> np.ndarray:
    """The centres (k, 3) of patches that cover every surface in range, the nearest first."""
    spots = probes.grid(image, 36.0)
    points = probes.to_points(image, spots)[:, :3].astype(float)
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
    patches = face_patches(image, tiles)
    origin = (0.0, float(tiles[0, 2]) if len(tiles) else 1.0)

    def search(cascade: Cascade, region: Region, mirrored: bool) -> np.ndarray:
        hits, _ = haar.scan(patches, cascade, EVERYWHERE, mirrored, LAG)
        x = hits[:, 0] / hits[:, 2] * origin[1]
        return hits[(region.left <= x) & (x <= region.right)] if narrow else hits

    return _deepened(image, cascades, _search_in_order(search, cascades, origin, {})[0])


def _search_extra(image: RangeImage, finder: LandmarkCascade, nose_xyz: np.ndarray) -> list[float]:
    patch, region = region_patch(image, nose_xyz, finder.region)
    return best_cluster(haar.scan(patch, finder.cascade, region, lag=LAG)[0]) or [math.nan] * 4


def _deepened(image: RangeImage, cascades: Cascades, found: np.ndarray) -> np.ndarray:
    """Move each of `found` (n, 4) along its line of sight, to the depth that its relief implies."""
    weights, mirrored = (column[: len(found)] for column in cascades.depth_weights)
    steps_mm = (relief(image, found, mirrored) * weights).sum(axis=1, keepdims=True)
    found[:, :3] *= 1 + steps_mm / found[:, 2:3]
    return found


def _search_patch(
    patch: GradientPatches, cascades: Cascades
) -> tuple[np.ndarray, dict[str, Region]]:
    def search(cascade: Cascade, region: Region, mirrored: bool) -> np.ndarray:
        return haar.scan(patch, cascade, region, mirrored, LAG)[0]

    x, y, z = patch.centres[0].tolist()
    found, regions = _search_in_order(search, cascades, (x, z), {"pronasale": 0.0})
    found[PRONASALE] = x, y, z, 1.0
    return found, regions


def _search_in_order(
    search: Search, cascades: Cascades, origin: tuple[float, float], found_x: dict[str, float]
) -> tuple[np.ndarray, dict[str, Region]]:
    """Seek each landmark where the earlier ones leave room. Regions are about `origin` (x, z)."""
    found, regions = np.full((len(PAPER_LANDMARKS), 4), np.nan), {}
    for pair in PAIRS:
        if pair not in cascades.pairs:
            continue
        for side in ("right", "left"):
            name = f"{pair}_{side}"
            regions[name] = sub_region(pair, side, found_x)
            hits = search(cascades.pairs[pair].cascade, regions[name], side == "left")
            if best := best_cluster(hits):
                found[_ROWS[name]] = best
                found_x[name] = best[0] / best[2] * origin[1] - origin[0]
    return found, regions
