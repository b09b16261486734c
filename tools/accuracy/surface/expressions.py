"""How well the expression's weights follow what faces do."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from depthmark.detectors import Detector
from depthmark.detectors.surface import layout as at
from depthmark.tools.accuracy.surface.sightings import Sightings
from depthmark.tools.training.surface.modes import moving_modes
from depthmark.tools.training.surface.readout import ONE_SIDED
from depthmark.tools.training.surface.sittings import Studio

SENSORS = ("laser", "time-of-flight", "stereo", "soft stereo")

# The pairs of `kinect2`'s own labels whose distance an action changes.
_LABELLED = {
    "jawOpen": ("the gap between the lips", [(12, 14)]),
    "mouthSmile": ("the mouth's width", [(11, 13)]),
    "eyeBlink": ("the gap between the eyelids", [(1, 3), (5, 7)]),
}


def against_labels(seen: Sightings, folder: Path) -> Iterator[tuple[str, str, str]]:
    """Each action, what it is compared with in `kinect2`, and their correlation."""
    entries = map(json.loads, (folder / "labels.jsonl").read_text("utf-8").splitlines())
    labels = {entry["file"]: np.array(entry["original_points"]) for entry in entries}
    detector, points_mm, expressions = Detector(seen.detector.model, expression=True), [], []
    for frame in seen.frames:
        face = detector.detect(frame.depth, frame.camera)[0]
        pixel_mm = face.landmarks["pronasale"].xyz[2] / frame.camera.fx
        points_mm.append(pixel_mm * labels[Path(frame.source).name])
        expressions.append(face.expression or {})
    for action, (meaning, pairs) in _LABELLED.items():
        ends_mm = np.array(points_mm)[:, pairs]
        gaps_mm = np.linalg.norm(ends_mm[:, :, 0] - ends_mm[:, :, 1], axis=2).mean(axis=1)
        weights = [
            sum(w for name, w in own.items() if _action(name) == action) for own in expressions
        ]
        yield f"`{action}`", meaning, f"{np.corrcoef(weights, gaps_mm)[0, 1]:.2f}"


def by_sensor(detector: Detector, studio: Studio, frames: int, seed: int) -> Iterator[list[str]]:
    """Each action's correlation with the truth, on single simulated frames of each of SENSORS."""
    rng, moving = np.random.default_rng(seed), moving_modes(studio.heads)
    mixing = detector.surface.actions.mixing / at.EXPRESSION_SPREAD
    pairs: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for _ in range(frames):
        person = studio.population.person(rng, variety=0)
        for kind in SENSORS:
            sitting = studio.sitting(person, rng, kind)
            for face in detector.detect(sitting.depth, sitting.camera)[:1]:
                truths = sitting.weights[moving] @ mixing
                for (name, weight), truth in zip(
                    (face.expression or {}).items(), truths, strict=True
                ):
                    pairs[_action(name)][kind].append((weight, truth))
    for action, own in pairs.items():
        yield [f"`{action}`", *(f"{np.corrcoef(np.transpose(own[k]))[0, 1]:.2f}" for k in SENSORS)]


def _action(name: str) -> str:
    """`name` without its side, unless that is the way in which it moves."""
    if name in ONE_SIDED:
        return name.replace("Right", "Left")
    return name.removesuffix("Left").removesuffix("Right")
