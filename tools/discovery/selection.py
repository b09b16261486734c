"""Choosing a sparse set of landmarks from a map (section 3.6)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from depthmark.tools.discovery.metrics import Rating
from depthmark.tools.discovery.settings import Metric, Settings
from depthmark.tools.discovery.surface import TriangleMesh, unit

TWIN_LIKENESS = 0.9  # the least correlation between the response maps of twins
TIE_BREAK = 1e-10  # what a unit of ubiquity is worth in saliency


class Choice(NamedTuple):
    """A landmark's `vertex`, and the `twins` that its score function finds too."""

    name: str
    vertex: int
    twins: list[int]

    @property
    def named_vertices(self) -> dict[str, int]:
        names = [f"{self.name}_twin{n + 1 if n else ''}" for n in range(len(self.twins))]
        return {self.name: self.vertex} | dict(zip(names, self.twins, strict=True))


def select(template: TriangleMesh, ratings: Sequence[Rating], settings: Settings) -> list[Choice]:
    """Take the best local extremum, subtract its response from the map, and go round again."""
    merit = -np.array([rating.ubiquity for rating in ratings])
    if settings.metric == Metric.SALIENCY:  # a few meshes part perfectly at many vertices
        merit = np.array([rating.saliency for rating in ratings]) + TIE_BREAK * merit
    merit = _smoothed(merit, template, settings.neighbourhood_mm)
    graph = template.graph()
    # A patch that the rim cuts short is distinctive only because of where the mesh was cropped.
    inside = ~template.near_rim(settings.radius_mm)
    fit = inside & _finds_itself(template, ratings, settings.shell_mm[0])
    is_peak = fit & _local_maxima(np.where(fit, merit, -np.inf), template, settings.separation_mm)
    free = inside.copy()

    def claim(vertex: int) -> int:
        distances = np.linalg.norm(template.vertices - template.vertices[vertex], axis=1)
        free[(distances < settings.separation_mm) | (distances == 0)] = False
        return vertex

    choices: list[Choice] = []
    while (free & is_peak).any() and len(choices) < settings.landmarks:
        merit = _normalised(merit, inside)
        vertex = claim(int(np.where(free & is_peak, merit, -np.inf).argmax()))
        response = ratings[vertex].response
        twins: list[int] = []
        for peak in _other_patches(response, vertex, settings.twin_response, graph):
            alike = _responds_alike(response, ratings[peak].response)
            if alike and free[peak] and len(twins) < settings.twins:
                twins.append(claim(peak))
        choices.append(Choice(f"discovered_{len(choices)}", vertex, twins))
        # Only the high-scoring patches go. The faint response elsewhere is larger than the
        # differences in saliency between the best vertices, and would choose among them at random.
        merit -= np.maximum(2 * _normalised(response, inside) - 1, 0)
    return choices


def _finds_itself(template: TriangleMesh, ratings: Sequence[Rating], reach_mm: float) -> np.ndarray:
    """Which vertices (V,) respond most within `reach_mm`. LDA never saw what is past the shell."""
    around = KDTree(template.vertices).query_ball_point(template.vertices, reach_mm)
    responses = (rating.response for rating in ratings)
    return np.array([r[near].max() == r.max() for r, near in zip(responses, around, strict=True)])


def _normalised(values: np.ndarray, where: np.ndarray) -> np.ndarray:
    return (values - values[where].min()) / max(np.ptp(values[where]), 1e-12)


def _smoothed(values: np.ndarray, template: TriangleMesh, sigma_mm: float) -> np.ndarray:
    """A Gaussian average, so that a good place beats a lone good vertex on a crease."""
    if sigma_mm == 0:
        return values
    tree = KDTree(template.vertices)
    pairs = tree.sparse_distance_matrix(tree, 4 * sigma_mm, output_type="ndarray")
    weights = np.exp(-((pairs["v"] / sigma_mm) ** 2) / 2) * template.vertex_areas[pairs["j"]]
    return np.bincount(pairs["i"], weights * values[pairs["j"]]) / np.bincount(pairs["i"], weights)


def _local_maxima(values: np.ndarray, template: TriangleMesh, reach_mm: float) -> np.ndarray:
    """Which vertices (V,) have no greater value within `reach_mm`."""
    around = KDTree(template.vertices).query_ball_point(template.vertices, reach_mm)
    return values >= [values[near].max() for near in around]


def _other_patches(response: np.ndarray, vertex: int, share: float, graph: csr_array) -> list[int]:
    """The peak of each strong patch of `response` (V,) but that of `vertex`, the best first."""
    strong = np.flatnonzero(response >= share * response[vertex])
    strong = strong[np.argsort(-response[strong], kind="stable")]
    patch = connected_components(graph[strong][:, strong], directed=False)[1]
    peaks = np.sort(np.unique(patch, return_index=True)[1])
    return strong[peaks[patch[peaks] != patch[strong == vertex]]].tolist()


def _responds_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """A true twin's own score function finds the same places. A mere look-alike's does not."""
    return bool(unit(first - first.mean()) @ unit(second - second.mean()) >= TWIN_LIKENESS)
