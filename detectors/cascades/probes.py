"""Cheap tests on single raw pixels, which spare most of a frame the gradient images.

A spot is (column, row, depth in mm, score). A probe is (x, y) in millimetres from a spot, and reads
how far behind the spot the surface lies there.
"""

import math

import numpy as np
from numpy import float32 as f32

from depthmark.detectors.cascades.cascade import BINS, Cascade, to_bin
from depthmark.detectors.compiled import WHOLE_VECTORS, entry, helper, kernel, three
from depthmark.detectors.range_image import RangeImage, pixel_index, read_mm, upright_shape

PROBE_SIZE = 2
PROBE_DEPTH_MM = 80.0  # a probe reads no more than this either way, and reads a hole as far away
NEAREST_MM = 120.0
FARTHEST_MM = 2200.0
COARSEST_MM_PER_PIXEL = 5.0
_BATCH = 256  # spots that are probed together, which fit the processor's nearest cache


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
    height, width = image.shape
    first, stop = (0, height) if rows is None else (max(int(rows[0]), 0), min(int(rows[1]), height))
    if first >= stop or not _is_a_camera(image):
        return np.empty((0, 4), np.float32)
    # A long lens resolves a face from further away.
    focal = min(image.fx, image.fy)
    farthest_mm = min(max(FARTHEST_MM, focal), COARSEST_MM_PER_PIXEL * focal)
    du, dv = step_mm * image.fx / farthest_mm, step_mm * image.fy / farthest_mm
    across, lines = math.ceil(width / du), range(math.ceil(first / dv), math.ceil(stop / dv))
    spots = np.empty((len(lines) * across, 4), np.float32)
    return spots[: _grid(image, (lines.start, lines.stop), (du, dv), float(farthest_mm), spots)]


def _is_a_camera(image: RangeImage) -> bool:
    focal = 1 < image.fx < 1e7 and 1 < image.fy < 1e7
    return focal and abs(image.cx) + abs(image.cy) < 1e8 and image.unit_mm > 0


def bulge_test(across: tuple[float, float], down: tuple[float, float]) -> Cascade:
    """A cascade that passes where the surface falls away, as no plane does at any slope.

    Each way is a reach and a bulge in mm: two probes that far off must on average lie that far
    behind.
    """
    # One way at a time, since a wall fails the first. Only the first feature of each is used.
    ways = np.array([np.outer((-1, 1), (across[0], 0)), np.outer((-1, 1), (0, down[0]))], np.int16)
    parts = np.stack([ways, 0 * ways], axis=1)
    weights = np.array([[(0.5, 0.5, 1 - mm), (0, 0, 0)] for _, mm in (across, down)], np.float32)
    votes = np.zeros((2, BINS, BINS), np.float32)
    votes[:, 0] = -1  # too little bulge falls in the first bin
    return Cascade(parts, weights, votes, np.zeros(2, np.float32))


def sift(
    image: RangeImage, spots: np.ndarray, cascade: Cascade, stricter: float = 0.0
) -> np.ndarray:
    """The `spots` (n, 4) that pass a cascade of probes, with their scores. Overwrites `spots`.

    Its last floor is `stricter` by so much, and each earlier one as far as scores have spread.
    """
    spots = np.ascontiguousarray(spots, np.float32)
    return spots[: _run_cascade(image, cascade, float(stricter), spots)]


