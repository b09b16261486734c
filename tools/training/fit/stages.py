"""Training the stages in turn, each on what the ones before it leave."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import expit

from depthmark.detectors.fit.model import ShapeFit
from depthmark.detectors.fit.network import Layer
from depthmark.detectors.fit.probes import PATCH_FEATURES, PATCH_SIDE, PROBES
from depthmark.detectors.fit.shape import LEVER_MM
from depthmark.detectors.fit.stage import Stage
from depthmark.tools.simulation.scenes import Scene
from depthmark.tools.simulation.surface import noise_field
from depthmark.tools.training.fit import layout
from depthmark.tools.training.fit.examples import Examples, jittered, near_noses, on_bumps, views
from depthmark.tools.training.fit.layout import MeanFace, Recipe
from depthmark.tools.training.fit.optimiser import Soap, activations, gradients, random_layers

# A batch is one shard a thread. The counts are fixed, so that the result is the same everywhere.
_THREADS = 2
_SHARD = 256
_RATE = 0.004
_RIPPLE, _BLANKED = 0.3, 0.05


def train_shape_fit(
    scenes: Sequence[Scene],
    empty_scenes: Sequence[Scene],
    face: MeanFace,
    effort: float,
    rng: np.random.Generator,
    progress: Callable[[float], None],
) -> ShapeFit:
    """Train the four stages. Time grows with `effort`; `progress` is told the share done."""
    each = 2 * min(max(2, 20_000 // len(scenes)), 12)
    everything = views([*scenes, *empty_scenes], each, rng)
    has_face = everything.shown < len(scenes)
    truths = everything[has_face]
    faces = near_noses(truths, face.points, rng)
    decoys = np.concatenate([np.flatnonzero(~has_face).repeat(6), np.flatnonzero(has_face)[::4]])
    others = on_bumps(everything[decoys], face.points, rng)
    recipes, stages = (layout.GLANCE, layout.POSE, layout.SHAPE, layout.DETAIL), []
    shares = np.cumsum([0, *(recipe.batches * len(recipe.spots) for recipe in recipes)])
    for number, recipe in enumerate(recipes):
        first, last = shares[number : number + 2] / shares[-1]
        part = partial(_report_part, progress, first, last)
        stages.append(stage := train_stage(recipe, face, faces, others, effort, rng, part))
        if recipe is layout.DETAIL:
            break
        # The pose stage runs twice on a new face, and on a tracked one it starts near the truth.
        passes = [stage] * (2 if recipe is layout.POSE else 1)
        faces, others = faces.after(*passes), _hardest(others, stage, recipe)
        if recipe is layout.GLANCE:
            tracked = truths[rng.permutation(len(truths))[: len(truths) // 3]]
            faces += tracked.at(jittered(tracked.shapes, 3, rng))
    return ShapeFit(stages[0], stages[1], stages[2], stages[3])


def _report_part(
    progress: Callable[[float], None], first: float, last: float, share: float
) -> None:
    progress(first + share * (last - first))


def _hardest(others: Examples, stage: Stage, recipe: Recipe) -> Examples:
    """Those of `others` that `stage` leaves off any face, yet thinks most like one."""
    others, log_odds = others.judged(stage)
    on_face = others.errors_mm().mean(axis=1) < recipe.reach_mm
    ranked = np.argsort(np.where(on_face, np.inf, -log_odds))
    return others[ranked[: math.ceil(recipe.hard_share * (~on_face).sum())]]


def train_stage(
    recipe: Recipe,
    face: MeanFace,
    faces: Examples,
    others: Examples,
    effort: float,
    rng: np.random.Generator,
    progress: Callable[[float], None],
) -> Stage:
    """Teach one stage to move `faces` onto their truth, and to tell them from `others`."""
    batches = math.ceil(recipe.batches * effort)
    patches = face.patches(recipe)
    points = len(face.points)
    widths = [PATCH_FEATURES, *recipe.widths, 5 + 4 * points]
    layers = random_layers(len(patches.anchors) + 1, widths, rng)
    stage = Stage(patches, layers, recipe.rigid)
    optimisers = [Soap(layer) for layer in layers]
    # The network learns outputs of about 1, and this scale is folded into it at the end.
    scale = np.ones(widths[-1], np.float32)
    scale[: 4 + 3 * points] = recipe.step_mm
    negatives = round(_SHARD * recipe.negative_share)

    decoys = np.arange(len(others))
    ripples = noise_field((4096 * PATCH_SIDE, PATCH_SIDE), 0.7, rng).reshape(-1, PROBES)

    def shard_gradients(rng: np.random.Generator) -> list[Layer]:
        batch = faces[rng.integers(len(faces), size=_SHARD - negatives)]
        batch += others[rng.choice(decoys, negatives)]
        starts = jittered(batch.shapes, recipe.jitter_mm, rng)
        batch = batch.at(starts.rigid(patches.mean_points) if recipe.rigid else starts)
        values = activations(layers, _disturbed(batch.features(patches), ripples, rng))
        return gradients(layers, values, _loss_slope(recipe, batch, values[-1] * scale))

    shard_rngs = rng.spawn(_THREADS)
    with ThreadPoolExecutor(_THREADS) as pool:
        for step in range(batches):
            if recipe.mines and step in (batches // 4, batches // 2, 3 * batches // 4):
                # From here on, the most deceptive twentieth makes up half of the decoys.
                worst = np.argsort(-others.judged(stage)[1])[: len(others) // 20]
                decoys = np.concatenate([np.arange(len(others)), worst.repeat(20)])
            rate = _RATE * min(
                (step + 1) / min(40, batches / 4), 1, 1.5 * (1 - step / batches) + 0.005
            )
            by_layer = zip(*pool.map(shard_gradients, shard_rngs), strict=True)
            list(pool.map(partial(Soap.follow, rate=rate), optimisers, by_layer))
            progress((step + 1) / batches)
    last = Layer(layers[-1].weights * scale, layers[-1].biases * scale)
    return Stage(patches, (*layers[:-1], last), recipe.rigid)


def _disturbed(features: np.ndarray, ripples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`features`, with some of the `ripples` (any, PROBES) added and a few patches blanked.

    Otherwise a network knows each scene by its noise, and learns the answers by heart.
    """
    patches = features[:, :-1]
    distances = patches[..., :PROBES]
    strength = _RIPPLE * rng.random((len(patches), 1, 1), np.float32)
    noise = ripples[rng.integers(len(ripples), size=patches.shape[:2])]
    noise *= strength
    noise *= distances != 0
    distances += noise
    patches[rng.random(patches.shape[:2]) < _BLANKED] = 0
    return features


