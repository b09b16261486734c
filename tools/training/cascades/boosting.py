"""Real AdaBoost, one stage of a cascade at a time.

A stage starts from the scores that the stages before it gave, and sets a floor after each weak
classifier, as in Bourdev and Brandt's soft cascade.
"""

from typing import NamedTuple

import numpy as np

from depthmark.detectors.cascades.cascade import BINS, Cascade, to_bin
from depthmark.detectors.compiled import kernel
from depthmark.tools.training.cascades.features import Features

DRAWS = 3000  # of each class, by weight, to choose one weak classifier's features
HEAVIEST = 20.0  # times the mean weight, so that a few wrong labels cannot take over
LEARNING_RATE = 0.8
HELD_OUT = 6  # one scene in this many is not fitted, which shows what a floor really costs


class Samples(NamedTuple):
    """n positions that the cascade so far passes, from `scenes` (n,), with their `scores` (n,).

    `values` (n, f) are those of a pool of features. `faces` (n,) numbers the face, or the side of
    it, that a positive is on, and is -1 for a negative. Each stands for `shares` (n,) like it.
    """

    values: np.ndarray
    scores: np.ndarray
    shares: np.ndarray
    faces: np.ndarray
    scenes: np.ndarray


def add_stage(
    cascade: Cascade,
    features: Features,
    examples: Samples,
    length: int,
    loss: float,
    rng: np.random.Generator,
) -> tuple[Cascade, np.ndarray]:
    """`cascade` with `length` more weak classifiers, which reject about `loss` of the faces.

    Also returns the best score on each face that is left.
    """
    positive, fitted = examples.faces >= 0, examples.scenes % HELD_OUT != HELD_OUT - 1
    classes = np.flatnonzero(~positive & fitted), np.flatnonzero(positive & fitted)
    gains, offsets = _bin_edges(examples.values, classes, rng)
    bins = np.empty(examples.values.shape, np.uint8)
    _quantise(examples.values, gains, offsets, bins)

    scores, floors = examples.scores.astype(np.float32), np.empty(length, np.float32)
    pairs, votes = np.empty((length, 2), int), np.empty((length, BINS, BINS), np.float32)
    guard = _Guard(examples.faces[positive], examples.scenes[positive], ~fitted[positive])
    for weak in range(length):
        weights = [
            _weights(sign * scores[rows], examples.shares[rows])
            for sign, rows in zip((-1, 1), classes, strict=True)
        ]
        first, second = pairs[weak] = _choose_pair(bins, classes, weights, rng)
        cells = bins[:, first] * BINS + bins[:, second]
        votes[weak] = _votes(cells, classes, weights)
        scores += votes[weak].ravel()[cells]
        floors[weak] = guard.floor(scores[positive], loss * ((weak + 1) / length) ** 0.5)

    scaled = np.column_stack([features.weights * gains[:, None], offsets])
    stage = Cascade(features.parts[pairs], scaled[pairs], votes, floors)
    joined = Cascade(*(np.concatenate(both) for both in zip(cascade, stage, strict=True)))
    return joined, guard.best(scores[positive])


def standardised(cascade: Cascade, best_scores: np.ndarray) -> Cascade:
    """`cascade` with its scores moved so that the last floor is 0 and the median face is 1."""
    last = cascade.floors[-1]
    spread = np.float32(max(np.median(best_scores) - last, 1e-3))
    votes = cascade.votes.copy()
    votes[0] -= last
    return cascade._replace(votes=votes / spread, floors=(cascade.floors - last) / spread)


