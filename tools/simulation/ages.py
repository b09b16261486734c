"""A second family of heads: infants, children, the old, and features that artists have modelled."""

from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

AGES = ("baby", "child", "young", "old")
AGES_FILE = Path(__file__).with_name("ages.npz")  # which `makehuman` makes

_YEARS = (0, 10, 25, 85)
_NEWBORN = 1.06  # MakeHuman's baby has a smaller face than a newborn, whose eye span is 65 mm
_NEIGHBOURS = 8


class Ages:
    """Bends a head whose `mean` vertices (n, 3) are given."""

    def __init__(self, mean: np.ndarray) -> None:
        with np.load(AGES_FILE) as file:
            self._people_mm = file["people_mm"].astype(np.float32)
            self._features_mm = file["features_mm"].astype(np.float32)
            self._sizes, places_mm = file["sizes"], file["places_mm"]
        gaps_mm, nearest = KDTree(places_mm).query(mean, _NEIGHBOURS + 1)
        weights = (1 - (gaps_mm[:, :-1] / (gaps_mm[:, -1:] + 1e-3)) ** 2) ** 2
        weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
        rows = np.arange(len(mean)).repeat(_NEIGHBOURS)
        entries = weights.ravel(), (rows, nearest[:, :-1].ravel())
        self._spread = csr_array(entries, shape=(len(mean), len(places_mm)))

    def draw(self, years: float, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Displacements (n, 3) for someone of that age and any ancestry, and the face's size."""
        # Faces change fastest in the first years.
        by_age = np.array(
            [np.interp(years**0.5, np.sqrt(_YEARS), one) for one in np.eye(len(AGES))]
        )
        shares = np.outer(by_age, rng.dirichlet(np.full(self._sizes.shape[1], 0.3)))
        moves_mm = np.tensordot(shares.astype(np.float32), self._people_mm, 2)
        chosen = rng.integers(len(self._features_mm), size=10)
        moves_mm += np.tensordot(rng.uniform(0, 0.5, 10), self._features_mm[chosen], 1)
        size = (shares * self._sizes).sum() * np.interp(years, (0, 10), (_NEWBORN, 1))
        return self._spread @ moves_mm, float(size)
