"""Training a further set of landmarks, which is fitted after the default ones."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial.distance import cdist

from depthmark.detectors import LANDMARKS
from depthmark.detectors.fit.model import PointSet, ShapeFit, extended
from depthmark.tools.simulation.head_model import HeadModel
from depthmark.tools.simulation.scenes import Scene
from depthmark.tools.training.fit.examples import jittered, views
from depthmark.tools.training.fit.layout import MeanFace, point_set_recipe
from depthmark.tools.training.fit.shapes import Shapes
from depthmark.tools.training.fit.stages import Lesson, train_stage


def train_point_set(
    names: Sequence[str],
    heads: HeadModel,
    scenes: Sequence[Scene],
    fit: ShapeFit,
    effort: float,
    rng: np.random.Generator,
    progress: Callable[[float], None],
) -> PointSet:
    """Learn the points of `heads` called `names`, from `scenes` that were made with `heads`."""
    face = MeanFace(heads, names)
    default, further = np.split(face.points, [len(LANDMARKS)])
    nearness = 1 / (cdist(further, default) + 2) ** 3
    blends = (nearness / nearness.sum(axis=1, keepdims=True)).astype(np.float32)
    offsets_mm = further - blends @ default

    examples = views(scenes, 1, rng, [list(heads.points).index(name) for name in names])
    near_truth = jittered(examples.truth.rigid(fit.pose.patches.mean_points), 3, rng)
    fitted = examples.at(near_truth).after(
        lambda image, shape: fit.finish(image, fit.resume_from(shape))
    )
    starts = fitted.at(Shapes.of(extended(shape, blends, offsets_mm) for shape in fitted.shapes))
    stage = train_stage(
        point_set_recipe(face), face, lambda: Lesson(starts, starts), effort, rng, progress
    )
    defaults = {heads.points[name]: row for row, name in enumerate(LANDMARKS)}
    same_as = np.array([defaults.get(heads.points[name], -1) for name in names])
    return PointSet(tuple(names), blends, offsets_mm, same_as, stage)
