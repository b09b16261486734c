"""The method from end to end: a training set in, a landmark model out."""

from dataclasses import dataclass

import numpy as np

from depthmark.calibration import InputError
from depthmark.tools.discovery.descriptors import describe
from depthmark.tools.discovery.metrics import Rating, rate_vertices
from depthmark.tools.discovery.selection import Choice, select
from depthmark.tools.discovery.settings import Settings
from depthmark.tools.discovery.surface import TriangleMesh, extent
from depthmark.tools.discovery.training_set import TrainingSet
from depthmark.tools.progress import progress_bars


@dataclass(frozen=True, eq=False)
class Discovery:
    """A rating for each vertex of the training set, and the vertices chosen, the best first."""

    training: TrainingSet
    settings: Settings
    ratings: list[Rating]
    choices: list[Choice]

    @property
    def saliency(self) -> np.ndarray:
        return np.array([rating.saliency for rating in self.ratings])

    @property
    def ubiquity(self) -> np.ndarray:
        return np.array([rating.ubiquity for rating in self.ratings])


def discover(training: TrainingSet, settings: Settings) -> Discovery:
    template = training.template
    _check_scale(template, settings.radius_mm)
    with progress_bars() as bars:
        shapes = bars.track(training.shapes, description="Describing meshes")
        values = np.array(
            [
                describe(TriangleMesh(shape, template.triangles), settings.radius_mm)
                for shape in shapes
            ]
        )
    ratings = rate_vertices(values, template.vertices, settings)
    if not (choices := select(template, ratings, settings)):
        raise InputError(
            "no point of these meshes can be told from the rest by its shape; "
            "check that they are registered, or try another --radius"
        )
    return Discovery(training, settings, ratings, choices)


def _check_scale(template: TriangleMesh, radius_mm: float) -> None:
    """Refuse a radius that takes in most of the surface or hardly a vertex: a wrong unit."""
    across_mm = extent(template.vertices)
    if across_mm < 4 * radius_mm or template.near_rim(radius_mm).all():
        raise InputError(
            f"the meshes are {across_mm:.3g} mm across, too small for descriptors of radius "
            f"{radius_mm:g} mm; give their --unit, or a smaller --radius and --shell"
        )
    spacing_mm = np.median(template.graph().data)
    if spacing_mm > radius_mm:
        raise InputError(
            f"vertices lie {spacing_mm:.3g} mm apart, too far for descriptors of radius "
            f"{radius_mm:g} mm; check --unit and --vertices, or give a greater --radius and --shell"
        )
