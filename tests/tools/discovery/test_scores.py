import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.covariance import EmpiricalCovariance
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from depthmark.tools.discovery.descriptors import SHAPE_INDEX
from depthmark.tools.discovery.metrics import THRESHOLDS, Rating, rate_function
from depthmark.tools.discovery.scores import (
    RIDGE,
    ScoreFunction,
    draw_subsets,
    fit_distributions,
    learn_score_function,
)


@pytest.fixture(scope="module")
def values():
    """Correlated descriptors of 60 meshes. Vertices 0 and 1 are alike, and the other 40 differ."""
    rng = np.random.default_rng(0)
    centres = np.hstack([np.zeros((8, 2)), rng.normal(0, 1.5, (8, 40))])
    noise = rng.normal(0, 0.7, (60, 8, 42)) + rng.normal(0, 0.5, (60, 1, 42))
    values = (centres + noise).astype(np.float32)
    values[:, SHAPE_INDEX] = 1 / (1 + np.exp(1 - values[:, SHAPE_INDEX]))
    return values


def descriptor_scores(distributions, values):
    """(meshes, vertices, 8), through score functions that each weigh one descriptor."""
    return np.dstack([ScoreFunction(distributions, weights)(values) for weights in np.eye(8)])


def test_scores_are_scipys_likeliest_density_over_its_peak(values):
    scores = descriptor_scores(fit_distributions(values).at(0), values)
    for d in range(8):
        sample = values[:, d, 0].astype(float)
        if d == SHAPE_INDEX:
            density = stats.invgauss(*stats.invgauss.fit(sample, floc=0)).pdf
        else:
            density = stats.norm(*stats.norm.fit(sample)).pdf
        peak = density(np.linspace(-1, 1, 20_001)).max()
        assert scores[..., d] == pytest.approx(density(values[:, d]) / peak, abs=1e-4)


class WithRidge(EmpiricalCovariance):
    def fit(self, scores):
        super().fit(scores).covariance_ += RIDGE / 2 * np.eye(8)  # half for each class


def test_lda_is_the_mean_of_scikit_learns_directions(values):
    distributions = fit_distributions(values).at(0)
    subsets = draw_subsets(len(values), 20, np.random.default_rng(1))
    scores, is_near = descriptor_scores(distributions, values), np.arange(42) < 2
    directions = []
    for members in subsets > 0:
        assert members.sum() == 30
        lda = LinearDiscriminantAnalysis(
            "lsqr", priors=(0.5, 0.5), covariance_estimator=WithRidge()
        )
        lda.fit(scores[members].reshape(-1, 8), np.tile(is_near, 30))
        directions.append(lda.coef_[0] / np.linalg.norm(lda.coef_))
    expected = np.mean(directions, axis=0)
    near, shell = values[..., :2].copy(), values[..., 2:].copy()
    function = learn_score_function(distributions, near, shell, subsets)
    assert function.weights == pytest.approx(expected / np.linalg.norm(expected), abs=2e-3)


def test_identical_meshes_and_vertices_give_finite_scores():
    values = np.full((4, 8, 10), 0.5, np.float32)
    subsets = draw_subsets(4, 3, np.random.default_rng(0))
    function = learn_score_function(fit_distributions(values).at(0), values, values, subsets)
    assert function(values) == pytest.approx(1, abs=1e-3)


NEAR, SHELL = np.arange(2), np.arange(2, 42)


@settings(max_examples=25)
@given(st.lists(st.sampled_from([-1, -0.3, 0.01, 0.3, 1]), min_size=8, max_size=8))
def test_no_weights_rate_well_where_the_classes_are_alike(weights):
    alike = np.random.default_rng(0).uniform(0.3, 0.7, (500, 8, 42)).astype(np.float32)
    function = ScoreFunction(fit_distributions(alike).at(0), np.array(weights))
    scores = function(alike)
    assert 0 < scores.min() < scores.max() < 1
    rating = rate_function(function, alike, NEAR, SHELL)
    assert rating.saliency == pytest.approx(5 / 6, abs=0.03)
    assert rating.response[NEAR].mean() == pytest.approx(1, abs=1e-4)
    assert rating.ubiquity == pytest.approx(42, rel=0.1)


def test_a_function_that_scores_its_own_vertex_lowest_rates_worst(values):
    good, bad = (
        rate_function(
            ScoreFunction(fit_distributions(values).at(0), np.full(8, sign)), values, NEAR, SHELL
        )
        for sign in (1, -1)
    )
    assert bad.saliency < 0.8 < 0.9 < good.saliency
    assert good.ubiquity < 21 < 42 < bad.ubiquity


LOWEST, MIDDLE, HIGHEST = np.eye(THRESHOLDS)[[0, 100, -1]]
UNIFORM = np.full(THRESHOLDS, 1 / THRESHOLDS)


@pytest.mark.parametrize(
    ("near", "shell", "saliency"),
    [
        (HIGHEST, LOWEST, 1),
        (np.roll(MIDDLE, 1), MIDDLE, 1),
        (UNIFORM, UNIFORM, 5 / 6),
        (LOWEST, LOWEST, 3 / 4),
        (MIDDLE, MIDDLE, 3 / 4),
        (LOWEST, HIGHEST, 1 / 2),
    ],
)
def test_saliency_is_high_when_the_neighbourhood_outscores_the_shell(near, shell, saliency):
    assert Rating(None, near, shell, None).saliency == pytest.approx(saliency, abs=0.01)
