"""From heads, labelled scans or an earlier model to a new model."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from itertools import count
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from depthmark.calibration import InputError
from depthmark.detectors import LANDMARKS
from depthmark.detectors.fit.model import SIMULATED_ERROR_TERMS, ShapeFit
from depthmark.detectors.model import Model
from depthmark.tools.simulation.head_model import CREDIT, IBUG68, HeadModel, small_heads
from depthmark.tools.simulation.scenes import Scene, Simulator
from depthmark.tools.training.adaptation import adapt, calibrated
from depthmark.tools.training.cascades import train_cascades, train_extra_landmarks
from depthmark.tools.training.fit.layout import MeanFace
from depthmark.tools.training.fit.thresholds import LENIENT, calibrated_thresholds
from depthmark.tools.training.new_points import place_labelled
from depthmark.tools.training.observation import FEWEST_SCANS
from depthmark.tools.training.scans import Scan, posed, split_by_subject

# At full effort. The fit gets new faces for each of its rounds.
ROUND_SCENES, EMPTY_SCENES, CASCADE_SCENES = 40_000, 20_000, 20_000
_POINT_SET_SCENES = 16_000
_TRIAL_SCENES, _TRIAL_EMPTY_SCENES = 4000, 30_000  # for the thresholds
_FEWEST_SCENES = 200
_FEWEST_SCANS_ALONE = 20

log = logging.getLogger("depthmark")

Task = Callable[[str], Callable[[float], None]]
"""Starts a named task, and returns what to tell the share of it that is done."""


@dataclass(frozen=True)
class Job:
    """What to train from.

    With a `base`, its cascades and stages are kept. Otherwise they are learnt from `heads`, or
    without those from the `scans` alone. `discovered` maps further names to vertices of `heads`, or
    of the small head model. With `for_sensor`, what the scans teach applies only to cameras that
    declare the same sensor as theirs. Time grows with `effort`.
    """

    heads: HeadModel | None = None
    scans: Sequence[Scan] = ()
    base: Model | None = None
    discovered: dict[str, int] = field(default_factory=dict)
    publish_discovered: bool = True
    for_sensor: bool = False
    seed: int = 0
    effort: float = 1.0


def train(job: Job, task: Task = lambda name: lambda share: None) -> Model:
    # The trainers' own threads use the cores better, and sums then round the same way every time.
    with threadpool_limits(1, "blas"):
        return _Training(job, task).run()


class _Training:
    def __init__(self, job: Job, task: Task) -> None:
        self._job, self._task, self._rng = job, task, np.random.default_rng(job.seed)
        self._draws = count()
        self._sensor = _one_sensor(job.scans) if job.for_sensor else None

    def run(self) -> Model:
        job = self._job
        if job.base:
            model = job.base
        elif job.heads:
            model = self._learn(self._faces(CASCADE_SCENES), self._faces, job.effort)
            model = self._with_point_set(model, "ibug68", {n: job.heads.points[n] for n in IBUG68})
        else:
            model = self._from_scans_alone()
        if job.discovered:
            model = self._with_point_set(model, "discovered", job.discovered, cascades=True)
            model = _publishing(model, "discovered", job.publish_discovered)
        if job.scans:
            model = self._with_what_scans_teach(model)
        return replace(model, provenance=self._provenance())

    def _heads(self, further: dict[str, int] | None = None) -> HeadModel:
        heads = self._job.heads or small_heads()
        return replace(heads, points=heads.points | (further or {})).reduced(1.5, 7)

    def _rendered(self, full_count: int, heads: HeadModel, empty: bool = False) -> Iterator[Scene]:
        scenes = max(math.ceil(full_count * self._job.effort), _FEWEST_SCENES)
        return Simulator(heads).scenes(scenes, (self._job.seed, next(self._draws)), empty=empty)

    def _faces(self, full_count: int = ROUND_SCENES) -> list[Scene]:
        return list(self._rendered(full_count, self._heads()))

    def _learn(
        self, labelled: Sequence[Scene], whole: Callable[..., Sequence[Scene]], effort: float
    ) -> Model:
        """Cascades from `labelled` scenes, and the fit from `whole` ones, with every point."""
        from depthmark.tools.training.fit.stages import train_stages  # which needs the extra

        job, heads = self._job, self._heads()
        fit_progress = self._task("Training the shape fit")
        empty = list(self._rendered(EMPTY_SCENES, heads, empty=True))
        with ThreadPoolExecutor(1) as beside:
            progress = self._task("Training cascades")
            cascades = beside.submit(
                train_cascades, labelled, empty, seed=job.seed, effort=job.effort, progress=progress
            )
            stages = train_stages(whole, empty, MeanFace(heads), effort, self._rng, fit_progress)
            model = Model(
                cascades.result(),
                ShapeFit(thresholds=LENIENT, error_terms=SIMULATED_ERROR_TERMS, **stages),
            )
        progress = self._task("Calibrating the verdict")
        faces = whole(_TRIAL_SCENES)
        thresholds = calibrated_thresholds(
            model, faces, self._rendered(_TRIAL_EMPTY_SCENES, heads, empty=True)
        )
        progress(1)
        return replace(model, fit=replace(model.fit, thresholds=thresholds))

    def _from_scans_alone(self) -> Model:
        """A tenth of the subjects is kept back, to calibrate the errors that it will report."""
        scans, kept_back = split_by_subject(self._job.scans, 0.1, self._rng)
        labelled = [scan.scene for scan in scans]
        whole = posed(labelled, MeanFace(self._heads()).points)
        if len(whole) < _FEWEST_SCANS_ALONE:
            raise InputError(
                f"training from scans alone needs {_FEWEST_SCANS_ALONE} with four or more "
                f"landmarks each, and there are {len(whole)}; add --from shipped to adapt instead"
            )
        # Few scans are soon learnt by heart, so they get fewer batches.
        effort = self._job.effort * min(0.02 + len(whole) / 100_000, 1)
        model = self._learn(labelled, lambda *_: whole, effort)
        return calibrated(model, kept_back or scans, self._rng)

    def _with_point_set(
        self, model: Model, name: str, vertices: dict[str, int], cascades: bool = False
    ) -> Model:
        """`model` with the points at `vertices` of the head model, and any `cascades` for them."""
        from depthmark.tools.training.point_sets import train_point_set  # which needs the extra

        job, heads, progress = (
            self._job,
            self._heads(vertices),
            self._task(f"Training the {name} points"),
        )
        scenes = list(self._rendered(_POINT_SET_SCENES, heads))
        points = train_point_set(
            list(vertices), heads, scenes, model.fit, job.effort, self._rng, progress
        )
        model = replace(model, point_sets=model.point_sets | {name: points})
        if not cascades:
            return model
        found = train_extra_landmarks(
            replace(model.cascades, extras={}),
            scenes,
            {point: list(heads.points).index(point) for point in vertices},
            seed=job.seed,
            effort=job.effort,
            progress=self._task(f"Training the {name} points' cascades"),
        )
        return replace(model, cascades=found)

    def _with_what_scans_teach(self, model: Model) -> Model:
        """Add the labelled points that `model` lacks, and adapt each set that has labels."""
        job, labelled = self._job, Counter(name for scan in self._job.scans for name in scan.labels)
        known = {*LANDMARKS, *(name for each in model.point_sets.values() for name in each.names)}
        if rare := [
            name
            for name, scans in labelled.items()
            if scans < FEWEST_SCANS and name not in LANDMARKS
        ]:
            log.warning(
                "Labelled in under %d scans, and so not learnt: %s.", FEWEST_SCANS, ", ".join(rare)
            )
        learnt = [name for name in labelled if name not in rare]
        if new := [name for name in learnt if name not in known]:
            vertices = place_labelled(new, job.scans, model, job.heads or small_heads())
            name = next(
                n
                for i in count(1)
                if (n := f"labelled{i if i > 1 else ''}") not in model.point_sets
            )
            model = _publishing(self._with_point_set(model, name, vertices), name, True)
        if (job.base or job.heads) and any(name in LANDMARKS for name in learnt):
            model = self._adapted(model, None)
        for name, points in model.point_sets.items():
            if any(point in learnt for point in points.names):
                model = self._adapted(model, name)
        if model is job.base:
            raise InputError(
                "these scans make the model no better on people left out, so none is written"
            )
        return model

    def _adapted(self, model: Model, point_set: str | None) -> Model:
        """`model` adapted, unless that makes it worse on subjects that are left out in turn."""
        what = f"the {point_set} points" if point_set else "the default landmarks"
        progress = self._task(f"Adapting {what}")
        scans, rng, sensor = self._job.scans, self._rng, self._sensor
        if sensor and not point_set:
            from depthmark.tools.training.retraining import retrain  # which needs the extra

            adapted, before_mm, after_mm = retrain(model, scans, rng, sensor)
        else:
            adapted, before_mm, after_mm = adapt(model, scans, rng, point_set, sensor)
        progress(1)
        verdict = "" if after_mm < before_mm else " That is no better, so they stay as they were."
        log.info(
            "Mean error of %s: %.2f mm before, %.2f mm after (subjects left out in turn).%s",
            *(what, before_mm, after_mm, verdict),
        )
        return model if verdict else adapted

    def _provenance(self) -> dict[str, Any]:
        job = self._job
        earlier = dict(job.base.provenance) if job.base else {}
        frames = {*earlier.pop("frames_learnt_from", ()), *(scan.fingerprint for scan in job.scans)}
        return {
            "depthmark": version("depthmark"),
            "seed": job.seed,
            "effort": job.effort,
            "head_model": CREDIT,
            "simulated_faces": bool(job.heads and not job.base),
            "labelled_scans": len(job.scans),
            "labelled_subjects": len({scan.subject for scan in job.scans}),
            "discovered_points": len(job.discovered),
            "made_from": earlier or None,
            "frames_learnt_from": sorted(frames),
        }


def _publishing(model: Model, point_set: str, published: bool) -> Model:
    """`model`, which reports `point_set` without being asked only if it is `published`."""
    others = tuple(name for name in model.default_sets if name != point_set)
    return replace(model, default_sets=(*others, point_set) if published else others)


def _one_sensor(scans: Sequence[Scan]) -> str:
    sensors = {scan.sensor for scan in scans}
    if len(sensors) != 1 or not (sensor := sensors.pop()):
        raise InputError("--for-sensor needs scans whose cameras all declare the same `sensor`")
    return sensor
