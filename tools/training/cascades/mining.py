"""Growing a cascade: before each stage, the stages so far search the scenes for its examples."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from depthmark.detectors.cascades.cascade import Cascade
from depthmark.tools.training.cascades.boosting import Samples, add_stage, standardised
from depthmark.tools.training.cascades.features import Features

POSITIVES_A_LOOK = 2
NEGATIVES_A_LOOK = 3


class Look(NamedTuple):
    """What a cascade passed in one search of scene number `scene`.

    The n hits have `scores` (n,), and lie `misses_mm` (n,) from the truth, which is infinite where
    there is no face. `measure` takes indices (m,) of hits and parts (f, 2, k), and gives (m, f, 2).
    """

    scene: int
    scores: np.ndarray
    misses_mm: np.ndarray
    measure: Callable[[np.ndarray, np.ndarray], np.ndarray]


class CascadeStage(NamedTuple):
    """`length` weak classifiers, chosen from `features`, which may reject `loss` of the faces."""

    length: int
    loss: float
    features: Features


class Target(NamedTuple):
    """Hits within `near_mm` of the truth are positives, and those beyond `far_mm` negatives."""

    search: Callable[[Cascade], Iterable[Look]]
    near_mm: float
    far_mm: float


def grow_cascade(
    target: Target,
    stages: Sequence[CascadeStage],
    rng: np.random.Generator,
    advance: Callable[[], None],
) -> Cascade | None:
    """A cascade for `target`, or None if no scene shows it. Calls `advance` for each stage."""
    cascade, best_scores = Cascade.untrained(stages[0].features.parts.shape[2]), None
    for stage in stages:
        examples = _mine(target, cascade, stage.features, rng)
        if examples is not None:
            cascade, best_scores = add_stage(
                cascade, stage.features, examples, stage.length, stage.loss, rng
            )
        advance()
    return None if best_scores is None else standardised(cascade, best_scores)


def _mine(
    target: Target, cascade: Cascade, features: Features, rng: np.random.Generator
) -> Samples | None:
    """Samples that `cascade` passes, or None if there are not both positives and negatives."""
    found = []
    for face, look in enumerate(target.search(cascade)):
        positives = _positives(look, target)
        negatives, shares = _hard_negatives(look, target, rng)
        rows = np.concatenate([positives, negatives])
        if len(rows):
            measured = look.measure(rows, features.parts)
            values = measured[..., 0] * features.weights[:, 0]
            values += measured[..., 1] * features.weights[:, 1]
            shares = np.concatenate([np.ones(len(positives)), shares])
            faces = np.repeat((face, -1), (len(positives), len(negatives)))
            found.append((values, look.scores[rows], shares, faces, np.full(len(rows), look.scene)))
    if not found:
        return None
    examples = Samples(*(np.concatenate(column) for column in zip(*found, strict=True)))
    return examples if examples.faces.min() < 0 <= examples.faces.max() else None


def _positives(look: Look, target: Target) -> np.ndarray:
    """The hits nearest the truth. Where it lies in a hole, those on the rim have to do."""
    nearest = np.argsort(look.misses_mm)[:POSITIVES_A_LOOK]
    limits_mm = (0.8 * target.far_mm, *[target.near_mm] * (len(nearest) - 1))
    return nearest[look.misses_mm[nearest] <= limits_mm[: len(nearest)]]


def _hard_negatives(
    look: Look, target: Target, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A few false hits, drawn by the weight that boosting gives them, and what each stands for."""
    false = np.flatnonzero(look.misses_mm > target.far_mm)
    if len(false) <= NEGATIVES_A_LOOK:
        return false, np.ones(len(false))
    # Priority sampling: the next priority in line makes the shares unbiased.
    weights = np.exp(look.scores[false].astype(float))
    priorities = weights / (1 - rng.random(len(false)))
    order = np.argsort(-priorities)
    chosen, threshold = order[:NEGATIVES_A_LOOK], priorities[order[NEGATIVES_A_LOOK]]
    return false[chosen], np.maximum(1, threshold / weights[chosen])
