"""Calibrating a model's thresholds, by its own search on scenes that it has not learnt from."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from depthmark.detectors import LANDMARKS
from depthmark.detectors.budget import Budget
from depthmark.detectors.cascades import support_for
from depthmark.detectors.face import PRONASALE
from depthmark.detectors.fit.model import NEW_FACE, Thresholds
from depthmark.detectors.fit.stage import Fit
from depthmark.detectors.model import Model
from depthmark.detectors.on_surface import usual_error_mm
from depthmark.detectors.search import Search
from depthmark.tools.simulation.scenes import Scene

LENIENT = Thresholds(
    on_the_way=(-4,) * (len(NEW_FACE) - 1),
    face=-3,
    keep=-3,
    support_weight=0,
    usual_support=0,
    precise_mm=0,
    close_mm=5,
)
_FALSE_SHARE = 1 / 30_000  # of the empty scenes, which may show a face
_LEAST_FLOOR = 1.0
_MOST_REFUSED = 0.25  # of the faces: a weak model must still be of some use
_LOST_ON_THE_WAY = 0.002  # of the faces, at each stage
_KEEPING = 3.0  # in log odds: how much less a tracked face needs
_ON_FACE_MM = 10.0
_TAIL = 25
_SUPPORT_WEIGHTS = 0.0, 1.0, 2.0, 3.0, 4.0, 5.0


class _Candidate(NamedTuple):
    log_odds: float
    support: float
    fit: Fit
    scene: Scene | None


def calibrated_thresholds(
    model: Model, scenes: Sequence[Scene], empty_scenes: Iterable[Scene]
) -> Thresholds:
    """The thresholds of `model`, which must not have learnt from the `empty_scenes`."""
    model = replace(model, fit=replace(model.fit, thresholds=LENIENT))
    true = [each for scene in scenes for each in _candidates(model, scene) if _is_right(each)]
    false, count = [], 0
    for scene in empty_scenes:
        false += [each._replace(scene=None) for each in _candidates(model, scene)]
        count += 1
    if not true:
        return LENIENT._replace(face=_LEAST_FLOOR, keep=_LEAST_FLOOR - _KEEPING)

    measured = LENIENT._replace(
        usual_support=float(np.median([each.support for each in true])),
        precise_mm=_precise_mm(true),
    )
    weighings = [_weighed(measured, weight, true, false, count) for weight in _SUPPORT_WEIGHTS]
    result, accepted = max(weighings, key=lambda weighing: len(weighing[1]))
    on_the_way = _floors_on_the_way(model, accepted or true)
    return result._replace(on_the_way=on_the_way)


def _candidates(model: Model, scene: Scene) -> Iterator[_Candidate]:
    search = Search(model, scene.image, in_bands=False)
    for fit in search.resume(scene.image, (), Budget(), fallback=True):
        support = support_for(scene.image, model.cascades, fit.shape.points)
        yield _Candidate(fit.log_odds, support, fit, scene)


def _is_right(candidate: _Candidate) -> bool:
    assert candidate.scene
    misses_mm = candidate.fit.shape.points - candidate.scene.points[: len(LANDMARKS)]
    return bool(np.linalg.norm(misses_mm, axis=1).mean() < _ON_FACE_MM)


def _weighed(
    given: Thresholds, weight: float, true: list[_Candidate], false: list[_Candidate], scenes: int
) -> tuple[Thresholds, list[_Candidate]]:
    """The floors that go with that `weight` for the sub-region search, and the faces that pass."""
    given = given._replace(support_weight=weight)
    true_odds, false_odds = (
        np.array([each.log_odds + given.credit(each.support) for each in some])
        for some in (true, false)
    )
    floor = min(_rarely_passed(false_odds, scenes), np.quantile(true_odds, _MOST_REFUSED))
    floor = max(float(floor), _LEAST_FLOOR)
    return given._replace(face=floor, keep=floor - _KEEPING), list(
        compress(true, true_odds > floor)
    )


def _rarely_passed(false_odds: np.ndarray, scenes: int) -> float:
    """The floor that _FALSE_SHARE of the scenes pass, if the odds have an exponential tail."""
    highest = np.sort(false_odds)[-_TAIL:]
    if len(highest) < 2:
        return _LEAST_FLOOR
    return highest[0] + np.mean(highest - highest[0]) * math.log(
        len(highest) / scenes / _FALSE_SHARE
    )


def _precise_mm(true: list[_Candidate]) -> float:
    """The usual error that parts laser scans from stereo frames. Real scans get larger ones."""
    stereo = [each.fit for each in true if each.scene and each.scene.sensor == "stereo"]
    return (
        float(np.quantile([usual_error_mm(fit.errors_mm) for fit in stereo], 0.3)) if stereo else 0
    )


def _floors_on_the_way(model: Model, accepted: list[_Candidate]) -> tuple[float, ...]:
    """The highest that lose next to none of the `accepted` faces, from a start a little off."""
    rng, verdicts = np.random.default_rng(0), []
    for _, _, found, scene in accepted:
        assert scene
        fit = model.fit.start_at((found.shape.points[PRONASALE] + rng.normal(0, 4, 3)).tolist())
        verdicts.append(
            [(fit := model.fit.advance(scene.image, fit)).log_odds for _ in NEW_FACE[1:]]
        )
    floors = np.quantile(verdicts, _LOST_ON_THE_WAY, axis=0) - 1
    return tuple(np.clip(floors, LENIENT.on_the_way, 0).tolist())
