"""Teaching the last stage what one sensor's real frames look like, which simulation cannot."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from sklearn.model_selection import GroupKFold

from depthmark.detectors.face import LANDMARKS
from depthmark.detectors.fit.network import Layer
from depthmark.detectors.fit.outputs import outputs_for
from depthmark.detectors.fit.stage import Retraining, Stage
from depthmark.detectors.model import Model
from depthmark.detectors.range_image import read_only
from depthmark.tools.simulation.surface import noise_field
from depthmark.tools.training.adaptation import EYES, Outcome, likeliest_error_terms
from depthmark.tools.training.fit.examples import Examples
from depthmark.tools.training.fit.layout import RECIPES
from depthmark.tools.training.fit.shapes import Shapes
from depthmark.tools.training.fit.stages import Lesson, train_on
from depthmark.tools.training.observation import Observed, observe
from depthmark.tools.training.scans import Scan

_RECIPE = replace(
    RECIPES["detail"], rate=0.002, jitter_mm=1.5, rounds=1, negative_share=0, mines=False
)
_MOST_COPIES, _ENOUGH_SCANS = 5, 3000
_EDGE_MM = 8.0


def retrain(model: Model, scans: Sequence[Scan], rng: np.random.Generator, sensor: str) -> Outcome:
    """`model`, with a last stage of their own for cameras that declare `sensor`."""
    if len({scan.subject for scan in scans}) == 1:  # then it is scans that are left out
        scans = [scan._replace(subject=str(number)) for number, scan in enumerate(scans)]
    copies = min(_MOST_COPIES, _ENOUGH_SCANS // len(scans))
    seen = observe(model, scans, rng)
    taught = observe(model, [*scans, *(_bent(s, rng) for s in scans for _ in range(copies))], rng)
    stage, lesson = model.fit.detail, _lesson(taught)
    recipe = replace(_RECIPE, batches=int(np.clip(len(scans) / 3, 60, 1500)))

    def trained_on(examples: Examples) -> Stage:
        return train_on(_centred(stage, examples), recipe, Lesson(examples, examples), rng)

    left_mm, folds = seen.misses_mm.copy(), GroupKFold(min(len(set(seen.groups)), 6))
    for _, rows in folds.split(left_mm, groups=seen.groups):
        pupil = trained_on(lesson[~np.isin(taught.groups, seen.groups[rows])])
        moves_mm = seen.starts[rows].after(pupil).shapes.points - seen.ends.points[rows]
        left_mm[rows] -= seen.ends[rows].in_head_frame(moves_mm)
    before_mm, after_mm = seen.distances_mm(seen.misses_mm), seen.distances_mm(left_mm)
    error_terms = likeliest_error_terms(seen.errors_mm, after_mm)
    retraining = Retraining(trained_on(lesson), error_terms, sensor)
    stage = replace(stage, adaptations=(*stage.adaptations, retraining))
    retrained = replace(model, fit=replace(model.fit, detail=stage))
    return Outcome(retrained, float(np.nanmean(before_mm)), float(np.nanmean(after_mm)))


def _centred(stage: Stage, examples: Examples) -> Stage:
    """`stage` less its mean miss, for which gradients would otherwise bend the whole network."""
    *hidden, (weights, biases) = stage.layers
    ends = examples.after(replace(stage, adaptations=())).shapes
    biases, shifts = biases.copy(), outputs_for(len(LANDMARKS)).shifts
    biases[shifts] += ends.in_head_frame(examples.truth.points - ends.points).mean(axis=0).ravel()
    return replace(stage, layers=(*hidden, Layer(weights, biases)))


def _lesson(seen: Observed) -> Examples:
    """A point with no label belongs where it is now, and a pixel says nothing of depth."""
    misses_mm = np.nan_to_num(seen.across(seen.misses_mm))
    for pupil, *corners in EYES:
        unlabelled = np.isnan(seen.misses_mm[:, pupil, 0])
        misses_mm[unlabelled, pupil, 1] = misses_mm[unlabelled][:, corners, 1].mean(axis=1)
    points = seen.ends.points + misses_mm @ seen.ends.axes.mT
    return replace(seen.starts, truth=Shapes(seen.ends.axes, points.astype(np.float32)))


def _bent(scan: Scan, rng: np.random.Generator) -> Scan:
    """Another face, with the sensor's real faults. A few people are soon learnt by heart."""
    image, points_mm = scan.scene.image, np.array(list(scan.labels.values()))
    focal, centre = np.array([image.fx, image.fy]), np.array([image.cx, image.cy])
    pixel_mm, shape = points_mm[:, 2].mean() / image.fx, image.depth.shape
    reach_mm, grain_px = rng.uniform(0.6, 2), rng.uniform(12, 25) / pixel_mm
    bend_mm = reach_mm * np.dstack([noise_field(shape, grain_px, rng) for _ in "xyz"])

    pixels = np.indices(shape)[::-1].transpose(1, 2, 0)
    sources = (pixels - bend_mm[..., :2] / pixel_mm).astype(np.float32)
    depth_mm = image.depth * np.float32(image.unit_mm)
    blend_mm, nearest_mm = (
        cv2.remap(depth_mm, sources[..., 0], sources[..., 1], how)
        for how in (cv2.INTER_CUBIC, cv2.INTER_NEAREST)
    )
    depth_mm = np.where(abs(blend_mm - nearest_mm) < _EDGE_MM, blend_mm, nearest_mm)
    counts = (nearest_mm > 0) * (depth_mm + bend_mm[..., 2]) / image.unit_mm
    bent = image._replace(depth=read_only(counts.clip(0, 2**16 - 1).astype(np.uint16)))

    uv = points_mm[:, :2] / points_mm[:, 2:] * focal + centre
    columns, rows = np.clip(np.rint(uv), 0, np.subtract(shape[::-1], 1)).astype(int).T
    moves_mm = bend_mm[rows, columns]
    rays = np.column_stack([(uv + moves_mm[:, :2] / pixel_mm - centre) / focal, np.ones(len(uv))])
    labels = dict(zip(scan.labels, rays * (points_mm + moves_mm)[:, 2:], strict=True))
    return scan._replace(scene=scan.scene._replace(image=bent), labels=labels)