def measure(
    image: RangeImage, spots: np.ndarray, probes: np.ndarray, limit_mm: float = PROBE_DEPTH_MM
) -> np.ndarray:
    """What `probes` (..., 2) int16 read (n, ...) around `spots` (n, 3 or more)."""
    batch = np.array(spots[:, :3].T, np.float32, order="C")
    readings = np.empty((probes.size // 2, len(spots)), np.float32)
    _measure(image, probes.reshape(-1, 2), limit_mm, batch, readings)
    return readings.T.reshape(len(spots), *probes.shape[:-1])


def to_spots(image: RangeImage, points: np.ndarray) -> np.ndarray:
    """`points` (n, 3 or more) as spots (n, 3) with no score."""
    spots = points[:, :3].copy()
    spots[:, :2] = points[:, :2] / points[:, 2:3] * (image.fx, image.fy) + (image.cx, image.cy)
    return spots


def to_points(image: RangeImage, spots: np.ndarray) -> np.ndarray:
    """`spots` (n, 4) as xyz and score."""
    points = spots.copy()
    _unproject((image.fx, image.fy), (image.cx, image.cy), points)
    return points


@kernel
def _unproject(focal: tuple[float, float], centre: tuple[float, float], rows: np.ndarray) -> None:
    for i in range(len(rows)):
        for axis in range(2):
            rows[i, axis] = (rows[i, axis] - centre[axis]) * rows[i, 2] / focal[axis]


# The kernels hold a batch of spots by column, so that each step is a loop that vectorises.
_U, _V, _Z, _SCORE, _FIRST, _SECOND = range(6)


@helper
def _aim(
    image: RangeImage, probe: np.ndarray, batch: np.ndarray, count: int, pixels: np.ndarray, at: int
) -> None:
    """Put in `pixels` (2, any), from `at`, where one probe lands for `count` spots of `batch`."""
    across, down = f32(probe[0] * image.fx), f32(probe[1] * image.fy)
    columns, rows = pixels[0, at:], pixels[1, at:]
    for i in range(count):
        scale = f32(1) / batch[_Z, i]
        columns[i] = pixel_index(batch[_U, i] + f32(0.5) + across * scale)
        rows[i] = pixel_index(batch[_V, i] + f32(0.5) + down * scale)


@helper
def _reading(surface_mm: f32, spot_mm: f32, limit_mm: f32) -> f32:
    behind = surface_mm - spot_mm
    behind = behind if (surface_mm > f32(0)) & (behind < limit_mm) else limit_mm
    return behind if behind > -limit_mm else -limit_mm


@entry
def _grid(
    image: RangeImage,
    lines: tuple[int, int],
    steps_px: tuple[float, float],
    farthest_mm: float,
    spots: np.ndarray,
) -> int:
    (height, width), (du, dv) = upright_shape(image), steps_px
    across, farthest, kept = math.ceil(width / du), f32(farthest_mm), np.uint64(0)
    pixels, z_mm = np.empty((3, across), np.int32), np.empty(across, np.float32)
    places, columns, rows = pixels[0], pixels[1], pixels[2]
    for i in range(across):
        places[i] = min(i * np.int64(du * 65536) >> 16, width - 1)  # in fixed point
    for line in range(*lines):
        row = min(np.int64(line * dv), height - 1)
        for i in range(across):
            columns[i], rows[i] = places[i], row
        read_mm(image, columns, rows, across, z_mm)
        thinning, listed = _THINNING[line & 15], np.uint64(0)
        for i in range(across):
            columns[listed] = i
            wanted = z_mm[i] > max(thinning[i & 15] * farthest, f32(NEAREST_MM))
            listed += np.uint64(wanted & (z_mm[i] <= farthest))
        for number in range(listed):
            chosen = np.uint32(columns[number])
            spots[kept, _U], spots[kept, _V] = places[chosen], row
            spots[kept, _Z], spots[kept, _SCORE] = z_mm[chosen], 0
            kept += np.uint64(1)
    return int(np.int64(kept))


@entry
def _run_cascade(image: RangeImage, cascade: Cascade, stricter: float, spots: np.ndarray) -> int:
    """Take all spots through each weak classifier in turn, so that rejection needs no branch."""
    batch, pixels = np.empty((6, _BATCH), np.float32), np.empty((2, 4 * _BATCH), np.int32)
    alive, flat, cells, z_mm = len(spots), spots.reshape(-1), pixels[0], np.empty(4 * _BATCH, f32)
    places = flat.view(np.int64)  # a column and its row, to move as one
    for weak in range(len(cascade.floors)):
        floor = f32(cascade.floors[weak] + stricter * np.sqrt(weak / len(cascade.floors)))
        votes, kept = cascade.votes[weak].reshape(-1), np.uint64(0)
        parts, weights = cascade.parts[weak].reshape(4, PROBE_SIZE), cascade.weights[weak]
        probes = 4 if weights[1, 0] or weights[1, 1] else 2
        for start in range(0, alive, _BATCH):
            count, some = min(_BATCH, alive - start), flat[4 * start :]
            for i in range(count):
                batch[_U, i], batch[_V, i] = some[4 * i + _U], some[4 * i + _V]
                batch[_Z, i], batch[_SCORE, i] = some[4 * i + _Z], some[4 * i + _SCORE]
            padded = count + -count % WHOLE_VECTORS  # what the padding reads is never used
            for i in range(count, padded):
                batch[_U, i], batch[_V, i], batch[_Z, i] = -1, -1, 1
            for probe in range(probes):
                _aim(image, parts[probe], batch, padded, pixels, probe * padded)
            read_mm(image, pixels[0], pixels[1], probes * padded, z_mm)
            for feature in range(2):
                first, (a, b, constant) = 2 * feature % probes * padded, three(weights, feature)
                ones, others, values = z_mm[first:], z_mm[first + padded :], batch[_FIRST + feature]
                for i in range(padded):
                    one = _reading(ones[i], batch[_Z, i], f32(PROBE_DEPTH_MM))
                    other = _reading(others[i], batch[_Z, i], f32(PROBE_DEPTH_MM))
                    values[i] = constant + a * one + b * other
            for i in range(padded):
                cells[i] = to_bin(batch[_FIRST, i]) * np.uint64(BINS) + to_bin(batch[_SECOND, i])
            for i in range(count):
                score, old = batch[_SCORE, i] + votes[np.uint32(cells[i])], np.uint64(start + i)
                places[kept + kept] = places[old + old]
                spots[kept, _Z], spots[kept, _SCORE] = batch[_Z, i], score
                kept += np.uint64(score >= floor)
        alive = int(np.int64(kept))
    return alive


@kernel
def _measure(
    image: RangeImage, probes: np.ndarray, limit_mm: float, batch: np.ndarray, readings: np.ndarray
) -> None:
    count = readings.shape[1]
    pixels = np.empty((2, count), np.int32)
    for j in range(len(probes)):
        _aim(image, probes[j], batch, count, pixels, 0)
        read_mm(image, pixels[0], pixels[1], count, readings[j])
        for i in range(count):
            readings[j, i] = _reading(readings[j, i], batch[_Z, i], f32(limit_mm))
