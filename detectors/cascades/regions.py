"""The paper's sub-regions: where each landmark is sought, given those that were found before it.

Regions are in millimetres from the nose tip. They are written for the subject's right side, which
lies to the left in the image, and are mirrored for the other.
"""

from collections.abc import Iterable, Mapping
from functools import cache

from depthmark.detectors.cascades.haar import EVERYWHERE, Region

NOSE_BOX = Region(-35.0, 35.0, -24.0, 24.0)
_NOSE_HEIGHT_MM = NOSE_BOX.bottom - NOSE_BOX.top
_OVERLAP_MM = 14.0  # a nod brings the eyes or the mouth into the nose's box
_EYES_END, _MOUTH_START = NOSE_BOX.top + _OVERLAP_MM, NOSE_BOX.bottom - _OVERLAP_MM
EYE_BAND = Region(-75.0, 75.0, _EYES_END - 1.3 * _NOSE_HEIGHT_MM, _EYES_END)
MOUTH_BAND = Region(-60.0, 60.0, _MOUTH_START, _MOUTH_START + _NOSE_HEIGHT_MM)
STATIC_REGIONS = {
    "alare": NOSE_BOX,
    "pupil": EYE_BAND,
    "endocanthion": EYE_BAND,
    "exocanthion": EYE_BAND,
    "cheilion": MOUTH_BAND,
}
SLACK_MM = 8.0  # a turned or tilted head moves a landmark past the one that bounds it

# For the right side, the landmarks whose midpoints are the (outer, inner) bounds, narrowest first.
# No landmark means the band's edge. The endocanthion's five are those of the paper's figure 3.
_ALARES = ("alare_right", "alare_left")
_WIDE = (((), ("alare_left",)), ((), ("pupil_left",)), ((), ()))
_ALTERNATIVES = {
    "alare": (((), ("pronasale",)), ((), ())),
    "pupil": (((), ("pronasale",)), ((), ())),
    "endocanthion": ((("pupil_right",), _ALARES), (("pupil_right",), ("alare_left",)), *_WIDE),
    "exocanthion": (((), ("pupil_right",)), ((), ("endocanthion_right",)), *_WIDE),
    "cheilion": (((), _ALARES), ((), ("pronasale",)), *_WIDE),
}
_OTHER_SIDE = {
    f"{pair}_{side}": f"{pair}_{other}"
    for pair in STATIC_REGIONS
    for side, other in (("right", "left"), ("left", "right"))
}

Names = tuple[str, ...]


def sub_region(pair: str, side: str, found_x: Mapping[str, float]) -> Region:
    """Where to seek one `side` of `pair`, given the x in mm of the landmarks found so far.

    Without a pronasale among them, the static regions are the whole frame.
    """
    left, right, top, bottom = STATIC_REGIONS[pair] if "pronasale" in found_x else EVERYWHERE
    for needed, on_left, on_right in _bounds(pair, side):
        if found_x.keys() >= needed:
            left = max(left, _midpoint(on_left, found_x) - SLACK_MM) if on_left else left
            right = min(right, _midpoint(on_right, found_x) + SLACK_MM) if on_right else right
            break
    return Region(left, right, top, bottom)


@cache
def _bounds(pair: str, side: str) -> list[tuple[set[str], Names, Names]]:
    """Each alternative's landmarks: all, those on the image's left, and those on its right."""
    choices: Iterable[tuple[Names, Names]] = _ALTERNATIVES[pair]
    if side == "left":
        choices = [(_mirrored(inner), _mirrored(outer)) for outer, inner in choices]
    return [({*left, *right}, left, right) for left, right in choices]


def _mirrored(names: Names) -> Names:
    return tuple(_OTHER_SIDE.get(name, name) for name in names)


def _midpoint(names: Names, found_x: Mapping[str, float]) -> float:
    return (found_x[names[0]] + found_x[names[-1]]) / 2
