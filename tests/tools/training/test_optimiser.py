import numpy as np
from autograd import grad

from depthmark.detectors.fit.network import Layer, Network, run_network, widths
from depthmark.tools.training.fit.loss import outputs_of
from depthmark.tools.training.fit.optimiser import Soap, random_layers


def test_the_detectors_network_is_the_one_that_was_trained():
    rng = np.random.default_rng(0)
    layers = tuple(Layer(w, b + 0.1) for w, b in random_layers(3, [9, 24, 70, 33, 5], rng))
    features = rng.standard_normal((1, 3, 9), np.float32) * (rng.random((3, 9)) < 0.7)
    values = np.resize(features, sum(widths(layers)))
    run_network(Network.of(layers), values)
    np.testing.assert_allclose(values[-5:], outputs_of(layers, features)[0], atol=1e-4)


def test_the_optimiser_learns_a_small_difference_between_correlated_inputs():
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(256, 1, 1)) + 0.1 * rng.normal(size=(256, 1, 8))).astype("f4")
    wanted = 5 * (features[:, :, 0] - features[:, :, 1])
    layers = random_layers(1, [8, 16, 16, 1], rng)
    optimisers = [Soap(layer) for layer in layers]
    slopes = grad(lambda plain: ((outputs_of(plain, features) - wanted) ** 2).mean())
    for step in range(300):
        for optimiser, slope in zip(optimisers, slopes(list(map(tuple, layers))), strict=True):
            optimiser.follow((Layer(*slope),), 0.02 * (1 - step / 300))
    assert np.std(outputs_of(layers, features) - wanted) < 0.05 * wanted.std()
