"""Descriptor scores, and the score function that LDA makes of them (sections 3.2 and 3.3).

`values` is always float32 (meshes, descriptors, vertices).
"""

from typing import NamedTuple

import numpy as np

from depthmark.detectors.compiled import helper, kernel
from depthmark.tools.discovery.descriptors import SHAPE_INDEX

# The least deviation, as a share of the descriptor's over the whole surface. A part that is the
# same in every mesh would otherwise be told from its like by rounding errors.
LEAST_DEVIATION = 0.05
# About a descriptor score's variance at its own vertex. With much less, LDA stakes everything on
# whichever descriptor is steadiest in the shell, and then answers to places beyond the shell.
RIDGE = 0.05


class Distributions(NamedTuple):
    """The `mean` and `deviation` (..., 8) of each descriptor across the meshes.

    Each is a Gaussian but the shape index, which is an inverse Gaussian.
    """

    mean: np.ndarray
    deviation: np.ndarray

    def at(self, vertex: int) -> "Distributions":
        return Distributions(self.mean[vertex], self.deviation[vertex])


class ScoreFunction(NamedTuple):
    """The paper's gamma: how like one vertex another is. `weights` (8,) is a unit vector."""

    distributions: Distributions
    weights: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Scores (meshes, vertices). 0 and 1 are the least and most that the weights can give."""
        scaled = (self.weights / np.abs(self.weights).sum()).astype(np.float32)
        scores = np.full((len(values), values.shape[2]), -scaled[scaled < 0].sum())
        _add_weighted_scores(values, *self.distributions, scaled, scores)
        return scores


def fit_distributions(values: np.ndarray) -> Distributions:
    """The likeliest distributions at every vertex: (vertices, 8) each."""
    mean, deviation = values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float)
    index = mean[SHAPE_INDEX]
    inverse_shape = (1 / values[:, SHAPE_INDEX]).mean(axis=0, dtype=float) - 1 / index
    deviation[SHAPE_INDEX] = np.sqrt(index**3 * np.maximum(inverse_shape, 0))
    overall = np.sqrt((deviation**2).mean(axis=1) + mean.var(axis=1))
    deviation = np.maximum(deviation, LEAST_DEVIATION * overall[:, None] + 1e-9)
    return Distributions(*(np.ascontiguousarray(a.T, np.float32) for a in (mean, deviation)))


def draw_subsets(meshes: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, meshes): weights that each average a random half of the meshes."""
    members = rng.permuted(np.tile(np.arange(meshes) < (meshes + 1) // 2, (count, 1)), axis=1)
    return members / members.sum(axis=1, keepdims=True)


def learn_score_function(
    distributions: Distributions, near: np.ndarray, shell: np.ndarray, subsets: np.ndarray
) -> ScoreFunction:
    """Average, over `subsets`, Fisher's direction from the values in `shell` to those in `near`.

    The classes count equally, although the shell has hundreds of times more vertices.
    """
    near_mean, near_covariance = _class_statistics(near, distributions, subsets)
    shell_mean, shell_covariance = _class_statistics(shell, distributions, subsets)
    within = near_covariance + shell_covariance + RIDGE * np.eye(near.shape[1])
    directions = np.linalg.solve(within, (near_mean - shell_mean)[..., None])[..., 0]
    return ScoreFunction(distributions, _direction(_direction(directions).mean(axis=0)))


def _direction(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors. Where the classes do not differ at all, the descriptors count equally."""
    vectors = vectors + 1e-12
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _class_statistics(
    values: np.ndarray, distributions: Distributions, subsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean (subsets, 8) and covariance (subsets, 8, 8) of the descriptor scores."""
    meshes, pool, vertices = values.shape
    sums, products = np.empty((meshes, pool)), np.empty((meshes, pool, pool))
    _sum_scores(values, *distributions, np.empty((pool, vertices), np.float32), sums, products)
    mean = subsets @ sums / vertices
    return mean, np.tensordot(subsets, products, 1) / vertices - mean[:, None] * mean[..., None]


@kernel
def _sum_scores(
    values: np.ndarray,
    mean: np.ndarray,
    deviation: np.ndarray,
    scores: np.ndarray,
    sums: np.ndarray,
    products: np.ndarray,
) -> None:
    """For each mesh, sum the descriptor scores and their products. `scores` is working space."""
    for mesh in range(len(values)):
        scores[:] = 0
        for d in range(len(mean)):
            _add_scores(values[mesh, d], d, mean[d], deviation[d], np.float32(1), scores[d])
            for e in range(d + 1):
                total, product = np.float32(0), np.float32(0)
                for j in range(scores.shape[1]):
                    total += scores[d, j]
                    product += scores[d, j] * scores[e, j]
                sums[mesh, d] = total
                products[mesh, d, e] = products[mesh, e, d] = product


@kernel
def _add_weighted_scores(
    values: np.ndarray,
    mean: np.ndarray,
    deviation: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    for mesh in range(len(values)):
        for d in range(len(mean)):
            _add_scores(values[mesh, d], d, mean[d], deviation[d], weights[d], out[mesh])


@helper
def _add_scores(
    values: np.ndarray,
    descriptor: int,
    mean: float,
    deviation: float,
    weight: float | np.float32,
    out: np.ndarray,
) -> None:
    """Add `weight` times equation 1, the density at each of `values` over the greatest density."""
    gain = np.float32(0.5 / deviation**2)
    if descriptor != SHAPE_INDEX:
        for j in range(len(values)):
            offset = values[j] - mean
            out[j] += weight * _decay(gain * offset * offset)
        return
    skew = 1.5 * (deviation / mean) ** 2
    mode = np.float32(mean / (np.sqrt(1 + skew**2) + skew))
    at_mode = gain * mean * (mode - mean) * (mode - mean) / mode
    for j in range(len(values)):
        offset, inverse = values[j] - mean, np.float32(1) / values[j]
        decay = _decay(gain * mean * offset * offset * inverse - at_mode)
        out[j] += weight * mode * inverse * np.sqrt(mode * inverse) * decay


@helper
def _decay(x: float) -> float:
    """exp(-x) to within 1e-5. There are billions to take, and libm's does not vectorise."""
    y = min(x, np.float32(20)) * np.float32(1 / 8)  # type: ignore[operator]
    root = np.float32(1 / 24) + y * np.float32(1 / 120)
    root = np.float32(1 / 2) + y * (np.float32(1 / 6) + y * root)
    root = np.float32(1) + y * (np.float32(1) + y * root)
    root *= root
    root *= root
    return np.float32(1) / (root * root)
