"""The optimiser that follows the gradients of a stage's network."""

from functools import reduce
from itertools import pairwise

import numpy as np

from depthmark.detectors.fit.network import Layer

_MOMENTUM, _SQUARE_MOMENTUM, _COVARIANCE_MOMENTUM = 0.9, 0.99, 0.97
_WEIGHT_DECAY = 0.1


def random_layers(groups: int, sizes: list[int], rng: np.random.Generator) -> tuple[Layer, ...]:
    """A network whose first layer has `groups`. `sizes` start with one group's inputs."""
    shapes = [(groups, sizes[0], sizes[1]), (1, groups * sizes[1], sizes[2])]
    shapes += [(1, inputs, outputs) for inputs, outputs in pairwise(sizes[2:])]
    layers = [
        Layer(rng.standard_normal(s, np.float32) / s[1] ** 0.5, np.zeros(s[0] * s[2], np.float32))
        for s in shapes
    ]
    layers[-1].weights[:] *= 0.1
    return tuple(layers)


class _Adam:
    def __init__(self, parameters: np.ndarray) -> None:
        self.mean, self._square = np.zeros_like(parameters), np.zeros_like(parameters)

    def direction(self, gradient: np.ndarray, step: int) -> np.ndarray:
        self.mean += (1 - _MOMENTUM) * (gradient - self.mean)
        # The floor keeps unused inputs from decaying into subnormal numbers, which are very slow.
        self._square += (1 - _SQUARE_MOMENTUM) * (gradient**2 + 1e-16 - self._square)
        unbias = (1 - _SQUARE_MOMENTUM**step) ** 0.5 / (1 - _MOMENTUM**step)
        return unbias * self.mean / np.sqrt(self._square)


class Soap:
    """Adam in the eigenbases of one layer's gradients, which is known as SOAP.

    Neighbouring probes are strongly correlated, and plain Adam is slow to learn the small
    differences between them, which are what place a landmark.
    """

    def __init__(self, layer: Layer) -> None:
        self._layer, self._step = layer, 0
        self._weights, self._biases = _Adam(layer.weights), _Adam(layer.biases)
        groups, inputs, outputs = layer.weights.shape
        self._covariances = [np.zeros((groups, n, n), np.float32) for n in (inputs, outputs)]
        self._left, self._right = (np.eye(n, dtype=np.float32) for n in (inputs, outputs))

    def follow(self, shards: tuple[Layer, ...], rate: float) -> None:
        """Update the layer in place, given the gradients of a batch's `shards`."""
        gradient = Layer(*(reduce(np.add, parts) for parts in zip(*shards, strict=True)))
        self._step += 1
        step, (weights, biases) = self._step, self._layer
        if step < 30 or step % 4 == 0:
            sides = (gradient.weights, gradient.weights.mT)
            for covariance, side in zip(self._covariances, sides, strict=True):
                covariance *= _COVARIANCE_MOMENTUM
                covariance += side @ side.mT
        if step in (1, 10, 25, 50) or step % 100 == 0:
            momentum = self._left @ self._weights.mean @ self._right.mT
            self._left, self._right = (np.linalg.eigh(c).eigenvectors for c in self._covariances)
            self._weights.mean = self._left.mT @ momentum @ self._right
        turned = self._weights.direction(self._left.mT @ gradient.weights @ self._right, step)
        weights *= 1 - rate * _WEIGHT_DECAY
        weights -= rate * (self._left @ turned @ self._right.mT)
        biases -= rate * self._biases.direction(gradient.biases, step)
