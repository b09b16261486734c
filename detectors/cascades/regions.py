"""The paper's sub-regions: where each landmark is sought, given those that were found before it.

Regions are in millimetres from the nose tip. They are written for the subject's right side, which
lies to the left in the image, and are mirrored for the other.
"""

import numpy as np

from depthmark.detectors.cascades.haar import EVERYWHERE, Region
from depthmark.detectors.compiled import kernel
from depthmark.detectors.face import LANDMARKS, PRONASALE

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
_EDGE = -1


def _rows(names: tuple[str, ...], side: str) -> tuple[int, int]:
    """The two landmarks whose midpoint is a bound, for the search on one `side`."""
    swapped = {"right": "left", "left": "right"} if side == "left" else {}
    words = (name.split("_") for name in names)
    rows = [LANDMARKS.index("_".join(swapped.get(word, word) for word in each)) for each in words]
    return (rows[0], rows[-1]) if rows else (_EDGE, _EDGE)


def _table(name: str) -> list[tuple[int, ...]]:
    """Five alternatives, each with two rows for the image's left and two for its right."""
    pair, side = name.split("_")
    choices = (_ALTERNATIVES[pair] + _WIDE[-1:] * 3)[:5]
    ordered = (choice if side == "right" else choice[::-1] for choice in choices)
    return [(*_rows(left, side), *_rows(right, side)) for left, right in ordered]


_BOUNDS = np.array([_table(name) for name in LANDMARKS[:PRONASALE]])
_BANDS = np.array([STATIC_REGIONS[name.split("_")[0]] for name in LANDMARKS[:PRONASALE]])


@kernel
def sub_region(row: int, found_x: np.ndarray) -> Region:
    """Where to seek LANDMARKS[row], given the x (11,) in mm of those found so far, else NaN.

    Without a pronasale among them, the static regions are the whole frame.
    """
    left, right, top, bottom = EVERYWHERE
    if not np.isnan(found_x[PRONASALE]):
        left, right, top, bottom = _BANDS[row, 0], _BANDS[row, 1], _BANDS[row, 2], _BANDS[row, 3]
    for choice in range(_BOUNDS.shape[1]):
        rows = _BOUNDS[row, choice]
        a, b, c, d = rows[0], rows[1], rows[2], rows[3]
        on_left = -np.inf if a == _EDGE else (found_x[a] + found_x[b]) / 2
        on_right = np.inf if c == _EDGE else (found_x[c] + found_x[d]) / 2
        if not (np.isnan(on_left) or np.isnan(on_right)):
            left, right = max(left, on_left - SLACK_MM), min(right, on_right + SLACK_MM)
            break
    return Region(left, right, top, bottom)
