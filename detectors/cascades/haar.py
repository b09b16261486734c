"""Haar features on integral images, and the cascade that scans patches with them.

A rectangle is (gradient image, top, left, bottom, right), in cells from the window's centre, ends
included. A window is one number: where its centre lies in the flattened integral images.
"""

import math
from typing import NamedTuple

import numpy as np

from depthmark.detectors.cascades.cascade import Cascade, to_bin
from depthmark.detectors.cascades.gradients import MIRRORED_X_GRADIENT, X_GRADIENT, GradientPatches
from depthmark.detectors.compiled import entry, helper, kernel, subroutine, three

WINDOW_REACH = 10  # cells from a window's centre to its edge
RECTANGLE_SIZE = 5
HOLE_REACH = 4  # cells from a hit in a hole to the surface that gives it a depth

Corners = tuple[int, int, int, int]


class Region(NamedTuple):
    """Where windows may be centred, in millimetres from the centre of a patch."""

    left: float
    right: float
    top: float
    bottom: float


EVERYWHERE = Region(-math.inf, math.inf, -math.inf, math.inf)


class Scanning(NamedTuple):
    """How a cascade is run. A `mirrored` one finds the left twin of the landmark that it learnt.

    Where only the best hit matters, windows that fall `lag` behind the leader are rejected too.
    """

    mirrored: bool
    lag: float


def scan(
    patches: GradientPatches,
    cascade: Cascade,
    region: Region = EVERYWHERE,
    mirrored: bool = False,
    lag: float = math.inf,
) -> tuple[np.ndarray, np.ndarray]:
    """The hits (n, 4), as xyz and score, that pass `cascade` in `region`, and their windows."""
    windows, hits = room_for_hits(patches)
    found = _scan(
        patches,
        cascade,
        Region(*map(float, region)),
        Scanning(bool(mirrored), float(lag)),
        windows,
        hits,
    )
    return hits[:found], windows[:found]


def room_for_hits(patches: GradientPatches) -> tuple[np.ndarray, np.ndarray]:
    """Empty windows (n,) and hits (n, 4), for as many as `patches` can give."""
    count, size, _ = patches.heights.shape
    room = count * ((size - 2 - 2 * WINDOW_REACH) ** 2 + 1) // 2
    return np.empty(room, np.int64), np.empty((room, 4), np.float32)


def patch_numbers(patches: GradientPatches, windows: np.ndarray) -> np.ndarray:
    """Which of `patches` each of `windows` (n,) is in."""
    return windows // math.prod(patches.integrals.shape[1:])


def measure(
    patches: GradientPatches, windows: np.ndarray, parts: np.ndarray, mirrored: bool = False
) -> np.ndarray:
    """The sums (n, f, 2) over the rectangles `parts` (f, 2, 5) in `windows` (n,), for training."""
    rectangles, stride = parts.reshape(-1, RECTANGLE_SIZE), patches.integrals.shape[3]
    sums = np.empty((len(windows), len(rectangles)), np.float32)
    _measure(patches.integrals.ravel(), stride, rectangles, mirrored, windows, sums)
    return sums.reshape(len(windows), *parts.shape[:-1])


@helper
def _corners(rectangle: np.ndarray, stride: int, mirrored: bool) -> Corners:
    """Where a rectangle's corners lie in the flattened integral images, from a window's centre."""
    kind, left, right = np.int64(rectangle[0]), np.int64(rectangle[2]), np.int64(rectangle[4])
    if mirrored:
        left, right = -right, -left
        if X_GRADIENT <= kind <= MIRRORED_X_GRADIENT:
            kind = X_GRADIENT + MIRRORED_X_GRADIENT - kind
    top = (kind * stride + rectangle[1]) * stride
    bottom = (kind * stride + rectangle[3] + 1) * stride
    return top + left, top + right + 1, bottom + left, bottom + right + 1


@helper
def _sum(flat: np.ndarray, window: int, corners: Corners) -> float:
    # Unsigned indices spare numba's test for negative ones.
    upper = flat[np.uint64(window + corners[0])] - flat[np.uint64(window + corners[1])]
    lower = flat[np.uint64(window + corners[3])] - flat[np.uint64(window + corners[2])]
    return upper + lower


@entry
def _scan(
    patches: GradientPatches,
    cascade: Cascade,
    region: Region,
    scanning: Scanning,
    windows: np.ndarray,
    hits: np.ndarray,
) -> int:
    placed = 0
    for patch in range(len(patches.centres)):
        placed = place_windows(patches, patch, region, windows, placed)
    return judge_windows(patches, cascade, scanning, windows[:placed], hits)


