"""Learns which differences of shape tell people apart, and which come with any second look."""

import numpy as np
from scipy.linalg import eigh

from depthmark.detectors.surface import layout as at
from depthmark.detectors.surface.model import Metric

LENGTH = 80
_REAL_SHARE = 0.55  # of the noise, where there are real views to learn it from
_SHRINKAGE = 0.05
# The last number is the same for everyone. Without it, two faces that are far from the mean in the
# same way, as infants are, would count as alike however much they differed.
_CONSTANT = 22.0


def about_own_mean(values: np.ndarray, people: np.ndarray) -> np.ndarray:
    """`values` (v, k) less the mean of those of the same one of `people` (v,)."""
    _, own, views = np.unique(people, return_inverse=True, return_counts=True)
    totals = np.zeros((len(views), values.shape[1]))
    np.add.at(totals, own, values)
    return values - (totals / views[:, None])[own]


def noise_of(identities: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The covariance (i, i) of one person's `identities` (v, i)."""
    changes = about_own_mean(identities, people)
    return changes.T @ changes / (len(people) - len(np.unique(people)))


def train_metric(
    estimates: np.ndarray, errors: np.ndarray, people: np.ndarray, occasions: np.ndarray
) -> Metric:
    """From simulated `estimates` (v, ESTIMATE) and their `errors` (v, CORRECTED).

    The views of one of the `occasions` (v,) differ as the frames of one track do.
    """
    identities = estimates[:, at.IDENTITY].astype(float)
    changes = about_own_mean(identities, occasions)
    steadying = np.linalg.lstsq(changes, about_own_mean(errors, occasions))[0]
    steadying[:, at.IDENTITY] = np.eye(len(steadying))
    spread, noise = np.cov(identities.T), noise_of(identities, people)
    return Metric(_embedding(spread, noise), steadying.astype(np.float32, "C"), spread, noise)


def adapted(metric: Metric, identities: np.ndarray, people: np.ndarray) -> Metric:
    """`metric`, allowing for how real `people`'s `identities` (v, i) vary. It keeps no face."""
    noise = metric.noise + _REAL_SHARE * (noise_of(identities, people) - metric.noise)
    return metric._replace(embedding=_embedding(metric.spread, noise))


def _embedding(spread: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Linear discriminants, in units of the noise. Those that say little are played down."""
    ratios, directions = eigh(spread, noise + _SHRINKAGE * np.diag(np.diag(noise)))
    signals = (ratios[::-1][: LENGTH - 1] - 1).clip(1e-3)
    embedding = np.zeros((len(spread) + 1, LENGTH), np.float32)
    embedding[:-1, :-1] = directions[:, ::-1][:, : LENGTH - 1] * np.sqrt(signals / (signals + 0.2))
    embedding[-1, -1] = _CONSTANT
    return embedding
