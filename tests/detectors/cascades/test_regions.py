import math

import numpy as np
import pytest

from depthmark.detectors.cascades.model import PAIRS, PAPER_LANDMARKS
from depthmark.detectors.cascades.regions import (
    EYE_BAND,
    MOUTH_BAND,
    NOSE_BOX,
    SLACK_MM,
)
from depthmark.detectors.cascades.regions import sub_region as sub_region_of_row

X_MM = {"pupil_right": -30, "pupil_left": 34, "alare_right": -16, "alare_left": 20}


def sub_region(pair, side, found_x):
    known = np.array([found_x.get(name, np.nan) for name in PAPER_LANDMARKS])
    return sub_region_of_row(PAPER_LANDMARKS.index(f"{pair}_{side}"), known)


def found(*names):
    return {"pronasale": 0} | {name: X_MM[name] for name in names}


@pytest.mark.parametrize(
    ("names", "left", "right"),
    [
        (X_MM, -30 - SLACK_MM, 2 + SLACK_MM),
        (["pupil_right", "alare_left"], -30 - SLACK_MM, 20 + SLACK_MM),
        (["alare_right", "alare_left", "pupil_left"], EYE_BAND.left, 20 + SLACK_MM),
        (["pupil_left"], EYE_BAND.left, 34 + SLACK_MM),
        ([], EYE_BAND.left, EYE_BAND.right),
    ],
)
def test_the_endocanthion_has_the_five_sub_regions_of_figure_3(names, left, right):
    region = sub_region("endocanthion", "right", found(*names))
    assert region == (left, right, EYE_BAND.top, EYE_BAND.bottom)


def test_the_static_regions_are_sized_by_the_nose():
    height = NOSE_BOX.bottom - NOSE_BOX.top
    assert EYE_BAND.bottom - EYE_BAND.top == pytest.approx(1.3 * height)
    assert MOUTH_BAND.bottom - MOUTH_BAND.top == pytest.approx(height)
    assert EYE_BAND.bottom < 0 < MOUTH_BAND.top


@pytest.mark.parametrize("pair", PAIRS)
def test_the_left_side_mirrors_the_right(pair):
    mirror = {"pronasale": 0, "pupil_left": 30, "alare_left": 16, "alare_right": -20}
    right = sub_region(pair, "right", found("pupil_right", "alare_right", "alare_left"))
    assert sub_region(pair, "left", mirror) == (-right.right, -right.left, right.top, right.bottom)


def test_with_no_nose_the_region_is_the_frame_until_a_landmark_narrows_it():
    assert sub_region("pupil", "right", {}) == (-math.inf, math.inf, -math.inf, math.inf)
    assert sub_region("exocanthion", "right", {"pupil_right": 100}).right == 100 + SLACK_MM