@helper
def place_windows(
    patches: GradientPatches, patch: int, region: Region, windows: np.ndarray, placed: int
) -> int:
    """Add to the `placed` `windows` those of one patch in `region`, and return how many there are.

    They lie on the black squares of a chessboard, which halves the work.
    """
    size, cell_mm = patches.heights.shape[1] - 2, patches.cell_mm
    stride, middle = size + 1, size // 2
    first, last = WINDOW_REACH, size - 1 - WINDOW_REACH
    while first <= last and not (first - middle) * cell_mm >= region.left:
        first += 1
    while first <= last and not (last - middle) * cell_mm <= region.right:
        last -= 1
    for row in range(WINDOW_REACH, size - WINDOW_REACH):
        if region.top <= (row - middle) * cell_mm <= region.bottom:
            for column in range(first + (first + row) % 2, last + 1, 2):
                windows[placed] = (patch * 4 * stride + row) * stride + column
                placed += 1
    return placed


@subroutine
def judge_windows(
    patches: GradientPatches,
    cascade: Cascade,
    scanning: Scanning,
    windows: np.ndarray,
    hits: np.ndarray,
) -> int:
    """Put first the `windows` that pass `cascade`, fill as many `hits`, and return how many."""
    alive = _run_cascade(patches.integrals, cascade, scanning, windows, hits)
    return _locate(patches, windows[:alive], hits)


@helper
def _run_cascade(
    integrals: np.ndarray,
    cascade: Cascade,
    scanning: Scanning,
    windows: np.ndarray,
    hits: np.ndarray,
) -> int:
    """Take all windows through each weak classifier in turn, so that rejection needs no branch."""
    (parts, weights, votes, floors), (mirrored, lag) = cascade, scanning
    flat, stride, scores = integrals.reshape(-1), integrals.shape[3], hits[:, 3]
    leader, alive = np.float32(-np.inf), len(windows)
    for i in range(alive):
        scores[i] = 0
    for weak in range(len(floors)):
        a = _corners(parts[weak, 0, 0], stride, mirrored)
        b = _corners(parts[weak, 0, 1], stride, mirrored)
        c = _corners(parts[weak, 1, 0], stride, mirrored)
        d = _corners(parts[weak, 1, 1], stride, mirrored)
        weight_a, weight_b, first_bias = three(weights[weak], 0)
        weight_c, weight_d, second_bias = three(weights[weak], 1)
        floor, kept = max(floors[weak], np.float32(leader - lag)), np.uint64(0)
        leader = np.float32(-np.inf)
        for i in range(alive):
            window = windows[i]
            first = weight_a * _sum(flat, window, a) + weight_b * _sum(flat, window, b)
            second = weight_c * _sum(flat, window, c) + weight_d * _sum(flat, window, d)
            score = (
                scores[i] + votes[weak, to_bin(first + first_bias), to_bin(second + second_bias)]
            )
            windows[kept], scores[kept] = window, score
            kept += np.uint64(score >= floor)
            leader = score if score > leader else leader
        alive = int(np.int64(kept))
        if alive == 0:
            break
    return alive


@kernel
def _measure(
    flat: np.ndarray,
    stride: int,
    rectangles: np.ndarray,
    mirrored: bool,
    windows: np.ndarray,
    sums: np.ndarray,
) -> None:
    for number in range(len(rectangles)):
        corners = _corners(rectangles[number], stride, mirrored)
        for i in range(len(windows)):
            sums[i, number] = _sum(flat, windows[i], corners)


@helper
def _surface(heights: np.ndarray, row: int, column: int) -> float:
    """The most typical height around a cell, which no spike is. NaN deep inside a hole."""
    for reach in range(1, HOLE_REACH + 1):
        total, count = 0.0, 0
        for r in range(row - reach, row + reach + 1):
            for c in range(column - reach, column + reach + 1):
                if heights[r, c] == heights[r, c]:
                    total, count = total + heights[r, c], count + 1
        if count >= 2:
            mean, typical = total / count, np.inf
            for r in range(row - reach, row + reach + 1):
                for c in range(column - reach, column + reach + 1):
                    if abs(heights[r, c] - mean) < abs(typical - mean):
                        typical = heights[r, c]
            return typical
    return np.nan


@helper
def _locate(patches: GradientPatches, windows: np.ndarray, hits: np.ndarray) -> int:
    """Put each window's centre on the surface, and drop those that have none."""
    heights, centres, cell_mm = patches.heights, patches.centres, patches.cell_mm
    stride, kept = heights.shape[1] - 1, 0
    middle = stride // 2 - 1
    for i in range(len(windows)):
        window = windows[i]
        patch, row, column = (
            window // (4 * stride * stride),
            window // stride % stride,
            window % stride,
        )
        z = centres[patch, 2] + _surface(heights[patch], row + 1, column + 1)
        if z > 0:
            hits[kept, 0] = (
                (centres[patch, 0] + (column - middle) * cell_mm) * z / centres[patch, 2]
            )
            hits[kept, 1] = (centres[patch, 1] + (row - middle) * cell_mm) * z / centres[patch, 2]
            hits[kept, 2], hits[kept, 3], windows[kept] = z, hits[i, 3], window
            kept += 1
    return kept
