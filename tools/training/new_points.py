"""Finding places on the head model for labelled points that a model does not know."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from depthmark.calibration import InputError
from depthmark.detectors import LANDMARKS
from depthmark.detectors.model import Model
from depthmark.tools.discovery.placement import MOST_OFF_HEAD_MM
from depthmark.tools.simulation.head_model import HeadModel, Part, similarity
from depthmark.tools.training.observation import fitted
from depthmark.tools.training.scans import Scan


def place_labelled(
    names: Sequence[str], scans: Sequence[Scan], model: Model, heads: HeadModel
) -> dict[str, int]:
    """The vertex of `heads` for each of `names`: where it usually lies among the fitted points."""
    mean_points = heads.mean[[heads.points[name] for name in LANDMARKS]]
    places_mm: dict[str, list[np.ndarray]] = {name: [] for name in names}
    for scan in scans:
        if labelled := places_mm.keys() & scan.labels.keys():
            points = fitted(model, scan.scene.image, scan.scene.points).shape.points
            rotation, size, offset_mm = similarity(points, mean_points)
            for name in labelled:
                places_mm[name].append(size * rotation @ scan.labels[name] + offset_mm)
    skin = np.flatnonzero(heads.parts <= Part.HEAD)
    usual_mm = [np.median(some, axis=0) for some in places_mm.values()]
    gaps_mm, nearest = KDTree(heads.mean[skin]).query(usual_mm)
    for name, gap_mm in zip(names, gaps_mm, strict=True):
        if gap_mm > MOST_OFF_HEAD_MM:
            raise InputError(
                f"the labels of {name!r} lie {gap_mm:.0f} mm off the head; remove them"
            )
    return dict(zip(names, skin[nearest].tolist(), strict=True))
