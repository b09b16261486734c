"""Adapting a fit to labelled scans: a linear last step, which refits in seconds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_predict

from depthmark.calibration import InputError
from depthmark.detectors.face import LANDMARKS, PRONASALE
from depthmark.detectors.fit.adaptation import Adaptation, inner_values, sensor_traits
from depthmark.detectors.fit.model import ShapeFit
from depthmark.tools.training.fit.examples import MIRRORED, Examples, views
from depthmark.tools.training.fit.shapes import Shapes
from depthmark.tools.training.scans import Scan

FEWEST_SCANS = 5

# Labellers differ from the head model partly as all people do, and partly as they or their sensor
# alone do. This share of their mean difference is passed on to other sensors.
_SHARED = 0.2
_PENALTIES = (0.5, 2, 8, 64)
_TRAIT_MARGINS = 1.5, 1.2  # pixel size and noise may pass the scans' own by these factors
_LOST_MM = 15.0  # a fit that is further than this from its labels has nothing to teach
_MOST_VIEWS = 6000
_EYES = [
    [LANDMARKS.index(f"{name}_{side}") for name in ("pupil", "exocanthion", "endocanthion")]
    for side in ("right", "left")
]


class Outcome(NamedTuple):
    """The adapted `fit`, and the mean error before and, on people left out in turn, after."""

    fit: ShapeFit
    before_mm: float
    after_mm: float


class _Observed(NamedTuple):
    """The fit on k views of scans. `misses_mm` (k, n, 3) lead to the labels, in the head's frame.

    `blind` (k, n, 3) is the direction in which a pixel label says nothing, and zero for a 3D one.
    """

    inner: list[np.ndarray]
    errors_mm: np.ndarray
    misses_mm: np.ndarray
    blind: np.ndarray
    groups: np.ndarray
    traits: np.ndarray

    def distances_mm(self, misses_mm: np.ndarray) -> np.ndarray:
        seen_mm = misses_mm - self.blind * (misses_mm * self.blind).sum(axis=2, keepdims=True)
        return np.linalg.norm(seen_mm, axis=2)


def adapt(fit: ShapeFit, scans: Sequence[Scan], rng: np.random.Generator) -> Outcome:
    """Add what `scans` teach to `fit`."""
    seen = _observe(fit, scans, rng)
    # Every layer gets the same say, however wide it is.
    scales = [np.full(part.shape[1], part.var(axis=0).sum() + 1e-6) for part in seen.inner]
    scale = (len(scales) * np.concatenate(scales)) ** -0.5
    inner = np.hstack(seen.inner) * scale

    count = seen.misses_mm.shape[1]
    weights, biases = np.zeros((inner.shape[1], count, 3)), np.zeros((count, 3))
    means_mm, left_mm = np.zeros((count, 3)), seen.misses_mm.copy()
    patterns, pattern_of = np.unique(np.isfinite(left_mm[..., 0]), axis=1, return_inverse=True)
    for number, rows in enumerate(patterns.T):  # landmarks labelled in the same scans go together
        if len(np.unique(seen.groups[rows])) < 2:
            continue
        points = np.flatnonzero(pattern_of == number)
        targets_mm = seen.misses_mm[np.ix_(rows, points)]
        ridge, guesses_mm = _regress(inner[rows], targets_mm, seen.groups[rows])
        weights[:, points] = ridge.coef_.T.reshape(-1, len(points), 3)
        biases[points], means_mm[points] = ridge.intercept_.reshape(-1, 3), targets_mm.mean(axis=0)
        left_mm[np.ix_(rows, points)] -= guesses_mm

    for pupil, *corners in _EYES:  # an unlabelled pupil stays level with its eye's corners
        if not biases[pupil].any():
            weights[:, pupil, 1] = weights[:, corners, 1].mean(axis=1)
            biases[pupil, 1] = biases[corners, 1].mean()

    before_mm, after_mm = seen.distances_mm(seen.misses_mm), seen.distances_mm(left_mm)
    shared_mm = _SHARED * means_mm.ravel()
    arrays = (
        weights.reshape(len(scale), -1) * scale[:, None],
        biases.ravel() - shared_mm,
        shared_mm,
        np.percentile(seen.traits, (2, 98), axis=0).T + np.outer(np.log(_TRAIT_MARGINS), (-1, 1)),
        _error_terms(seen.errors_mm, after_mm),
    )
    adaptation = Adaptation(*(np.array(array, np.float32, order="C") for array in arrays))
    adapted = replace(fit, adaptations=(*fit.adaptations, adaptation))
    return Outcome(adapted, float(np.nanmean(before_mm)), float(np.nanmean(after_mm)))


def calibrated(fit: ShapeFit, scans: Sequence[Scan], rng: np.random.Generator) -> ShapeFit:
    """`fit`, with its reported errors matched to the true ones on `scans` that it has not seen."""
    seen = _observe(fit, scans, rng, fewest=1)
    return replace(fit, error_terms=_error_terms(seen.errors_mm, seen.distances_mm(seen.misses_mm)))


def _observe(
    fit: ShapeFit, scans: Sequence[Scan], rng: np.random.Generator, fewest: int = FEWEST_SCANS
) -> _Observed:
    each = 4 if 4 * len(scans) <= _MOST_VIEWS else 2
    examples = views([scan.scene for scan in scans], each, rng)
    in_3d = np.array([(scan.in_3d, scan.in_3d[MIRRORED]) * (each // 2) for scan in scans])
    coarse = _coarsely_fitted(fit, examples)
    fits = list(coarse.fits(fit.finish))
    shapes = Shapes.of(one.shape for one in fits)
    offsets_mm = examples.truth.points - shapes.points
    rays = shapes.in_head_frame(shapes.points)
    blind = rays / np.linalg.norm(rays, axis=2, keepdims=True) * ~in_3d.reshape(len(rays), -1, 1)
    # A pixel label on the face's outline may have taken the wall's depth.
    misses_mm = shapes.in_head_frame(offsets_mm)
    along_mm = (misses_mm * blind).sum(axis=2, keepdims=True)
    across_mm = np.linalg.norm(misses_mm - along_mm * blind, axis=2, keepdims=True)
    misses_mm -= blind * (along_mm - np.clip(along_mm, -across_mm, across_mm))

    kept = np.nanmean(np.linalg.norm(misses_mm, axis=2), axis=1) < _LOST_MM
    if (found := len(np.unique(examples.shown[kept]))) < fewest:
        raise InputError(
            f"the model finds the labelled face in {found} of {len(scans)} scans, "
            f"and needs at least {fewest}"
        )
    subjects = np.array([scan.subject for scan in scans])[examples.shown][kept]
    groups = subjects if len(set(subjects)) > 1 else examples.shown[kept]
    values = np.array([one.values for one in fits])
    inner = [part[kept] for part in inner_values(fit.detail.layers, values)]
    errors_mm = np.array([one.errors_mm for one in fits])
    noses_mm = (shape.nose_mm for shape in coarse.shapes)
    traits = np.array(list(map(sensor_traits, coarse.images(), noses_mm)))
    return _Observed(inner, errors_mm[kept], misses_mm[kept], blind[kept], groups, traits[kept])


def _coarsely_fitted(fit: ShapeFit, examples: Examples) -> Examples:
    """`examples` after all but the last stage, from where the labels put the nose."""
    mean_points, labels = fit.glance.patches.mean_points, examples.truth.points
    guessed_mm = np.nanmean(labels - mean_points + mean_points[PRONASALE], axis=1)
    noses_mm = np.where(np.isnan(labels[:, PRONASALE]), guessed_mm, labels[:, PRONASALE])
    started = examples.at(Shapes.facing_camera(noses_mm, mean_points))
    return started.after(fit.glance, fit.pose, fit.pose, fit.shape)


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


def _error_terms(expected_mm: np.ndarray, true_mm: np.ndarray) -> tuple[float, float]:
    """The scale and floor that make `true_mm` (k, n; NaN is unknown) most likely."""
    known = np.isfinite(true_mm)

    def cost(scale_and_floor: np.ndarray) -> float:
        reported_mm = np.hypot(scale_and_floor[0] * expected_mm[known], scale_and_floor[1])
        return float(np.mean(true_mm[known] / reported_mm + np.log(reported_mm)))

    # The scale stays near 1, so that hidden points keep their large errors whatever the scans show.
    scale, floor_mm = minimize(cost, [1, 1], bounds=[(0.8, 5), (0, 10)]).x.tolist()
    return scale, floor_mm
