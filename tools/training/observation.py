"""What a model makes of labelled scans, and how far that is from their labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from depthmark.calibration import InputError
from depthmark.detectors.budget import Budget
from depthmark.detectors.face import LANDMARKS, PRONASALE
from depthmark.detectors.fit.model import PointSet, extended
from depthmark.detectors.fit.shape import Shape
from depthmark.detectors.fit.stage import Fit
from depthmark.detectors.model import Model
from depthmark.detectors.range_image import RangeImage
from depthmark.detectors.search import Search
from depthmark.tools.training.fit.examples import MIRRORED, Examples, views
from depthmark.tools.training.fit.shapes import Shapes
from depthmark.tools.training.scans import Scan

FEWEST_SCANS = 5

_LOST_MM = 15.0  # a fit that is further than this from its labels has nothing to teach
_MOST_VIEWS = 6000


class Observed(NamedTuple):
    """The last stage's `values` and expected `errors_mm` (k, n) on k views of scans.

    `misses_mm` (k, n, 3) lead to the labels, in the head's frame, and are NaN where there is none.
    `blind` (k, n, 3) is the direction in which a pixel label says nothing, and zero for a 3D one.
    Views in different `groups` (k,) are of different people. The stage took `starts` to `ends`.
    """

    values: np.ndarray
    errors_mm: np.ndarray
    misses_mm: np.ndarray
    blind: np.ndarray
    groups: np.ndarray
    starts: Examples
    ends: Shapes

    def across(self, misses_mm: np.ndarray) -> np.ndarray:
        """What the labels can tell of `misses_mm` (k, n, 3)."""
        return misses_mm - self.blind * (misses_mm * self.blind).sum(axis=2, keepdims=True)

    def distances_mm(self, misses_mm: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.across(misses_mm), axis=2)


def fitted(model: Model, image: RangeImage, labels_mm: np.ndarray) -> Fit:
    """The face in `image`, from where its labelled LANDMARKS (n, 3) put the nose, if any do."""
    return model.fit.detail(image, _before_detail(model, image, labels_mm))


def _before_detail(model: Model, image: RangeImage, labels_mm: np.ndarray) -> Shape:
    stages, mean_points = model.fit, model.fit.glance.patches.mean_points
    guesses_mm = (labels_mm - mean_points + mean_points[PRONASALE])[np.isfinite(labels_mm[:, 2])]
    if not len(guesses_mm):
        found = Search(model, image, in_bands=False).resume(image, (), Budget(), fallback=True)
        return (found[0] if found else stages.start_at((0.0, 0.0, 1e5))).shape
    nose_mm = labels_mm[PRONASALE] if labels_mm[PRONASALE, 2] > 0 else guesses_mm.mean(axis=0)
    fit = stages.start_at(nose_mm.tolist())
    while len(fit.remaining) > 1:
        fit = stages.advance(image, fit)
    return fit.shape


def observe(
    model: Model,
    scans: Sequence[Scan],
    rng: np.random.Generator,
    further: PointSet | None = None,
    fewest: int = FEWEST_SCANS,
) -> Observed:
    """How `model` misses the default landmarks of `scans`, or else those of a `further` set."""
    names, count = (*LANDMARKS, *(further.names if further else ())), len(LANDMARKS)
    each = 4 if 4 * len(scans) <= _MOST_VIEWS else 2
    examples = views(
        [scan.with_points(names) for scan in scans], each, rng, range(count, len(names))
    )
    in_pixels = np.array([[name in scan.in_pixels for name in names] for scan in scans])
    in_pixels = in_pixels[examples.shown]
    if not further:
        in_pixels[1::2] = in_pixels[1::2, MIRRORED]

    def start(image: RangeImage, truth: Shape) -> Shape:
        if not further:
            return _before_detail(model, image, truth.points)
        shape = fitted(model, image, truth.points[:count]).shape
        return extended(shape, further.blends, further.offsets_mm)

    starts = examples.at(Shapes.of(map(start, examples.images(), examples.truth)))
    fits = list(starts.fits(further.stage if further else model.fit.detail))
    shapes = Shapes.of(one.shape for one in fits)
    rays = shapes.in_head_frame(shapes.points)
    blind = rays / np.linalg.norm(rays, axis=2, keepdims=True) * in_pixels[..., None]
    # A pixel label on the face's outline may have taken the wall's depth.
    misses_mm = shapes.in_head_frame(examples.truth.points - shapes.points)
    along_mm = (misses_mm * blind).sum(axis=2, keepdims=True)
    across_mm = np.linalg.norm(misses_mm - along_mm * blind, axis=2, keepdims=True)
    misses_mm -= blind * (along_mm - np.clip(along_mm, -across_mm, across_mm))
    if further:
        misses_mm[:, :count] = np.nan

    distances_mm = np.ma.masked_invalid(np.linalg.norm(misses_mm, axis=2))
    kept = distances_mm.mean(axis=1).filled(np.inf) < _LOST_MM
    if (found := len(np.unique(examples.shown[kept]))) < fewest:
        raise InputError(
            f"the model finds the labelled face in {found} of {len(scans)} scans, "
            f"and needs at least {fewest}"
        )
    subjects = np.array([scan.subject for scan in scans])[examples.shown][kept]
    groups = subjects if len(set(subjects)) > 1 else examples.shown[kept]
    values, errors_mm = np.array([f.values for f in fits]), np.array([f.errors_mm for f in fits])
    measures = values[kept], errors_mm[kept], misses_mm[kept], blind[kept]
    return Observed(*measures, groups, starts[kept], shapes[kept])
