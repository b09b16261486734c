"""The trained parts of the shape fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from depthmark.detectors.fit.adaptation import Adaptation, sensor_traits
from depthmark.detectors.fit.network import Layer
from depthmark.detectors.fit.shape import Shape, facing_camera
from depthmark.detectors.fit.stage import Fit, Stage
from depthmark.detectors.range_image import RangeImage

# Real faces, and those who label them, differ from the head model by about this floor.
SIMULATED_ERROR_TERMS = 1.0, 2.0


@dataclass(frozen=True, eq=False)
class ShapeFit:
    """Four stages, from coarse to fine.

    `glance` turns a nose into a rough pose, `pose` corrects that, `shape` fits each feature, and
    `detail` places the landmarks. `error_terms` are a scale for a stage's expected errors, and a
    floor in millimetres that is added to them in quadrature.
    """

    glance: Stage
    pose: Stage
    shape: Stage
    detail: Stage
    adaptations: tuple[Adaptation, ...] = ()
    error_terms: tuple[float, float] = SIMULATED_ERROR_TERMS

    def start_at(self, nose_mm: Sequence[float]) -> Shape:
        """What the `glance` starts from."""
        return facing_camera(nose_mm, self.glance.patches.mean_points)

    def finish(self, image: RangeImage, start: Shape) -> Fit:
        """The `detail` stage, adapted."""
        fit, traits = self._shifted_detail(image, start), sensor_traits(image, start.nose_mm)
        for adaptation in self.adaptations:
            if share := adaptation.share(traits):
                shifts_mm = adaptation.shifts_mm(self.detail.layers, fit.values)
                fit.shape.points[:] += share * shifts_mm @ start.axes.T
                terms = np.array(fit.error_terms or self.error_terms)
                scale, floor_mm = (terms + share * (adaptation.error_terms - terms)).tolist()
                fit.error_terms = scale, floor_mm
        return fit

    @cached_property
    def _shifted_detail(self) -> Stage:
        """The `detail` stage, with the shift that adaptations give every frame built in."""
        *hidden, last = self.detail.layers
        biases = last.biases.copy()
        for adaptation in self.adaptations:
            biases[4 : 4 + len(adaptation.shared_mm)] += adaptation.shared_mm
        return replace(self.detail, layers=(*hidden, Layer(last.weights, biases)))


@dataclass(frozen=True, eq=False)
class PointSet:
    """Further landmarks, fitted after the default ones by a `stage` of their own.

    Each starts at a blend of the default landmarks, by `blends` (m, n), plus `offsets_mm` (m, 3)
    in the head's frame.
    """

    names: tuple[str, ...]
    blends: np.ndarray
    offsets_mm: np.ndarray
    stage: Stage


def extended(shape: Shape, blends: np.ndarray, offsets_mm: np.ndarray) -> Shape:
    """`shape` with the starts of a PointSet after its own points."""
    starts = blends @ shape.points + offsets_mm @ shape.axes.T
    return Shape(shape.axes, np.concatenate([shape.points, starts]))
