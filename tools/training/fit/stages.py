"""Training the stages in turn, each on what the ones before it leave."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import partial
from typing import NamedTuple

import numpy as np

from depthmark.detectors.fit.model import KNOWN_FACE, NEW_FACE, STAGES
from depthmark.detectors.fit.network import Layer
from depthmark.detectors.fit.outputs import outputs_for
from depthmark.detectors.fit.probes import PATCH_FEATURES, PATCH_SIDE, PROBES, Patches
from depthmark.detectors.fit.stage import Stage
from depthmark.tools.simulation.scenes import Scene
from depthmark.tools.simulation.surface import noise_field
from depthmark.tools.training.fit.examples import (
    Examples,
    impossible,
    jittered,
    near_noses,
    on_bumps,
    views,
)
from depthmark.tools.training.fit.layout import RECIPES, MeanFace, Recipe
from depthmark.tools.training.fit.loss import gradients
from depthmark.tools.training.fit.optimiser import Soap, random_layers

# A batch is one shard a thread. The counts are fixed, so that the result is the same everywhere.
_THREADS = 2
_SHARD = 256
_RIPPLE, _BLANKED = 0.25, 0.04
_MININGS = 4
_SHORTEST_ROUND = 1000  # fewer batches are not worth new scenes

Progress = Callable[[float], None]


class Lesson(NamedTuple):
    """A stage learns to move `faces` onto their truth, and to tell them from `others`."""

    faces: Examples
    others: Examples


def train_stages(
    new_scenes: Callable[[], Sequence[Scene]],
    empty_scenes: Sequence[Scene],
    face: MeanFace,
    effort: float,
    rng: np.random.Generator,
    progress: Progress,
) -> dict[str, Stage]:
    """Train the STAGES. Time grows with `effort`; `progress` is told the share done."""
    stages: dict[str, Stage] = {}

    def lesson() -> Lesson:
        return _lesson_after(stages, new_scenes(), empty_scenes, face, rng)

    shares = np.cumsum([0, *(RECIPES[name].batches * len(RECIPES[name].spots) for name in STAGES)])
    for number, name in enumerate(STAGES):
        part = partial(_report_part, progress, *shares[number : number + 2] / shares[-1])
        stages[name] = train_stage(RECIPES[name], face, lesson, effort, rng, part)
    return stages


def _report_part(progress: Progress, first: float, last: float, share: float) -> None:
    progress(first + share * (last - first))


def _lesson_after(
    stages: Mapping[str, Stage],
    scenes: Sequence[Scene],
    empty_scenes: Sequence[Scene],
    face: MeanFace,
    rng: np.random.Generator,
) -> Lesson:
    """Views of the scenes, as the `stages` that are already trained leave them."""
    each = 2 * min(max(2, 20_000 // len(scenes)), 12)
    everything = views([*scenes, *empty_scenes], each, rng)
    has_face = everything.shown < len(scenes)
    truths = everything[has_face]
    faces = near_noses(truths, face.points, rng)
    faceless = ~has_face & (np.arange(len(everything)) % each < 4)  # of which there are plenty
    decoys = np.concatenate([np.flatnonzero(faceless).repeat(4), np.flatnonzero(has_face)[::4]])
    others = on_bumps(everything[decoys], face.points, rng)
    others += impossible(truths[::7], face.points, rng)
    for number, name in enumerate(NEW_FACE):
        if name not in stages:
            break
        faces = faces.after(stages[name])
        if name not in NEW_FACE[:number]:
            others = _hardest(others, stages[name], RECIPES[name])
        if NEW_FACE[number + 1] == KNOWN_FACE[0] != name:  # tracked faces join, near the truth
            tracked = truths[rng.permutation(len(truths))[: len(truths) // 3]]
            faces += tracked.at(jittered(tracked.shapes, 3, rng))
    return Lesson(faces, others)


def _hardest(others: Examples, stage: Stage, recipe: Recipe) -> Examples:
    """Those of `others` that `stage` leaves off any face, yet thinks most like one."""
    others, log_odds = others.judged(stage)
    on_face = others.errors_mm().mean(axis=1) < recipe.reach_mm
    ranked = np.argsort(np.where(on_face, np.inf, -log_odds))
    return others[ranked[: math.ceil(recipe.hard_share * (~on_face).sum())]]


def train_stage(
    recipe: Recipe,
    face: MeanFace,
    new_lesson: Callable[[], Lesson],
    effort: float,
    rng: np.random.Generator,
    progress: Progress,
) -> Stage:
    """Teach one stage, from a new lesson in each of its rounds."""
    widths = [PATCH_FEATURES, *recipe.widths, outputs_for(len(face.points)).total]
    layers = random_layers(len(recipe.spots) + 1, widths, rng)
    pupil = _Pupil(recipe, face.patches(recipe), layers, len(face.points), rng)
    batches = math.ceil(recipe.batches * effort)
    rounds = min(recipe.rounds, math.ceil(batches / _SHORTEST_ROUND))
    with ThreadPoolExecutor(_THREADS) as pool:
        for steps in np.array_split(np.arange(batches), rounds):
            for step in pupil.study(new_lesson(), steps, batches, pool):
                progress((step + 1) / batches)
    return pupil.stage()


def train_on(stage: Stage, recipe: Recipe, lesson: Lesson, rng: np.random.Generator) -> Stage:
    """A copy of `stage` after one more `lesson`. The recipe's steps must be of 1 mm."""
    pupil = _Pupil(
        recipe, stage.patches, deepcopy(stage.layers), len(stage.patches.mean_points), rng
    )
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pupil.study(lesson, np.arange(recipe.batches), recipe.batches, pool))
    return pupil.stage()


