"""Nose first: where in a frame the search for a face starts."""

import math

import numpy as np

from depthmark.detectors.cascades import haar, probes
from depthmark.detectors.cascades.cascade import Cascade
from depthmark.detectors.cascades.clusters import cluster
from depthmark.detectors.cascades.gradients import GradientPatches, cut_patches
from depthmark.detectors.cascades.model import Cascades, Sweep
from depthmark.detectors.range_image import RangeImage

NOSE_CELL_MM = 4.0
NOSE_SEARCH_CELLS = 3  # how far from a place that passed the gate the nose cascade looks
GATE_SHARE = 0.4  # of a nose's score; the rest is its Haar cascade's

# Time is bounded by rank: of the doubtful candidates, only a few of the best go on.
SURE_PLACE, FEW_PLACES, MOST_PLACES = 0.7, 4, 40
SURE_NOSE, FEW_NOSES, MOST_NOSES = 0.7, 2, 20
CROWD, STRICTER = 130, 0.15  # each doubling of this many bulges raises the gate's floors so much

LEAST_HEAD, MOST_HEADS = 0.55, 4
HEADS_STRICTER = 0.35  # what is that far behind early on would not reach LEAST_HEAD


def find_noses(
    image: RangeImage, cascades: Cascades, rows: tuple[int, int] | None = None
) -> np.ndarray:
    """Nose tips (k, 4) as xyz and score, best first. A typical nose scores 1, a doubtful one 0.5.

    `rows` (first, stop) searches one band of the image, for its share of the time. A nose on the
    border between two bands may be found in both.
    """
    places = gate_places(image, cascades.sweep, cascades.gate, rows)
    if not len(places):
        return places
    share = _share(image, rows)
    patches = nose_patches(image, _shortlist(places, SURE_PLACE, FEW_PLACES * share))
    hits, windows = haar.scan(patches, cascades.nose)
    hits[:, 3] += GATE_SHARE * (places[haar.patch_numbers(patches, windows), 3] - hits[:, 3])
    return _shortlist(cluster(hits, 10.0, 25.0, MOST_NOSES), SURE_NOSE, FEW_NOSES * share)


def _share(image: RangeImage, rows: tuple[int, int] | None) -> float:
    return 1.0 if rows is None else min((rows[1] - rows[0]) / image.shape[0], 1.0)


def _shortlist(ranked: np.ndarray, sure: float, few: float) -> np.ndarray:
    """Those of `ranked` (k, 4) that score `sure`, and the next `few`."""
    return ranked[: _count_from(sure, ranked) + math.ceil(few)]


def _count_from(least: float, ranked: np.ndarray) -> int:
    """For so few, Python is quicker than numpy."""
    return sum(score >= least for score in ranked[:, 3].tolist())


def nose_bulges(image: RangeImage, sweep: Sweep, rows: tuple[int, int] | None = None) -> np.ndarray:
    """The spots (n, 4) that stand out enough to be on a nose. No flat surface has any."""
    return probes.sift(image, probes.grid(image, sweep.nose_step_mm, rows), sweep.bulge_test)


def gate_places(
    image: RangeImage, sweep: Sweep, gate: Cascade, rows: tuple[int, int] | None = None
) -> np.ndarray:
    """The places (k, 4), as xyz and score, that are worth making gradient images for."""
    spots = nose_bulges(image, sweep, rows)
    # In a crowd of bulges, those that barely pass would be outranked later, so they go early.
    crowding = len(spots) / (CROWD * _share(image, rows)) if len(spots) else 0
    spots = probes.sift(image, spots, gate, STRICTER * math.log2(max(crowding, 1)))
    if not len(spots):
        return spots
    return cluster(probes.to_points(image, spots), 14.0, 18.0, MOST_PLACES)


def nose_patches(image: RangeImage, places: np.ndarray) -> GradientPatches:
    return cut_patches(image, places, NOSE_CELL_MM, haar.WINDOW_REACH + NOSE_SEARCH_CELLS)


def head_places(
    image: RangeImage, cascades: Cascades, most: int, stricter: float = 0.0
) -> np.ndarray:
    """The middles (k, 4), as xyz and score, of the surfaces most like a face, best first."""
    spots = probes.grid(image, cascades.sweep.head_step_mm)
    spots = probes.sift(image, spots, cascades.head, stricter)
    return cluster(probes.to_points(image, spots), 55.0, 120.0, most)


def find_heads(image: RangeImage, cascades: Cascades) -> np.ndarray:
    """The middles (k, 3) of the few surfaces that may well be faces, nose or none, best first."""
    heads = head_places(image, cascades, MOST_HEADS, HEADS_STRICTER)
    return heads[: _count_from(LEAST_HEAD, heads), :3]
