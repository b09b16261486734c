"""Which cascades are trained, on which images, and how long each one is."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from depthmark.calibration import InputError
from depthmark.detectors.cascades import Cascades
from depthmark.detectors.cascades.gradients import X_ABS_GRADIENT, X_GRADIENT, Y_GRADIENT
from depthmark.detectors.cascades.model import PAIRS, LandmarkCascade
from depthmark.detectors.cascades.regions import STATIC_REGIONS
from depthmark.tools.simulation.scenes import Scene
from depthmark.tools.training.cascades.depths import fit_depth_weights
from depthmark.tools.training.cascades.features import haar_features, probe_features
from depthmark.tools.training.cascades.mining import CascadeStage, Target, grow_cascade
from depthmark.tools.training.cascades.searches import Searches, knows

LOOKS = 20_000  # searches of a scene for each stage, at full effort
FEATURES = 1200  # in each stage's pool

# For each stage, its weak classifiers and the share of the faces that it may reject.
GATE_STAGES = ((2, 0.015), (3, 0.012), (6, 0.01), (12, 0.008), (24, 0.008), (33, 0.005))
HEAD_STAGES = ((2, 0.02), (3, 0.015), (7, 0.015), (14, 0.015), (24, 0.01), (30, 0.01))
NOSE_STAGES = ((3, 0.01), (6, 0.008), (12, 0.006), (20, 0.004), (26, 0.004))
LANDMARK_STAGES = ((3, 0.03), (7, 0.025), (14, 0.02), (26, 0.02), (30, 0.015))

# A landmark's first stage reads the image that the paper gives it. Later stages read them all.
PAPER_GRADIENTS = {
    "alare": Y_GRADIENT,
    "pupil": X_ABS_GRADIENT,
    "endocanthion": Y_GRADIENT,
    "exocanthion": X_GRADIENT,
    "cheilion": Y_GRADIENT,
}
ALL_GRADIENTS = (Y_GRADIENT, Y_GRADIENT, X_GRADIENT, X_GRADIENT, X_ABS_GRADIENT)
LANDMARK_NEAR_MM, LANDMARK_FAR_MM = 2.6, 5.5

Progress = Callable[[float], None]


def train_cascades(
    scenes: Sequence[Scene],
    empty_scenes: Sequence[Scene] = (),
    *,
    seed: int = 0,
    effort: float = 1.0,
    base: Cascades | None = None,
    progress: Progress | None = None,
) -> Cascades:
    """Train the nose's cascades and those of the paper's five pairs of landmarks.

    Time grows with `effort`; 0.02 is enough for a test. `progress` is told the share that is done.
    Only scenes with a known pronasale count. A cascade with no labels is taken from `base`.
    """
    plans = GATE_STAGES, NOSE_STAGES, HEAD_STAGES, *[LANDMARK_STAGES] * len(PAIRS)
    advance, rng = _counter(sum(map(len, plans)), progress), np.random.default_rng(seed)
    searches = Searches(scenes, empty_scenes, math.ceil(LOOKS * effort), rng)
    grow = partial(grow_cascade, rng=rng, advance=advance)

    gate = grow(Target(searches.gate, 10.0, 22.0), _probe_stages(GATE_STAGES, effort, rng))
    nose = gate and grow(
        Target(partial(searches.nose, gate), 4.5, 12.0), _haar_stages(NOSE_STAGES, effort, rng)
    )
    head = grow(Target(searches.head, 30.0, 60.0), _probe_stages(HEAD_STAGES, effort, rng))
    if gate is None or nose is None or head is None:
        if base is None:
            raise InputError("training needs scans whose pronasale is labelled, and on a nose")
        gate, nose, head = base.gate, base.nose, base.head

    pairs = dict(base.pairs) if base else {}
    for pair in PAIRS:
        target = Target(partial(searches.pair, pair), LANDMARK_NEAR_MM, LANDMARK_FAR_MM)
        plan = _haar_stages(LANDMARK_STAGES, effort, rng, first=(PAPER_GRADIENTS[pair],))
        if (cascade := grow(target, plan)) is not None:
            weights = fit_depth_weights(cascade, searches.pair_views(pair, knows))
            pairs[pair] = LandmarkCascade(cascade, STATIC_REGIONS[pair], weights)
    return Cascades(gate, nose, head, pairs, dict(base.extras) if base else {})


def train_extra_landmarks(
    cascades: Cascades,
    scenes: Sequence[Scene],
    rows: Mapping[str, int],
    *,
    seed: int = 0,
    effort: float = 1.0,
    progress: Progress | None = None,
) -> Cascades:
    """`cascades` with a cascade and a sub-region for each name in `rows`, a row of `Scene.points`.

    A landmark that no scene shows is left out.
    """
    advance = _counter(len(rows) * len(LANDMARK_STAGES), progress)
    rng, extras = np.random.default_rng(seed), dict(cascades.extras)
    searches = Searches(scenes, (), math.ceil(LOOKS * effort), rng)
    for name, row in rows.items():
        if (region := searches.region_of(row)) is None:
            continue
        target = Target(partial(searches.extra, row, region), LANDMARK_NEAR_MM, LANDMARK_FAR_MM)
        plan = _haar_stages(LANDMARK_STAGES, effort / 3, rng)
        if (cascade := grow_cascade(target, plan, rng, advance)) is not None:
            weights = fit_depth_weights(cascade, searches.extra_views(row, region, knows))
            extras[name] = LandmarkCascade(cascade, region, weights)
    return replace(cascades, extras=extras)


def _shortened(stages: Sequence[tuple[int, float]], effort: float) -> list[tuple[int, float]]:
    """Fewer examples bear fewer weak classifiers."""
    return [(math.ceil(length * min(effort, 1) ** 0.4), loss) for length, loss in stages]


def _pool(effort: float) -> int:
    return round(FEATURES * min(0.35 + 4 * effort, 1))


def _probe_stages(
    stages: Sequence[tuple[int, float]], effort: float, rng: np.random.Generator
) -> list[CascadeStage]:
    return [
        CascadeStage(*stage, probe_features(_pool(effort), rng))
        for stage in _shortened(stages, effort)
    ]


def _haar_stages(
    stages: Sequence[tuple[int, float]],
    effort: float,
    rng: np.random.Generator,
    first: Sequence[int] = ALL_GRADIENTS,
) -> list[CascadeStage]:
    return [
        CascadeStage(
            length, loss, haar_features(_pool(effort), ALL_GRADIENTS if number else first, rng)
        )
        for number, (length, loss) in enumerate(_shortened(stages, effort))
    ]


def _counter(total: int, progress: Progress | None) -> Callable[[], None]:
    done = itertools.count(1)
    return lambda: progress(next(done) / total) if progress else None