class _Pupil:
    """One stage of so many `points` while it learns. It changes its `layers` in place."""

    def __init__(
        self,
        recipe: Recipe,
        patches: Patches,
        layers: tuple[Layer, ...],
        points: int,
        rng: np.random.Generator,
    ) -> None:
        self._recipe, self._patches, self._layers = recipe, patches, layers
        self._outputs = outputs_for(points)
        self._optimisers = [Soap(layer) for layer in self._layers]
        self._ripples = noise_field((4096 * PATCH_SIDE, PATCH_SIDE), 0.7, rng).reshape(-1, PROBES)
        self._rngs = rng.spawn(_THREADS)

    def stage(self) -> Stage:
        """The network learns steps of about 1, so their scale is folded into it here."""
        *hidden, (weights, biases) = self._layers
        scale = np.ones(self._outputs.total, np.float32)
        scale[self._outputs.step] = self._recipe.step_mm
        layers = *hidden, Layer(weights * scale, biases * scale)
        return Stage(self._patches, layers, self._recipe.rigid)

    def study(
        self, lesson: Lesson, steps: np.ndarray, batches: int, pool: ThreadPoolExecutor
    ) -> Iterator[int]:
        """Take those `steps` of all the `batches`, and yield each when it is done."""
        decoys = everyone = np.arange(len(lesson.others))
        for step in steps.tolist():
            due = step == steps[0] or step % math.ceil(batches / _MININGS) == 0
            if self._recipe.mines and step and due:
                # From here on, the most deceptive twentieth makes up half of the decoys.
                worst = np.argsort(-lesson.others.judged(self.stage())[1])[: len(everyone) // 20]
                decoys = np.concatenate([everyone, worst.repeat(20)])
            warmth = min((step + 1) / min(40, batches / 4), 1, 1.3 * (1 - step / batches) + 0.003)
            shards = pool.map(partial(self._gradients, lesson, decoys), self._rngs)
            follow = partial(Soap.follow, rate=self._recipe.rate * warmth)
            list(pool.map(follow, self._optimisers, zip(*shards, strict=True)))
            yield step

    def _gradients(
        self, lesson: Lesson, decoys: np.ndarray, rng: np.random.Generator
    ) -> list[Layer]:
        recipe, patches = self._recipe, self._patches
        negatives = round(_SHARD * recipe.negative_share)
        batch = lesson.faces[rng.integers(len(lesson.faces), size=_SHARD - negatives)]
        batch += lesson.others[rng.choice(decoys, negatives)]
        starts = jittered(batch.shapes, recipe.jitter_mm, rng)
        batch = batch.at(starts.rigid(patches.mean_points) if recipe.rigid else starts)
        features = _disturbed(batch.features(patches), self._ripples, rng)
        return gradients(self._layers, features, batch, recipe)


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
