"""The small networks that turn a stage's features into its outputs."""

from typing import NamedTuple

import numpy as np

from depthmark.detectors.compiled import helper, kernel
from depthmark.detectors.fit.lanes import LANES, ROWS_A_STEP, add_rows

_LARGEST_WEIGHT = 32767
_CACHE_LINE = 64


class Layer(NamedTuple):
    """`weights` (g, inputs, outputs), a matrix for each group, and `biases` (g × outputs,).

    The first layer has a group for each patch, at a twentieth of a dense layer's cost. All but the
    last layer are rectified.
    """

    weights: np.ndarray
    biases: np.ndarray


class Network(NamedTuple):
    """Layers as `run_network` reads them, in blocks of LANES outputs.

    `weights` are flat int16, since fetching them takes longer than using them. `terms` (b, 2,
    LANES) hold each block's scales and biases, and `shapes` (l, 3) those of the layers' weights.
    """

    weights: np.ndarray
    terms: np.ndarray
    shapes: np.ndarray

    @classmethod
    def of(cls, layers: tuple[Layer, ...]) -> "Network":
        blocks, terms = [], []
        for weights, biases in layers:
            groups, inputs, outputs = weights.shape
            padded = np.zeros((groups, inputs + 1, outputs + -outputs % LANES), np.float32)
            padded[:, :-1, :outputs], padded[:, -1, :outputs] = weights, biases.reshape(groups, -1)
            padded = padded.reshape(groups, inputs + 1, -1, LANES).swapaxes(1, 2)
            scales = np.abs(padded[:, :, :-1]).max(axis=2) / _LARGEST_WEIGHT + 1e-30
            blocks.append(np.rint(padded[:, :, :-1] / scales[:, :, None]).ravel())
            terms.append(np.stack([scales, padded[:, :, -1]], axis=2).reshape(-1, 2, LANES))
        size = sum(map(len, blocks))
        room = np.empty(size + _CACHE_LINE, np.int16)
        aligned = room[-room.ctypes.data % _CACHE_LINE // room.itemsize :][:size]
        np.concatenate(blocks, out=aligned, casting="unsafe")
        shapes = np.array([layer.weights.shape for layer in layers])
        return cls(aligned, np.ascontiguousarray(np.concatenate(terms)), shapes)


def widths(layers: tuple[Layer, ...]) -> list[int]:
    """How many features a network reads, and then how many outputs each layer gives."""
    groups, inputs, _ = layers[0].weights.shape
    return [groups * inputs, *(len(layer.biases) for layer in layers)]


@kernel
def run_network(network: Network, values: np.ndarray) -> None:
    """Fill float32 `values`, which starts with the features, with each layer's outputs in turn."""
    rows = np.empty(len(values) + ROWS_A_STEP, np.int32)
    factors, sums = np.empty(len(rows), np.float32), np.empty(LANES, np.float32)
    read = block = start = 0
    written = network.shapes[0, 0] * network.shapes[0, 1]
    for depth in range(len(network.shapes)):
        inputs, outputs = network.shapes[depth, 1], network.shapes[depth, 2]
        least = np.float32(0 if depth < len(network.shapes) - 1 else -np.inf)
        for _ in range(network.shapes[depth, 0]):
            used = _list_used(values, read, inputs, rows, factors)
            for first in range(0, outputs, LANES):
                add_rows(network.weights, start, rows, factors, used, sums)
                for j in range(min(LANES, outputs - first)):
                    total = sums[j] * network.terms[block, 0, j] + network.terms[block, 1, j]
                    values[np.uint64(written + first + j)] = total if total > least else least
                block, start = block + 1, start + inputs * LANES
            read, written = read + inputs, written + outputs


@helper
def _list_used(
    values: np.ndarray, first: int, count: int, rows: np.ndarray, factors: np.ndarray
) -> int:
    """List the inputs that are not zero, since most are, and pad the list to whole steps."""
    used = np.uint64(0)
    for row in range(count):
        value = values[np.uint64(first + row)]
        rows[used], factors[used] = row, value
        used += np.uint64(value != 0)
    for spare in range(ROWS_A_STEP):
        rows[used + np.uint64(spare)] = factors[used + np.uint64(spare)] = 0
    return (int(np.int64(used)) + ROWS_A_STEP - 1) // ROWS_A_STEP * ROWS_A_STEP
