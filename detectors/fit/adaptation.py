"""What labelled scans add to a stage."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from depthmark.detectors.fit.network import Layer, widths
from depthmark.detectors.fit.probes import PATCH_FEATURES

ErrorTerms = tuple[float, float]
"""A scale for a stage's expected errors, and a floor in mm that is added to them in quadrature."""


@dataclass(frozen=True, eq=False)
class Adaptation:
    """A further shift of each of n points, in the head's frame.

    `weights` (m, 3n) and `biases` take the stage's `inner_values` to that shift, and `error_terms`
    replace the model's own. With a `sensor`, it applies only to cameras that declare that one.
    """

    weights: np.ndarray
    biases: np.ndarray
    error_terms: ErrorTerms
    sensor: str | None = None


def inner_values(layers: tuple[Layer, ...]) -> list[int]:
    """Among a network's values, where the shape's description and each later layer's begin."""
    starts = list(accumulate(widths(layers)))[:-1]
    return [starts[0] - PATCH_FEATURES, *starts]
