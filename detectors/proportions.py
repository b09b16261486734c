"""A face is a ruler: which sizes and proportions people have."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from depthmark.detectors.face import LANDMARKS, PRONASALE

Point = Sequence[float]

# From a newborn to the largest adult, with room for the fit's error.
_NARROWEST_MM, _ADULT_MM, _WIDEST_MM = 56.0, 92.0, 122.0
_DEEPEST_NEWBORN, _DEEPEST_ADULT = 0.53, 0.62
_FLATTEST = 0.1  # far flatter than anybody, since a soft sensor can halve a face's relief

_EYES = LANDMARKS.index("exocanthion_right"), LANDMARKS.index("exocanthion_left")
_MOUTH = LANDMARKS.index("cheilion_right"), LANDMARKS.index("cheilion_left")


class Proportions(NamedTuple):
    """`span_mm` is between the outer eye corners, and grows with a wrong depth unit.

    `relief` is how far the nose tip stands before those and the mouth's corners, over the span. No
    unit changes that, but a wrong focal length does.
    """

    span_mm: float
    relief: float

    @classmethod
    def of(cls, points_mm: Sequence[Point], inward: Point) -> "Proportions":
        """Those of a face's LANDMARKS. `inward` is its z axis, at any length."""
        span_mm = math.dist(points_mm[_EYES[0]], points_mm[_EYES[1]])
        (a, b, c), length = inward, math.hypot(*inward)
        nose, *corners = (
            a * x + b * y + c * z
            for x, y, z in map(points_mm.__getitem__, (PRONASALE, *_EYES, *_MOUTH))
        )
        return cls(span_mm, (sum(corners) / 4 - nose) / (length * span_mm + 1e-9))

    @property
    def human(self) -> bool:
        grown = min((self.span_mm - _NARROWEST_MM) / (_ADULT_MM - _NARROWEST_MM), 1)
        deepest = _DEEPEST_NEWBORN + grown * (_DEEPEST_ADULT - _DEEPEST_NEWBORN)
        return _NARROWEST_MM < self.span_mm < _WIDEST_MM and _FLATTEST < self.relief < deepest


TYPICAL = Proportions(span_mm=97.0, relief=0.39)  # of an adult