def _loss_slope(recipe: Recipe, batch: Examples, outputs: np.ndarray) -> np.ndarray:
    """The gradient (k, 5 + 4n) of the loss at `outputs`.

    Points and pose pay their distance from the truth, the error outputs the likelihood of those
    distances, and the verdict its cross-entropy.
    """
    start, truth = batch.shapes, batch.truth
    count, points = start.points.shape[:2]
    wanted_mm = np.nan_to_num(start.in_head_frame(truth.points - start.points), nan=1000)
    reachable = np.linalg.norm(wanted_mm, axis=2).mean(axis=1) < recipe.reach_mm
    miss_mm = outputs[:, 4 : 4 + 3 * points].reshape(count, points, 3) - wanted_mm
    error_mm = np.linalg.norm(miss_mm, axis=2)
    expected_mm = np.exp(np.clip(outputs[:, -1 - points : -1], -2, 5))
    # A millimetre matters more where the answer can be had to a millimetre.
    weight = np.sqrt(2 * recipe.step_mm / (expected_mm + recipe.step_mm))
    smoothing_mm = 0.1 * recipe.step_mm

    rotations = start.axes.mT @ truth.axes / (start.sizes * truth.sizes)[:, None, None]
    turn_mm = Rotation.from_matrix(rotations, assume_valid=True).as_rotvec() * LEVER_MM
    growth_mm = np.log(truth.sizes / start.sizes) * LEVER_MM
    pose_miss_mm = outputs[:, :4] - np.column_stack([turn_mm, growth_mm])
    pose_error_mm = np.linalg.norm(pose_miss_mm, axis=1, keepdims=True)

    slope = np.empty_like(outputs)
    slope[:, :4] = (7 if recipe.rigid else 3) * pose_miss_mm / (pose_error_mm + smoothing_mm)
    pull = miss_mm * (weight / (error_mm + smoothing_mm))[..., None]
    slope[:, 4 : 4 + 3 * points] = pull.reshape(count, -1)
    ratio = error_mm * start.sizes[:, None] / expected_mm
    slope[:, -1 - points : -1] = 0.3 * np.maximum(1 - ratio, -6)
    slope[~reachable] = 0
    on_face = error_mm.mean(axis=1) < recipe.tolerance_mm
    slope[:, -1] = 12 * (expit(outputs[:, -1]) - on_face)
    return slope / count
