"""Adapting a fit to labelled scans: a linear last step, which refits in seconds."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_predict

from depthmark.detectors.face import LANDMARKS
from depthmark.detectors.fit.adaptation import Adaptation, ErrorTerms, inner_values
from depthmark.detectors.fit.stage import Stage
from depthmark.detectors.model import Model
from depthmark.tools.training.observation import Observed, observe
from depthmark.tools.training.scans import Scan

_PENALTIES = (0.5, 2, 8, 64, 1000)
_UNPENALISED = 100.0
EYES = [
    [LANDMARKS.index(f"{name}_{side}") for name in ("pupil", "exocanthion", "endocanthion")]
    for side in ("right", "left")
]


class Outcome(NamedTuple):
    """The adapted `model`, and the mean error before and, on people left out in turn, after."""

    model: Model
    before_mm: float
    after_mm: float


def adapt(
    model: Model,
    scans: Sequence[Scan],
    rng: np.random.Generator,
    point_set: str | None = None,
    sensor: str | None = None,
) -> Outcome:
    """Add what `scans` teach about the default landmarks, or about a `point_set`.

    With a `sensor`, it applies only to cameras that declare that one.
    """
    further = model.point_sets[point_set] if point_set else None
    seen, stage = (
        observe(model, scans, rng, further),
        further.stage if further else model.fit.detail,
    )
    weights, biases, left_mm = _shifts(stage, seen)
    before_mm, after_mm = seen.distances_mm(seen.misses_mm), seen.distances_mm(left_mm)
    adaptation = Adaptation(
        weights, biases, likeliest_error_terms(seen.errors_mm, after_mm), sensor
    )
    stage = replace(stage, adaptations=(*stage.adaptations, adaptation))
    if point_set and further:
        model = replace(
            model, point_sets=model.point_sets | {point_set: replace(further, stage=stage)}
        )
    else:
        model = replace(model, fit=replace(model.fit, detail=stage))
    return Outcome(model, float(np.nanmean(before_mm)), float(np.nanmean(after_mm)))


def calibrated(model: Model, scans: Sequence[Scan], rng: np.random.Generator) -> Model:
    """`model`, with its reported errors matched to the true ones on `scans` that are new to it."""
    seen = observe(model, scans, rng, fewest=1)
    error_terms = likeliest_error_terms(seen.errors_mm, seen.distances_mm(seen.misses_mm))
    return replace(model, fit=replace(model.fit, error_terms=error_terms))


def _shifts(stage: Stage, seen: Observed) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An Adaptation's weights and biases, and the misses (k, n, 3) left on people left out."""
    # Every layer gets the same say, however wide it is.
    parts = [seen.values[:, start:end] for start, end in pairwise(inner_values(stage.layers))]
    scales = [np.full(part.shape[1], part.var(axis=0).sum() + 1e-6) for part in parts]
    scale = (len(scales) * np.concatenate(scales)) ** -0.5
    # Mirrored views get a shift of their own, which is dropped: a habit may be one-sided.
    mirrored = seen.starts.lenses[:, 0] < 0
    inner = np.column_stack([seen.values[:, stage.inner] * scale, _UNPENALISED * mirrored])

    count = seen.misses_mm.shape[1]
    weights, biases = np.zeros((inner.shape[1], count, 3)), np.zeros((count, 3))
    left_mm = seen.misses_mm.copy()
    patterns, pattern_of = np.unique(np.isfinite(left_mm[..., 0]), axis=1, return_inverse=True)
    for number, rows in enumerate(patterns.T):  # landmarks labelled in the same scans go together
        if len(np.unique(seen.groups[rows])) < 2:
            continue
        points = np.flatnonzero(pattern_of == number)
        targets_mm = seen.misses_mm[np.ix_(rows, points)]
        ridge, guesses_mm = _regress(inner[rows], targets_mm, seen.groups[rows])
        weights[:, points] = ridge.coef_.T.reshape(-1, len(points), 3)
        biases[points] = ridge.intercept_.reshape(-1, 3)
        left_mm[np.ix_(rows, points)] -= guesses_mm

    for pupil, *corners in EYES:  # an unlabelled pupil stays level with its eye's corners
        if not biases[pupil].any():
            weights[:, pupil, 1] = weights[:, corners, 1].mean(axis=1)
            biases[pupil, 1] = biases[corners, 1].mean()
    weights = weights[:-1].reshape(len(scale), -1) * scale[:, None]
    return weights.astype(np.float32), biases.ravel().astype(np.float32), left_mm


def _regress(
    inner: np.ndarray, targets_mm: np.ndarray, groups: np.ndarray
) -> tuple[Ridge, np.ndarray]:
    """The ridge that does best on groups left out, and its guesses (k, m, 3) for them."""
    flat_mm, folds = targets_mm.reshape(len(inner), -1), GroupKFold(min(len(set(groups)), 6))
    guesses = {
        penalty: cross_val_predict(Ridge(penalty), inner, flat_mm, groups=groups, cv=folds)
        for penalty in _PENALTIES
    }
    best = min(guesses, key=lambda penalty: np.abs(guesses[penalty] - flat_mm).mean())
    return Ridge(best).fit(inner, flat_mm), guesses[best].reshape(targets_mm.shape)


def likeliest_error_terms(expected_mm: np.ndarray, true_mm: np.ndarray) -> ErrorTerms:
    """The scale and floor that make `true_mm` (k, n; NaN is unknown) most likely."""
    known = np.isfinite(true_mm)

    def cost(scale_and_floor: np.ndarray) -> float:
        reported_mm = np.hypot(scale_and_floor[0] * expected_mm[known], scale_and_floor[1])
        return float(np.mean(true_mm[known] / reported_mm + np.log(reported_mm)))

    # The scale stays near 1, so that hidden points keep their large errors whatever the scans show.
    scale, floor_mm = minimize(cost, [1, 1], bounds=[(0.8, 5), (0, 10)]).x.tolist()
    return scale, floor_mm
