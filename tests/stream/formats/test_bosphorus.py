import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from depthmark.calibration import InputError
from depthmark.stream.formats.bosphorus import read_lm3
from tests.stream.formats.samples import lm3, save

# Y is up and Z towards the viewer, so the subject's left is at +X.
ONE_SIDE = {
    "Outer {} eye corner": (45, 35, -40),
    "Inner {} eye corner": (16, 34, -32),
    "{} nose peak": (17, -3, -20),
    "{} mouth corner": (25, -32, -27),
}


@pytest.mark.parametrize("words", [("left", "right"), ("right", "left")])
@pytest.mark.parametrize(("yaw", "sides"), [(0, 2), (45, 2), (-90, 1), (0, 1)])
def test_sides_are_the_subjects_whichever_the_file_means(tmp_path, words, yaw, sides):
    turn = Rotation.from_euler("y", yaw, degrees=True).apply
    points = {"Nose tip": (0, 0, 0), "Upper lip outer middle": turn((0, -25, -12))}
    for word, sign in list(zip(words, (1, -1), strict=True))[:sides]:
        for name, xyz in ONE_SIDE.items():
            points[name.format(word).capitalize()] = turn(np.multiply(xyz, (sign, 1, 1)))
    text = "\ufeff" + lm3(points).replace("\n", " \r\n")
    landmarks = read_lm3(save(tmp_path / "a.lm3", text))
    assert len(landmarks) == 1 + 4 * sides
    assert landmarks["exocanthion_left"] == pytest.approx(turn((45, 35, -40)))
    assert landmarks["cheilion_left"] == pytest.approx(turn((25, -32, -27)))


def test_an_information_block_is_passed_over(tmp_path):
    text = lm3({"Nose tip": (1, 2, 3)}).replace("\n", "\n*\n3 landmarks were hidden\n", 1)
    assert read_lm3(save(tmp_path / "a.lm3", text))["pronasale"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("2 landmarks\nNose tip\n1 2 3", "cut short"), ("1 landmarks\nNose tip\n1 2", "not x y z")],
)
def test_a_bad_file_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"a\.lm3: .*{cause}"):
        read_lm3(save(tmp_path / "a.lm3", text))
