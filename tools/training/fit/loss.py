"""What a stage is trained to make small. autograd works out the gradients."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from depthmark.calibration import InputError
from depthmark.detectors.fit.network import Layer
from depthmark.detectors.fit.outputs import POSE_STEP, outputs_for
from depthmark.detectors.fit.shape import LEVER_MM
from depthmark.tools.training.fit.examples import Examples
from depthmark.tools.training.fit.layout import Recipe

try:
    import autograd.numpy as traced
    from autograd import grad
    from autograd.tracer import getval
except ImportError:
    raise InputError("training a network needs autograd: install depthmark[train]") from None


class _Targets(NamedTuple):
    """For k examples: the steps to the truth, and which points (k, n) are covered.

    Only those that are `reachable` (k,) show a face near enough to the start to learn it from.
    """

    pose_mm: np.ndarray
    shifts_mm: np.ndarray
    covered: np.ndarray
    reachable: np.ndarray
    sizes: np.ndarray


def outputs_of(layers: tuple[Layer, ...], features: np.ndarray) -> np.ndarray:
    """A network's outputs (k, any) for `features` (k, groups, inputs), for autograd to trace."""
    (weights, biases), *later = layers
    grouped = traced.matmul(features.swapaxes(0, 1), weights)
    values = traced.reshape(traced.swapaxes(grouped, 0, 1), (len(features), -1)) + biases
    for weights, biases in later:
        rectified = values * (getval(values) > 0).astype(np.float32)
        values = traced.matmul(rectified, traced.reshape(weights, weights.shape[1:])) + biases
    return values


def gradients(
    layers: tuple[Layer, ...], features: np.ndarray, batch: Examples, recipe: Recipe
) -> list[Layer]:
    """The loss's gradient for each of `layers`, whose steps are in units of `recipe.step_mm`."""
    targets = _targets(batch, recipe)
    slopes = grad(lambda plain: _loss(outputs_of(plain, features), targets, recipe))
    return [Layer(*slope) for slope in slopes([tuple(layer) for layer in layers])]


def _targets(batch: Examples, recipe: Recipe) -> _Targets:
    start, truth = batch.shapes, batch.truth
    shifts_mm = np.nan_to_num(start.in_head_frame(truth.points - start.points), nan=1000)
    rotations = start.axes.mT @ truth.axes / (start.sizes * truth.sizes)[:, None, None]
    turns = Rotation.from_matrix(rotations, assume_valid=True).as_rotvec()
    pose_mm = LEVER_MM * np.column_stack([turns, np.log(truth.sizes / start.sizes)])
    reachable = np.linalg.norm(shifts_mm, axis=2).mean(axis=1) < recipe.reach_mm
    parts = pose_mm, shifts_mm, batch.covered, reachable, start.sizes
    return _Targets(*(part.astype(np.float32) for part in parts))


def _loss(outputs: np.ndarray, targets: _Targets, recipe: Recipe) -> float:
    """Points and pose pay their distance from the truth, and the error outputs the likelihood of
    those distances. The verdict and the hidden flags pay their cross-entropy.
    """
    where, step_mm = outputs_for(targets.covered.shape[1]), np.float32(recipe.step_mm)
    shifts = traced.reshape(outputs[:, where.shifts], targets.shifts_mm.shape)
    errors = _lengths(shifts - targets.shifts_mm / step_mm)
    pose_error = _lengths(outputs[:, :POSE_STEP] - targets.pose_mm / step_mm)

    errors_mm, log_expected = getval(errors) * step_mm, outputs[:, where.log_errors]
    expected_mm = np.exp(np.clip(getval(log_expected), -2, 5))
    # A millimetre matters more where the answer can be had to a millimetre.
    weights = np.sqrt(2 * step_mm / (expected_mm + step_mm))
    # A wild miss must not count for more than seven expected ones.
    ratios = np.minimum(errors_mm * targets.sizes[:, None] / expected_mm, 7)
    surprise = log_expected + ratios * traced.exp(getval(log_expected) - log_expected)
    hiding = _cross_entropy(outputs[:, where.hidden], targets.covered)
    each_point = weights * errors + np.float32(0.3) * surprise + np.float32(0.6) * hiding
    fitting = traced.sum(each_point, axis=1) + np.float32(7 if recipe.rigid else 3) * pose_error

    on_face = (errors_mm.mean(axis=1) < recipe.tolerance_mm).astype(np.float32)
    judging = np.float32(12) * _cross_entropy(outputs[:, where.verdict], on_face)
    return traced.sum((fitting * targets.reachable + judging) / np.float32(len(on_face)))


def _lengths(misses: np.ndarray) -> np.ndarray:
    """Along the last axis, and rounded off near zero so that the gradient fades there."""
    return traced.sqrt(traced.sum(misses * misses, axis=-1) + np.float32(0.02))


def _cross_entropy(log_odds: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return traced.logaddexp(np.float32(0), log_odds) - truth * log_odds
