"""Cheap tests on single raw pixels, which spare most of a frame the gradient images.

A spot is (column, row, depth in mm, score). A probe is (x, y) in millimetres from a spot, and reads
how far behind the spot the surface lies there.
"""

import math

import numpy as np

from depthmark.detectors.cascades.cascade import BINS, Cascade, to_bin
from depthmark.detectors.compiled import helper, kernel
from depthmark.detectors.range_image import RangeImage

PROBE_SIZE = 2
PROBE_DEPTH_MM = 80.0  # a probe reads no more than this either way, and reads a hole as far away
NEAREST_MM = 120.0
FARTHEST_MM = 2200.0
COARSEST_MM_PER_PIXEL = 5.0
_BATCH = 1024  # spots that are probed together, which fit the processor's cache


def _thinning(size: int = 16) -> np.ndarray:
    """For a tile of the grid, the share of the greatest depth beyond which each point is needed.

    Each time depth falls by the square root of two, half of the points that are left can go.
    """
    rows, columns = np.indices((size, size))
    share = np.zeros((size, size), np.float32)
    for level in range(8, 0, -1):
        step = 2 ** ((level - 1) // 2)
        dropped = (rows // step + columns // step) % 2 if level % 2 else rows // step % 2
        share[dropped == 1] = 2 ** (-level / 2)
    return share


_THINNING = _thinning()


def grid(image: RangeImage, step_mm: float, rows: tuple[int, int] | None = None) -> np.ndarray:
    """Spots (n, 4) at most `step_mm` apart on all that is in range, in `rows` (first, stop)."""
    height, width = image.depth.shape
    first, stop = (0, height) if rows is None else (max(int(rows[0]), 0), min(int(rows[1]), height))
    if first >= stop or not _is_a_camera(image):
        return np.empty((0, 4), np.float32)
    # A long lens resolves a face from further away.
    focal = min(image.fx, image.fy)
    farthest_mm = min(max(FARTHEST_MM, focal), COARSEST_MM_PER_PIXEL * focal)
    du, dv = step_mm * image.fx / farthest_mm, step_mm * image.fy / farthest_mm
    across, lines = math.ceil(width / du), range(math.ceil(first / dv), math.ceil(stop / dv))
    spots = np.empty((len(lines) * across, 4), np.float32)
    return spots[: _grid(image, across, lines.start, lines.stop, du, dv, farthest_mm, spots)]


def _is_a_camera(image: RangeImage) -> bool:
    focal = 1 < image.fx < 1e7 and 1 < image.fy < 1e7
    return focal and abs(image.cx) + abs(image.cy) < 1e8 and image.unit_mm > 0


def bulge_test(reach_mm: int, bulge_mm: float) -> Cascade:
    """A cascade that passes where the surface falls away, as no plane does at any slope.

    Both across and down, the two probes `reach_mm` away must on average lie `bulge_mm` behind.
    """
    # One way at a time, since a wall fails the first. Only the first feature of each is used.
    ways = np.array([[(-1, 0), (1, 0)], [(0, -1), (0, 1)]], np.int16)
    parts = reach_mm * np.stack([ways, 0 * ways], axis=1)
    weights = np.array([[(0.5, 0.5, 1 - bulge_mm), (0, 0, 0)]] * 2, np.float32)
    votes = np.zeros((2, BINS, BINS), np.float32)
    votes[:, 0] = -1  # too little bulge falls in the first bin
    return Cascade(parts, weights, votes, np.zeros(2, np.float32))


def sift(image: RangeImage, spots: np.ndarray, cascade: Cascade) -> np.ndarray:
    """The `spots` (n, 4) that pass a cascade of probes, with their scores. Overwrites `spots`."""
    return spots[: _run_cascade(image, spots, *cascade, *_workspace(_BATCH))]


def measure(
    image: RangeImage, spots: np.ndarray, probes: np.ndarray, limit_mm: float = PROBE_DEPTH_MM
) -> np.ndarray:
    """What `probes` (..., 2) int16 read (n, ...) around `spots` (n, 4)."""
    if not image.depth.size:
        return np.full((len(spots), *probes.shape[:-1]), limit_mm, np.float32)
    work, indices = _workspace(len(spots))
    work[:_SCORE] = spots[:, :_SCORE].T
    readings = np.empty((len(spots), probes.size // 2), np.float32)
    _measure(image, probes.reshape(-1, 2), limit_mm, work, indices, readings)
    return readings.reshape(len(spots), *probes.shape[:-1])


def to_spots(image: RangeImage, points: np.ndarray) -> np.ndarray:
    """`points` (n, 3 or more) as spots (n, 3) with no score."""
    spots = points[:, :3].copy()
    spots[:, :2] = points[:, :2] / points[:, 2:3] * (image.fx, image.fy) + (image.cx, image.cy)
    return spots


def to_points(image: RangeImage, spots: np.ndarray) -> np.ndarray:
    """`spots` (n, 4) as xyz and score."""
    points = spots.copy()
    _unproject(image.fx, image.fy, image.cx, image.cy, points)
    return points


@kernel
def _unproject(fx: float, fy: float, cx: float, cy: float, rows: np.ndarray) -> None:
    for i in range(len(rows)):
        z = rows[i, 2]
        rows[i, 0], rows[i, 1] = (rows[i, 0] - cx) * z / fx, (rows[i, 1] - cy) * z / fy


# The kernels hold a batch of spots by column, so that each step is a loop that vectorises.
_U, _V, _Z, _SCORE, _READING, _FIRST, _SECOND = range(7)


def _workspace(count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.empty((7, count), np.float32), np.empty(count, np.int32)


@helper
def _probe(
    image: RangeImage,
    x: int,
    y: int,
    limit: np.float32,
    count: int,
    work: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Fill the readings in `work` with one probe's, for its first `count` spots."""
    height, width = image.depth.shape
    zero, half, unit_mm = np.float32(0), np.float32(0.5), np.float32(image.unit_mm)
    across, down = np.float32(x * image.fx), np.float32(y * image.fy)
    for i in range(count):
        scale = np.float32(1) / work[_Z, i]
        u, v = work[_U, i] + half + across * scale, work[_V, i] + half + down * scale
        inside = (u >= zero) & (u < np.float32(width)) & (v >= zero) & (v < np.float32(height))
        index = np.int32(v if inside else zero) * width + np.int32(u if inside else zero)
        indices[i] = index if inside else -1
    for i in range(count):
        work[_READING, i] = image.depth.flat[np.uint32(max(indices[i], 0))]
    for i in range(count):
        behind = work[_READING, i] * unit_mm - work[_Z, i]
        seen = (indices[i] >= 0) & (work[_READING, i] > zero) & (behind < limit)
        behind = behind if seen else limit
        work[_READING, i] = behind if behind > -limit else -limit


@kernel
def _grid(
    image: RangeImage,
    across: int,
    first: int,
    stop: int,
    du: float,
    dv: float,
    farthest_mm: float,
    spots: np.ndarray,
) -> int:
    depth, unit_mm, farthest = image.depth, np.float32(image.unit_mm), np.float32(farthest_mm)
    nearest, kept = np.float32(NEAREST_MM), np.uint64(0)
    step = np.uint64(du * 65536)  # in fixed point
    for line in range(first, stop):
        row = np.uint64(min(np.int64(line * dv), depth.shape[0] - 1))
        for i in range(across):
            column = min(np.uint64(i) * step >> np.uint64(16), np.uint64(depth.shape[1] - 1))
            z = np.float32(depth[row, column]) * unit_mm
            if max(_THINNING[line & 15, i & 15] * farthest, nearest) < z <= farthest:
                spots[kept, 0], spots[kept, 1] = np.int32(column), np.int32(row)
                spots[kept, 2], spots[kept, 3] = z, 0
                kept += np.uint64(1)
    return int(np.int64(kept))


@kernel
def _run_cascade(
    image: RangeImage,
    spots: np.ndarray,
    parts: np.ndarray,
    weights: np.ndarray,
    votes: np.ndarray,
    floors: np.ndarray,
    work: np.ndarray,
    indices: np.ndarray,
) -> int:
    passed = 0
    for start in range(0, len(spots), len(indices)):
        alive = min(len(indices), len(spots) - start)
        for i in range(alive):
            for field in range(4):
                work[field, i] = spots[np.uint64(start + i), field]
        for weak in range(len(floors)):
            for feature in range(parts.shape[1]):
                for i in range(alive):
                    work[_FIRST + feature, i] = weights[weak, feature, 2]
                for part in range(parts.shape[2]):  # a constant would be unrolled, slowly
                    x, y = parts[weak, feature, part, 0], parts[weak, feature, part, 1]
                    weight = weights[weak, feature, part]
                    if weight == 0:
                        continue
                    _probe(image, x, y, np.float32(PROBE_DEPTH_MM), alive, work, indices)
                    for i in range(alive):
                        work[_FIRST + feature, i] += weight * work[_READING, i]
            floor, kept = floors[weak], np.uint64(0)
            for i in range(alive):
                vote = votes[weak, to_bin(work[_FIRST, i]), to_bin(work[_SECOND, i])]
                u, v, z, score = work[_U, i], work[_V, i], work[_Z, i], work[_SCORE, i] + vote
                work[_U, kept], work[_V, kept], work[_Z, kept], work[_SCORE, kept] = u, v, z, score
                kept += np.uint64(score >= floor)
            alive = int(np.int64(kept))
            if alive == 0:
                break
        for i in range(alive):
            for field in range(4):
                spots[passed + i, field] = work[field, i]
        passed += alive
    return passed


@kernel
def _measure(
    image: RangeImage,
    probes: np.ndarray,
    limit_mm: float,
    work: np.ndarray,
    indices: np.ndarray,
    readings: np.ndarray,
) -> None:
    for j in range(len(probes)):
        _probe(image, probes[j, 0], probes[j, 1], np.float32(limit_mm), len(indices), work, indices)
        for i in range(len(indices)):
            readings[i, j] = work[_READING, i]
