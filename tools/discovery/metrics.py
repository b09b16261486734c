"""How good a landmark each vertex would be: saliency and ubiquity (sections 3.4 and 3.5).

Both rest on the order of the scores alone. On any fixed scale, a function that gives everything
nearly the same score would have little overlap to integrate and little to sum, and so rate best.
"""

from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from depthmark.calibration import InputError
from depthmark.tools.discovery.scores import (
    ScoreFunction,
    draw_subsets,
    fit_distributions,
    learn_score_function,
)
from depthmark.tools.discovery.settings import Settings
from depthmark.tools.progress import progress_bars

THRESHOLDS = 200


class Rating(NamedTuple):
    """What one vertex's score function does on the training set.

    `near` and `shell` (THRESHOLDS,) are the shares of each class in equal bins of score.
    `response` (V,) is how often each vertex outscores the neighbourhood, doubled, so that the
    neighbourhood's own is 1.
    """

    function: ScoreFunction
    near: np.ndarray
    shell: np.ndarray
    response: np.ndarray

    @property
    def saliency(self) -> float:
        """One less the miss rate times the false alarm rate, with each score as the threshold."""
        overlap = _share_below(self.near) * (1 - _share_below(self.shell))
        return 1 - float(overlap @ (self.near + self.shell)) / 2

    @property
    def ubiquity(self) -> float:
        """The response summed over a mesh: 1 if only the vertex responds, and V if all do."""
        return float(self.response.sum())


def rate_vertices(values: np.ndarray, template: np.ndarray, settings: Settings) -> list[Rating]:
    """Learn and rate a score function at each vertex of `template` (V, 3).

    `values` (meshes, 8, V) holds the descriptors.
    """
    distributions = fit_distributions(values)
    subsets = draw_subsets(len(values), settings.subsets, np.random.default_rng(settings.seed))
    inner_mm, outer_mm = settings.shell_mm

    def rate(vertex: int) -> Rating:
        distances = np.linalg.norm(template - template[vertex], axis=1)
        is_near = distances <= settings.neighbourhood_mm
        near = np.flatnonzero(is_near)
        shell = np.flatnonzero(~is_near & (distances >= inner_mm) & (distances <= outer_mm))
        if not len(shell):
            raise InputError(
                f"some vertices have no others {inner_mm:g} to {outer_mm:g} mm away; "
                "check --unit, or widen --shell"
            )
        function = learn_score_function(
            distributions.at(vertex), values.take(near, 2), values.take(shell, 2), subsets
        )
        return rate_function(function, values, near, shell)

    vertices = range(len(template))
    ratings = Parallel(-1, prefer="threads", return_as="generator")(map(delayed(rate), vertices))
    with progress_bars() as bars:
        return list(bars.track(ratings, len(vertices), description="Learning score functions"))


def rate_function(
    function: ScoreFunction, values: np.ndarray, near: np.ndarray, shell: np.ndarray
) -> Rating:
    """`near` and `shell` list the vertices of the two classes."""
    bins = np.minimum(function(values) * THRESHOLDS, THRESHOLDS - 1).astype(np.uint8)
    near_shares, shell_shares = _histogram(bins.take(near, 1)), _histogram(bins.take(shell, 1))
    response = 2 * _share_below(near_shares).astype(np.float32).take(bins).mean(axis=0)
    return Rating(function, near_shares, shell_shares, response)


def _histogram(bins: np.ndarray) -> np.ndarray:
    return np.bincount(bins.ravel(), minlength=THRESHOLDS) / bins.size


def _share_below(shares: np.ndarray) -> np.ndarray:
    """The share of a class that each bin outscores. A tie counts half."""
    return np.cumsum(shares) - shares / 2
