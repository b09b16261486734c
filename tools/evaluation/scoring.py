"""The one definition of a landmark's error, and of a face being found."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from depthmark.calibration import Camera
from depthmark.detectors import LANDMARKS, Face
from depthmark.tools.labels import LabelledFrame

FOUND_WITHIN_MM = 20.0


class Score(NamedTuple):
    """One labelled face. `errors_mm` has every label, and is infinite for a point not reported.

    `offsets_mm` leads from each label to its reported point. For a pixel it is (2,), in the upright
    image plane. Otherwise it is (3,), in the head's frame, or the upright camera's if there is no
    pose.
    """

    source: str
    frame: int
    subject: str
    errors_mm: dict[str, float]
    learnt_from: bool = False  # the model was trained on this very frame
    offsets_mm: Mapping[str, np.ndarray] = {}
    accepted: int = 0  # how many labels are a detector's own points, which nobody moved

    @property
    def mean_mm(self) -> float:
        """Over the points that were reported."""
        reported = [error for error in self.errors_mm.values() if math.isfinite(error)]
        return fmean(reported) if reported else math.inf

    @property
    def found(self) -> bool:
        return self.mean_mm < FOUND_WITHIN_MM


class Accuracy(NamedTuple):
    """Some labelled points. The rates are shares of all of them, from 0 to 1.

    A point is found when it was reported on a face that was found, and `mean_mm` is over those (NaN
    if there are none). The `within` rates judge each point alone, as the paper does.
    """

    labelled: int
    found_rate: float
    mean_mm: float
    within_5_mm: float
    within_10_mm: float


class Summary(NamedTuple):
    """`found_rate` is the share of `faces` that were found."""

    faces: int
    found_rate: float
    overall: Accuracy
    landmarks: dict[str, Accuracy]

    @property
    def mean_mm(self) -> float:
        return self.overall.mean_mm


def score_face(labelled: LabelledFrame, faces: Sequence[Face]) -> Score:
    """Score whichever of the frame's `faces` fits the labels best."""
    frame, subject, labels = labelled

    def score(offsets_mm: dict[str, np.ndarray]) -> Score:
        errors_mm = dict.fromkeys(labels, math.inf) | _lengths(offsets_mm)
        return Score(frame.source, frame.index, subject, errors_mm, offsets_mm=offsets_mm)

    return min(
        (score(_offsets_mm(labels, face, frame.camera)) for face in faces),
        key=lambda each: sum(min(error, FOUND_WITHIN_MM) for error in each.errors_mm.values()),
        default=score({}),
    )


def _offsets_mm(labels: dict[str, np.ndarray], face: Face, camera: Camera) -> dict[str, np.ndarray]:
    """The offset from a `uv` label is that in pixels times the nose's depth over `fx`."""
    upright = camera.from_upright
    head = face.pose.rotation if face.pose else upright
    offsets_mm = {}
    for name in labels.keys() & face.landmarks.keys():
        label, point = labels[name], face.landmarks[name]
        if len(label) == 3:
            offsets_mm[name] = (point.xyz - label) @ head
        else:
            nose = face.landmarks.get("pronasale", point)  # the cascades may not have found it
            pixels = (point.uv - label) * (-1 if camera.mirrored else 1, 1)
            offsets_mm[name] = pixels @ upright[:2, :2] * float(nose.xyz[2]) / camera.fx
    return offsets_mm


def _lengths(offsets_mm: Mapping[str, np.ndarray]) -> dict[str, float]:
    return {name: math.hypot(*offset) for name, offset in offsets_mm.items()}


def without_offsets(scores: Sequence[Score]) -> list[Score]:
    """`scores`, had each landmark been moved by its mean offset over the faces that were found.

    That takes out a labeller's habits, and so compares detectors fairly. Faces that were not found
    stay as they are, and so does a landmark with one label, whose offset is all of its error.
    """
    samples = defaultdict(list)
    for score in scores:
        for name, offset in score.offsets_mm.items() if score.found else ():
            samples[name, len(offset)].append(offset)
    means = {kind: np.mean(some, axis=0) if len(some) > 1 else 0 for kind, some in samples.items()}

    def moved(score: Score) -> Score:
        offsets_mm = {name: mm - means[name, len(mm)] for name, mm in score.offsets_mm.items()}
        errors_mm = score.errors_mm | _lengths(offsets_mm)
        return score._replace(errors_mm=errors_mm, offsets_mm=offsets_mm)

    return [moved(score) if score.found else score for score in scores]


def summarise(scores: Iterable[Score]) -> Summary:
    """Accuracy by landmark and overall. There must be at least one score."""
    outcomes: dict[str, list[tuple[float, bool]]] = {name: [] for name in LANDMARKS}
    found = []
    for score in scores:
        found.append(score.found)
        for name, error_mm in score.errors_mm.items():
            outcomes.setdefault(name, []).append((error_mm, found[-1]))
    return Summary(
        faces=len(found),
        found_rate=fmean(found),
        overall=_accuracy([outcome for some in outcomes.values() for outcome in some]),
        landmarks={name: _accuracy(some) for name, some in outcomes.items() if some},
    )


def _accuracy(outcomes: list[tuple[float, bool]]) -> Accuracy:
    found_mm = [error for error, found in outcomes if found and math.isfinite(error)]
    return Accuracy(
        labelled=len(outcomes),
        found_rate=len(found_mm) / len(outcomes),
        mean_mm=fmean(found_mm) if found_mm else math.nan,
        within_5_mm=fmean(error <= 5 for error, _ in outcomes),
        within_10_mm=fmean(error <= 10 for error, _ in outcomes),
    )
