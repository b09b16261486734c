import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from depthmark.calibration import Camera, InputError
from depthmark.stream.wire.cameras import camera_map, lens_map
from tests.streams import result

TURN = Rotation.from_euler("xyz", (1, -2, 0.5), degrees=True)
SHIFT_MM = np.array([15.0, 0.3, -1])
COLOUR = {
    (1280, 720): Camera(920, 921, 644, 355, distortion=(0.1, -0.2, 0.001, 0.002, 0.05)),
    (640, 480): Camera(613, 614, 322, 237),
}
ON_THE_CEILING = [[0, -1, 0, 500], [0, 0, -1, 2400], [1, 0, 0, -30], [0, 0, 0, 1]]


def described(camera):
    device = {
        "colour": [lens_map(lens, size[::-1]) for size, lens in COLOUR.items()],
        "depth_to_colour": {
            "rotation": TURN.as_matrix().tolist(),
            "translation": SHIFT_MM.tolist(),
        },
    }
    return result(camera=camera_map(camera, (480, 848)) | device)


@pytest.mark.parametrize("size", [None, (640, 480)])
@pytest.mark.parametrize("to_world", [None, ON_THE_CEILING])
def test_a_points_colour_pixel_is_where_opencv_projects_it(to_world, size):
    camera, points = (
        Camera(420, 420, rotate=90, to_world=to_world),
        np.array([[0.0, 0, 600], [-140, 90, 450]]),
    )
    lens = COLOUR[size or (1280, 720)]
    intrinsics = lens.matrix((0, 0)), np.array(lens.distortion)
    expected = cv2.projectPoints(points, TURN.as_rotvec(), SHIFT_MM, *intrinsics)[0][:, 0]
    one, xyz = described(camera), camera.in_world(points)
    np.testing.assert_allclose(one.colour_pixel(xyz, size), expected, atol=1e-6)
    np.testing.assert_allclose(one.colour_pixel(xyz[1].tolist(), size), expected[1], atol=1e-6)


def test_what_is_not_known_is_not_guessed():
    with pytest.raises(InputError, match="describes no colour camera"):
        result().colour_pixel([0, 0, 600])
    with pytest.raises(InputError, match="it has 1280x720, 640x480"):
        described(Camera(420, 420)).colour_pixel([0, 0, 600], (1920, 1080))
