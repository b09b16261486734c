import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from depthmark.calibration import Camera
from depthmark.detectors.fit.probes import PATCH_FEATURES, PROBES, Patches, read_features
from depthmark.detectors.fit.shape import LEVER_MM, facing_camera
from depthmark.detectors.range_image import range_image
from depthmark.tools.training.fit.shapes import Shapes

POINTS = np.zeros((14, 3), np.float32)


def probe_a_wall(wall_mm):
    """The two features of a flat patch 600 mm away, with a softness of 2 mm."""
    probes = np.zeros((1, 6, PROBES), np.float32)
    probes[0, 0], probes[0, 5] = np.linspace(-20, 20, PROBES), -1
    two = np.array([2], np.float32)
    patches = Patches(np.zeros(1, np.int32), probes, two, two, POINTS)
    image = range_image(np.full((100, 100), wall_mm), Camera(600, 600))
    features = np.empty((len(patches.anchors) + 1, PATCH_FEATURES), np.float32)
    read_features(image, patches, facing_camera([0.0, 0.0, 600.0], POINTS), features.ravel())
    return features[0].reshape(2, PROBES).T


@pytest.mark.parametrize(
    ("wall_mm", "expected"),
    [(600, (0, 0)), (597, (1.5, 0)), (603, (-1.5, 0)), (550, (0, 1)), (650, (0, -1)), (0, (0, -1))],
)
def test_probes_measure_near_surfaces_and_flag_the_rest(wall_mm, expected):
    np.testing.assert_allclose(probe_a_wall(wall_mm), [expected] * PROBES, atol=0.03)


def test_a_step_turns_scales_and_shifts_in_the_heads_frame():
    start = Shapes.facing_camera(np.array([[200, -100, 600.0]]), POINTS)
    turn, shift_mm = np.array([0.3, -0.5, 0.2]), np.array([1.0, 2, 3])
    step = np.array([[*turn * LEVER_MM, np.log(1.1) * LEVER_MM, *np.tile(shift_mm, 14)]], "f4")
    moved = start.moved(step)
    expected = 1.1 * start.axes[0] @ Rotation.from_rotvec(turn).as_matrix()
    np.testing.assert_allclose(moved.axes[0], expected, atol=1e-5)
    np.testing.assert_allclose(
        start.in_head_frame(moved.points - start.points)[0, 5], shift_mm, atol=1e-3
    )
    np.testing.assert_allclose(start.axes[0, :, 2], np.array([2, -1, 6]) / 41**0.5, atol=1e-6)
