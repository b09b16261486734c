import numpy as np
import pytest

from depthmark.detectors.fit.network import Layer
from depthmark.tools.training.fit.optimiser import Soap, activations, gradients, random_layers


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    layers = tuple(Layer(w.astype(float), b + 0.1) for w, b in random_layers(3, [4, 5, 6, 2], rng))
    features, slope = rng.normal(size=(7, 3, 4)), rng.normal(size=(7, 2))
    before = activations(layers, features)
    for layer, gradient in zip(layers, gradients(layers, before, slope), strict=True):
        nudge = 1e-7 * rng.normal(size=layer.weights.shape)
        layer.weights[:] += nudge
        change = ((activations(layers, features)[-1] - before[-1]) * slope).sum()
        layer.weights[:] -= nudge
        assert change == pytest.approx((gradient.weights * nudge).sum(), rel=1e-3)


def test_the_optimiser_learns_a_small_difference_between_correlated_inputs():
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(256, 1, 1)) + 0.1 * rng.normal(size=(256, 1, 8))).astype("f4")
    wanted = 5 * (features[:, :, 0] - features[:, :, 1])
    layers = random_layers(1, [8, 16, 16, 1], rng)
    optimisers = [Soap(layer) for layer in layers]
    for step in range(300):
        values = activations(layers, features)
        slopes = gradients(layers, values, (values[-1] - wanted) / 256)
        for optimiser, gradient in zip(optimisers, slopes, strict=True):
            optimiser.follow((gradient,), 0.02 * (1 - step / 300))
    assert np.std(values[-1] - wanted) < 0.05 * wanted.std()
