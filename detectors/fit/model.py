"""The trained parts of the shape fit, and the order in which they run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from depthmark.detectors.face import PRONASALE
from depthmark.detectors.fit.adaptation import ErrorTerms
from depthmark.detectors.fit.shape import Shape, facing_camera
from depthmark.detectors.fit.stage import STILL, Fit, Stage, Vector
from depthmark.detectors.range_image import RangeImage

# The stages that a face goes through, from a nose, or from its pose in the frame before.
NEW_FACE = ("glance", "pose", "pose", "shape", "detail")
KNOWN_FACE = NEW_FACE[2:]
STAGES = tuple(dict.fromkeys(NEW_FACE))

# Real faces, and those who label them, differ from the head model by about this floor.
SIMULATED_ERROR_TERMS = 1.0, 2.0

_UNSURE_MM = 4.5  # a known face that has moved so far gets the pose stage twice, as a new one does

# In log odds: the verdicts between which a small face is judged again, and what that costs it.
_HOPELESS, _SURE, _SECOND_CHANCE = {"pose": -4.0, "detail": -15.0}, 7.0, 2.0
_SMALL, _GROWTH = 0.86, 1.25  # as sizes of a head


class Thresholds(NamedTuple):
    """What training found out about one model's verdicts and errors.

    A candidate needs the log odds `on_the_way` after each of NEW_FACE but the last, and then
    `face`; a tracked face needs only `keep`. The sub-region search adds `support_weight` times its
    excess over `usual_support`. Where the usual expected error is under `precise_mm`, the depth is
    exact enough to put points on. `confidence` is that of a mean error under `close_mm`.

    In a `steered` model, as those of format 1 are, that search starts the second pose stage.
    """

    on_the_way: tuple[float, ...]
    face: float
    keep: float
    support_weight: float
    usual_support: float
    precise_mm: float
    close_mm: float
    steered: bool = False

    def let_on(self, fit: Fit) -> bool:
        """Whether a new face is worth its remaining stages."""
        return fit.log_odds > self.on_the_way[-len(fit.remaining)]

    def credit(self, support: float) -> float:
        """What the sub-region search's `support` adds to a verdict."""
        return self.support_weight * (support - self.usual_support)


@dataclass(frozen=True, eq=False)
class ShapeFit:
    """Four stages, from coarse to fine.

    `glance` turns a nose into a rough pose, `pose` corrects that, `shape` fits each feature, and
    `detail` places the landmarks.
    """

    glance: Stage
    pose: Stage
    shape: Stage
    detail: Stage
    thresholds: Thresholds
    error_terms: ErrorTerms

    def start_at(self, nose_mm: Sequence[float]) -> Fit:
        """A new face, before its first stage."""
        return Fit(facing_camera(nose_mm, self.glance.patches.mean_points), NEW_FACE)

    def resume_from(self, shape: Shape) -> Fit:
        """A known face, before its first stage in a new frame."""
        return Fit(shape, KNOWN_FACE)

    def advance(self, image: RangeImage, fit: Fit, drift_mm: Vector = STILL) -> Fit:
        """`fit` after its next stage, which starts `drift_mm` further on."""
        name = fit.remaining[0]
        after: Fit = getattr(self, name)(image, fit.shape, drift_mm)
        after.remaining = fit.remaining[1:]
        if _HOPELESS.get(name, _SURE) < after.log_odds < _SURE and not self.thresholds.steered:
            after.log_odds = max(
                after.log_odds, _verdict_if_grown(getattr(self, name), image, after)
            )
        if name == "shape":
            after.log_odds = fit.log_odds
        elif name == "detail":  # coarse and fine stages fall for different things
            after.log_odds = (after.log_odds + fit.log_odds) / 2
        elif name == "pose" and not len(fit.errors_mm):  # a known face's first
            unsure = after.errors_mm.item(PRONASALE) > _UNSURE_MM
            after.remaining = fit.remaining if unsure else after.remaining
        return after

    def finish(self, image: RangeImage, fit: Fit) -> Fit:
        """`fit` after all of its remaining stages."""
        while fit.remaining:
            fit = self.advance(image, fit)
        return fit


def _verdict_if_grown(stage: Stage, image: RangeImage, fit: Fit) -> float:
    """Training's small faces are all one family's babies, so others are judged at a larger size."""
    axes, points = fit.shape
    if math.hypot(*axes[0].tolist()) > _SMALL:
        return -math.inf
    grown = image._replace(unit_mm=image.unit_mm * _GROWTH)
    return stage(grown, Shape(axes * _GROWTH, points * _GROWTH)).log_odds - _SECOND_CHANCE


@dataclass(frozen=True, eq=False)
class PointSet:
    """Further landmarks, fitted after the default ones by a `stage` of their own.

    Each starts at a blend of the default landmarks, by `blends` (m, n), plus `offsets_mm` (m, 3)
    in the head's frame. Where `same_as` (m,) is not -1, a point is that default landmark itself.
    """

    names: tuple[str, ...]
    blends: np.ndarray
    offsets_mm: np.ndarray
    same_as: np.ndarray
    stage: Stage


def extended(shape: Shape, blends: np.ndarray, offsets_mm: np.ndarray) -> Shape:
    """`shape` with the starts of a PointSet after its own points."""
    starts = blends @ shape.points + offsets_mm @ shape.axes.T
    return Shape(shape.axes, np.concatenate([shape.points, starts]))
