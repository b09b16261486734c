"""What labelled scans add to the fit, and which frames it applies to."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from depthmark.detectors.compiled import kernel
from depthmark.detectors.fit.network import Layer, widths
from depthmark.detectors.fit.probes import DESCRIPTION, PATCH_FEATURES
from depthmark.detectors.range_image import RangeImage

_SAMPLES_A_SIDE = 20
_HALF_SIDE_MM = 50.0
_EDGE_MM = 10.0  # a sharper bend is an edge or a spike, not noise
_FADE = 0.18  # an adaptation is gone where a trait is this far out of range: a factor of 1.2

Traits = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Adaptation:
    """A further shift of each point, in the head's frame.

    On frames whose `sensor_traits` lie within `trait_ranges` (2, 2), `weights` (m, 3n) and `biases`
    take the last stage's `inner_values` to that shift, and `error_terms` (2,) replace the fit's
    own. Every frame gets `shared_mm` (3n,).
    """

    weights: np.ndarray
    biases: np.ndarray
    shared_mm: np.ndarray
    trait_ranges: np.ndarray
    error_terms: np.ndarray

    def share(self, traits: Traits) -> float:
        """How much of it applies to a frame, from 0 to 1."""
        pixel, noise = traits
        (finest, coarsest), (cleanest, noisiest) = self.trait_ranges.tolist()
        outside = max(finest - pixel, pixel - coarsest, cleanest - noise, noise - noisiest)
        return min(max(1 - outside / _FADE, 0), 1)

    def shifts_mm(self, layers: tuple[Layer, ...], values: np.ndarray) -> np.ndarray:
        """Its own whole shift (n, 3), from the `values` of the last stage, which has `layers`."""
        inner = np.concatenate(inner_values(layers, values))
        return (inner @ self.weights + self.biases).reshape(-1, 3)


def inner_values(layers: tuple[Layer, ...], values: np.ndarray) -> list[np.ndarray]:
    """Of a network's `values` (..., any): the shape's description, and each hidden layer's."""
    ends = list(accumulate(widths(layers)))
    description = values[..., ends[0] - PATCH_FEATURES :][..., :DESCRIPTION]
    return [description, *(values[..., start:end] for start, end in pairwise(ends[:-1]))]


def sensor_traits(image: RangeImage, nose_mm: list[float]) -> Traits:
    """Logarithms of the pixel's size and of the noise, on the face around `nose_mm`.

    These tell sensors apart and, unlike a learnt test, cannot tell real faces from simulated ones.
    """
    return _measure(*image, *nose_mm)


@kernel
def _measure(
    depth: np.ndarray,
    fx: float,
    fy: float,
    cx: float,
    cy: float,
    unit_mm: float,
    x: float,
    y: float,
    z: float,
) -> Traits:
    height, width = depth.shape
    step_mm, total_mm, count = 2 * _HALF_SIDE_MM / _SAMPLES_A_SIDE, 0.0, 1
    for i in range(_SAMPLES_A_SIDE):
        v = (y - _HALF_SIDE_MM + i * step_mm) / z * fy + cy
        for j in range(_SAMPLES_A_SIDE):
            u = (x - _HALF_SIDE_MM + j * step_mm) / z * fx + cx
            if 1 <= u < width - 1 and 0 <= v < height:
                row, at = int(v), int(u)
                bend_mm = (
                    abs(2.0 * depth[row, at] - depth[row, at - 1] - depth[row, at + 1]) * unit_mm
                )
                if depth[row, at] > 0 and bend_mm < _EDGE_MM:
                    total_mm, count = total_mm + bend_mm, count + 1
    # Noise far below 0.3 mm is all the same to the fit.
    return np.log(abs(z / fx) + 1e-3), np.log(total_mm / count + 0.3)
