"""The small networks that turn a stage's features into its outputs."""

from typing import NamedTuple

import numpy as np

from depthmark.detectors.compiled import helper, kernel

_ROWS = 6  # of weights, added in one pass over a layer's outputs


class Layer(NamedTuple):
    """`weights` (g, inputs, outputs), a matrix for each group, and `biases` (g × outputs,)."""

    weights: np.ndarray
    biases: np.ndarray


def widths(layers: tuple[Layer, ...]) -> list[int]:
    """How many features a network reads, and then how many outputs each layer gives."""
    groups, inputs, _ = layers[0].weights.shape
    return [groups * inputs, *(len(layer.biases) for layer in layers)]


@kernel
def run_network(
    weights: tuple[np.ndarray, ...], biases: tuple[np.ndarray, ...], values: np.ndarray
) -> None:
    """Fill each row of `values` (k, any), which starts with features, with each layer's outputs.

    All but the last layer are rectified. The first has a group for each patch, at a twentieth of a
    dense layer's cost.
    """
    # Fetching weights takes longer than using them, so those of zero inputs stay unread.
    rows = np.empty(values.shape[1] + _ROWS, np.uint32)
    factors = np.empty(values.shape[1] + _ROWS, values.dtype)
    start = 0
    for depth in range(len(weights)):
        groups, width, length = weights[depth].shape
        end, least = start + groups * width, 0.0 if depth < len(weights) - 1 else -np.inf
        for g in range(groups):
            matrix, offsets = weights[depth][g], biases[depth][g * length :]
            for k in range(len(values)):
                inputs, outputs = values[k, start + g * width :], values[k, end + g * length :]
                used = _list_used(inputs, width, rows, factors)
                _add_rows(matrix, rows, factors, used, outputs)
                for j in range(length):
                    total = outputs[j] + offsets[j]
                    outputs[j] = total if total > least else least
        start = end


@helper
def _list_used(inputs: np.ndarray, width: int, rows: np.ndarray, factors: np.ndarray) -> int:
    """List the first `width` `inputs` that are not zero, and then `_ROWS` that add nothing."""
    used = np.uint64(0)
    for row in range(width):
        rows[used], factors[used] = row, inputs[row]
        used += np.uint64(inputs[row] != 0)
    for spare in range(_ROWS):
        rows[used + np.uint64(spare)] = factors[used + np.uint64(spare)] = 0
    return int(np.int64(used))


@helper
def _add_rows(
    matrix: np.ndarray, rows: np.ndarray, factors: np.ndarray, used: int, sums: np.ndarray
) -> None:
    length = matrix.shape[1]
    for j in range(length):
        sums[j] = 0
    for first in range(0, used, _ROWS):
        a, b, c = factors[first], factors[first + 1], factors[first + 2]
        d, e, f = factors[first + 3], factors[first + 4], factors[first + 5]
        p, q, r = rows[first], rows[first + 1], rows[first + 2]
        s, t, u = rows[first + 3], rows[first + 4], rows[first + 5]
        for j in range(length):
            half = a * matrix[p, j] + b * matrix[q, j] + c * matrix[r, j]
            sums[j] += half + d * matrix[s, j] + e * matrix[t, j] + f * matrix[u, j]
