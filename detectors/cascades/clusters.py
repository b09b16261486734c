"""A cascade fires several times around each thing that it finds. Clustering makes one point."""

import numpy as np

from depthmark.detectors.compiled import kernel

SCORE_SPAN = 0.5  # a hit this far below its cluster's best has no say in the position


def cluster(hits: np.ndarray, radius_mm: float, apart_mm: float, most: int) -> np.ndarray:
    """Up to `most` clusters (k, 4) of `hits` (n, 4), as xyz and score, best first.

    Each has the score of its best hit, and lies at the weighted mean of those within `radius_mm`
    of that one. Other hits within `apart_mm` of it are dropped. Overwrites the scores in `hits`.
    """
    clusters = np.empty((most, 4), np.float32)
    return clusters[: fill_clusters(hits, radius_mm, apart_mm, clusters)]


@kernel
def fill_clusters(hits: np.ndarray, radius_mm: float, apart_mm: float, clusters: np.ndarray) -> int:
    """`cluster`, for kernels: returns how many of `clusters` (k, 4) it has filled."""
    for found in range(len(clusters)):
        best, score = -1, -np.inf
        for i in range(len(hits)):
            if hits[i, 3] > score:
                best, score = i, hits[i, 3]
        if best < 0:
            return found
        x = y = z = total = 0.0
        for i in range(len(hits)):
            dx, dy = hits[i, 0] - hits[best, 0], hits[i, 1] - hits[best, 1]
            dz = (hits[i, 2] - hits[best, 2]) / 2  # neighbours on a steep slope still belong
            square = dx * dx + dy * dy + dz * dz
            weight = hits[i, 3] - score + SCORE_SPAN
            if square <= radius_mm * radius_mm and weight > 0:
                x, y, z = x + weight * hits[i, 0], y + weight * hits[i, 1], z + weight * hits[i, 2]
                total += weight
            if square <= apart_mm * apart_mm:
                hits[i, 3] = -np.inf
        clusters[found, 0], clusters[found, 1] = x / total, y / total
        clusters[found, 2], clusters[found, 3] = z / total, score
    return len(clusters)
