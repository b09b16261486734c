"""How good a view is for recognition, from its landmarks alone, so that every face has it."""

import numpy as np

from depthmark.detectors.compiled import helper, three
from depthmark.detectors.face import LANDMARKS

_COUNT = len(LANDMARKS)
_PUPILS = LANDMARKS.index("pupil_right"), LANDMARKS.index("pupil_left")
_MOUTH = LANDMARKS.index("cheilion_right"), LANDMARKS.index("cheilion_left")
_JAW = LANDMARKS.index("subnasale"), LANDMARKS.index("pogonion")
_CLOSED_JAW, _RESTING_MOUTH = 0.95, 0.85  # against the distance between the pupils

# What each fault costs, in log odds. They follow how far a view's signature strays: on simulated
# sensors for the error, and on a Kinect for turn and expression.
_FLAWLESS, _ERROR, _TURN, _GAPE, _STRETCH, _UNMEASURED = 2.2, 1.0, 7.0, 0.7, 3.0, 2.0


@helper
def quality_of(
    points_mm: np.ndarray, errors_mm: np.ndarray, measured: np.ndarray, facing: float
) -> float:
    """From 0 to 1, for a fit's points (n, 3). `facing` is the cosine of its turn."""
    error_mm = unmeasured = 0.0
    for n in range(_COUNT):
        error_mm += errors_mm[n] / _COUNT
        unmeasured += (not measured[n] and n not in _PUPILS) / _COUNT  # lasers lose pupils
    pupils_mm = _apart_mm(points_mm, _PUPILS) + 1e-6
    gape = max(_apart_mm(points_mm, _JAW) / pupils_mm - _CLOSED_JAW, 0.0)
    stretch = max(_apart_mm(points_mm, _MOUTH) / pupils_mm - _RESTING_MOUTH, 0.0)
    faults = _ERROR * np.log(error_mm) + _TURN * (1 - facing) + _UNMEASURED * unmeasured
    return 1 / (1 + np.exp(faults + _GAPE * gape + _STRETCH * stretch - _FLAWLESS))


@helper
def _apart_mm(points_mm: np.ndarray, ends: tuple[int, int]) -> float:
    (x, y, z), (a, b, c) = three(points_mm, ends[0]), three(points_mm, ends[1])
    return np.sqrt((x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2)