class _Guard:
    """Sets floors by the faces that they lose. A face lives while any one of its positives does."""

    def __init__(self, faces: np.ndarray, scenes: np.ndarray, held_out: np.ndarray) -> None:
        self._starts = np.flatnonzero(np.diff(faces, prepend=-1))
        self._held_out = held_out[self._starts]
        self._alive = np.ones(len(faces), bool)
        # The fewer the scenes, the further below the worst of them the next one may fall.
        self._margin = 3 / np.sqrt(max(len(np.unique(scenes[held_out])), 1))

    def best(self, scores: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(np.where(self._alive, scores, -np.inf), self._starts)

    def floor(self, scores: np.ndarray, loss: float) -> float:
        """The highest floor that keeps the stage's losses so far within `loss`."""
        best = self.best(scores)
        groups = [group for group in (best, best[self._held_out]) if np.isfinite(group).any()]
        lowest = min(np.sort(g)[max(int(loss * len(g)), np.isinf(g).sum())] for g in groups)
        floor = lowest - self._margin * best[np.isfinite(best)].std() - 1e-3
        self._alive &= scores >= floor
        return float(floor)


def _bin_edges(
    values: np.ndarray, classes: tuple[np.ndarray, np.ndarray], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The gains and offsets (f,) that spread each feature's usual values over the bins."""
    some = np.concatenate([rng.choice(rows, 500) for rows in classes if len(rows)])
    low, high = np.quantile(values[some], (0.06, 0.94), axis=0)
    gains = (BINS - 1.5) / np.maximum(high - low, 1e-3)
    return gains.astype(np.float32), (0.75 - low * gains).astype(np.float32)


def _weights(margins: np.ndarray, shares: np.ndarray) -> np.ndarray:
    if not len(margins):
        return np.empty(0)
    weights = shares * np.exp(margins.min() - margins.astype(float))
    for _ in range(2):
        weights = np.minimum(weights, HEAVIEST * weights.mean())
    return weights / weights.sum()


def _votes(
    cells: np.ndarray, classes: tuple[np.ndarray, np.ndarray], weights: list[np.ndarray]
) -> np.ndarray:
    against, towards = (
        np.bincount(cells[rows], weight, BINS * BINS)
        for rows, weight in zip(classes, weights, strict=True)
    )
    doubt = 2 * max(weight @ weight for weight in weights)  # what two typical examples weigh
    return (LEARNING_RATE / 2 * np.log((towards + doubt) / (against + doubt))).reshape(BINS, BINS)


def _choose_pair(
    bins: np.ndarray,
    classes: tuple[np.ndarray, np.ndarray],
    weights: list[np.ndarray],
    rng: np.random.Generator,
) -> tuple[int, int]:
    """The best single feature leads to its best partner, and that one to its own."""
    marks = (np.arange(DRAWS) + rng.random()) / DRAWS
    drawn = [
        rows[np.searchsorted(weight.cumsum(), marks).clip(max=len(rows) - 1)] if len(rows) else rows
        for rows, weight in zip(classes, weights, strict=True)
    ]
    first = second = -1
    for _ in range(3):
        counts = np.zeros((2, BINS if second >= 0 else 1, bins.shape[1], BINS), np.int32)
        for rows, count in zip(drawn, counts, strict=True):
            given = bins[rows, second] if second >= 0 else np.zeros(len(rows), np.uint8)
            order = np.argsort(given, kind="stable")  # keeps the counts in the cache
            _count(bins, rows[order], given[order], count)
        against, towards = counts.astype(np.float32)
        overlap = np.sqrt((towards + 1) * (against + 1)).sum(axis=0).sum(axis=1)
        first, second = second, int(overlap.argmin())
    return first, second


@kernel
def _quantise(values: np.ndarray, gains: np.ndarray, offsets: np.ndarray, bins: np.ndarray) -> None:
    for i in range(len(values)):
        for feature in range(len(gains)):
            bins[i, feature] = to_bin(values[i, feature] * gains[feature] + offsets[feature])


@kernel
def _count(bins: np.ndarray, rows: np.ndarray, given: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(rows)):
        example, count = bins[rows[i]], counts[given[i]]
        for feature in range(len(example)):
            count[feature, example[feature]] += 1
