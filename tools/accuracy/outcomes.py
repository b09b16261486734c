"""Running detectors over trials, so that nobody is scored by a model that learnt from them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from depthmark.calibration import Camera
from depthmark.detectors import Detector, Face, Landmark, Model, cascades
from depthmark.detectors.range_image import range_image
from depthmark.detectors.report import cascade_face
from depthmark.tools.accuracy.trials import Trial
from depthmark.tools.benchmarks.peers import peer_process
from depthmark.tools.evaluation.scoring import Score, score_face
from depthmark.tools.training.scans import scan_of
from depthmark.tools.training.trainer import Job, train

Find = Callable[[np.ndarray, Camera], list[Face]]


class Outcome(NamedTuple):
    """A trial's conditions and result, without its pixels. `face` is the one that was scored."""

    score: Score
    face: Face | None
    angles: tuple[float, ...]
    distance_mm: float
    covered: str | None
    expression: str


def outcomes(find: Find, trials: Iterable[Trial]) -> list[Outcome]:
    return [_outcome(t, find(t.labelled.frame.depth, t.labelled.frame.camera)) for t in trials]


def unadapted(model: Model) -> Model:
    """`model` as it was before it saw any real face."""
    return replace(model, fit=replace(model.fit, detail=replace(model.fit.detail, adaptations=())))


def leaving_each_out(model: Model, trials: Sequence[Trial]) -> list[Outcome]:
    """Each subject's outcomes, from `model` with its adaptation made afresh from the others."""
    base, results = unadapted(model), []
    scans = [scan for trial in trials if (scan := scan_of(trial.labelled))]
    for subject in sorted({scan.subject for scan in scans}):
        others = [scan for scan in scans if scan.subject != subject]
        adapted = train(Job(scans=others, base=base, for_sensor=True))
        own = [trial for trial in trials if trial.labelled.subject == subject]
        results += outcomes(Detector(adapted).detect, own)
    return results


def whole_frame_cascades(model: Model) -> Find:
    """The paper's baseline: the same cascades, without sub-regions."""

    def find(depth: np.ndarray, camera: Camera) -> list[Face]:
        image = range_image(depth, camera)
        found = cascades.find_faces(image, model.cascades, sub_regions=False)
        return [
            cascade_face(1, model.cascades.names[: len(f.points)], f, image, camera) for f in found
        ]

    return find


def mediapipe_outcomes(python: Path, infrared: Path, trials: Sequence[Trial]) -> list[Outcome]:
    """MediaPipe on each trial's twin in `infrared`. Its pixels are scaled by the nose's depth."""
    results = []
    with peer_process(python) as ask:
        for trial in trials:
            pixels = ask("landmarks", str(infrared / Path(trial.labelled.frame.source).name))
            nose_mm = np.array([0, 0, trial.distance_mm])
            points = {n: Landmark(nose_mm, np.array(uv), None, True) for n, uv in pixels.items()}
            results.append(_outcome(trial, [Face(1, 1, None, points)] if points else []))
    return results


def _outcome(trial: Trial, faces: list[Face]) -> Outcome:
    best = min(faces, key=lambda face: score_face(trial.labelled, [face]).mean_mm, default=None)
    return Outcome(score_face(trial.labelled, faces), best, *trial[1:])
