"""The face mesh and the ways in which it varies, and those as kernels take them."""

from typing import NamedTuple

import numpy as np

from depthmark.detectors.compiled import helper, kernel
from depthmark.detectors.fit.network import Layer, Network, run_network


class Modes(NamedTuple):
    """In the head's frame, a face is `mean_mm` (n, 3) plus weighted `moves_mm` (MODES, n, 3).

    Its first vertices are the LANDMARKS, and `regions` (n,) say which of those each is nearest to.
    The fit reads the depth at the `samples` (s,). `rows` (MODES, s + COORDINATES) are what each
    mode adds to the heights there, along the mean's `normals` (n, 3), and to the landmarks as they
    are reported. `start` and `steer` are as in a `Fitter`.
    """

    mean_mm: np.ndarray
    moves_mm: np.ndarray
    normals: np.ndarray
    triangles: np.ndarray
    regions: np.ndarray
    samples: np.ndarray
    rows: np.ndarray
    start: np.ndarray
    steer: np.ndarray


def by_axis(points: np.ndarray) -> np.ndarray:
    """Points (..., n, 3) as float32 (..., 3n): all x, then all y, then all z."""
    return np.ascontiguousarray(points.mT, np.float32).reshape(*points.shape[:-2], -1)


def matrix(weights: np.ndarray, biases: np.ndarray | None = None) -> Network:
    """The network that multiplies by `weights` (inputs, outputs), and adds `biases`."""
    biases = np.zeros(weights.shape[1]) if biases is None else biases
    return Network.of((Layer(weights[None], biases),))


@kernel
def product(network: Network, inputs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The `network`'s outputs for `inputs`, as a part of `values`, which must have room for all."""
    copy(inputs, values[: len(inputs)])
    run_network(network, values)
    end = len(inputs)
    for depth in range(len(network.shapes)):
        end += network.shapes[depth, 2]
    return values[end - network.shapes[-1, 2] : end]


@helper
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Fill `target` from the start of `source`. Assigning a slice takes seconds to compile."""
    for i in range(len(target)):
        target[i] = source[i]
