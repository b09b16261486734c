import numpy as np
import pytest

from depthmark.calibration import Camera
from depthmark.stream.viewer.shading import shade

CAMERA = Camera(fx=300, fy=300)


def ramp(distance_mm, slope):
    """A plane that recedes downwards by `slope` mm per mm."""
    return distance_mm / (1 - slope * CAMERA.points(np.ones((60, 80)))[..., 1])


def test_brightness_follows_the_slope_and_not_the_distance_or_unit():
    near, far, fine = ramp(400, 1), ramp(2000, 1), (ramp(400, 1) * 100).astype(np.uint16)
    greys = [int(shade(depth, CAMERA)[30, 40]) for depth in (near, far, fine)]
    assert np.ptp(greys) <= 1
    assert greys[0] < shade(ramp(400, 0), CAMERA)[30, 40] - 50


@pytest.mark.parametrize("nothing", [0, np.nan, np.inf, -1])
def test_holes_are_black_and_nothing_else_is(nothing):
    depth = ramp(500, 0.3)
    depth[20:25, 30:35] = nothing
    grey = shade(depth, CAMERA)
    assert grey.dtype == np.uint8
    assert not grey[20:25, 30:35].any()
    assert np.count_nonzero(grey) == depth.size - 25
