import re

import numpy as np
import pytest

from depthmark.calibration import InputError
from depthmark.stream.formats.xyz import read_points
from tests.stream.formats.samples import DEPTH, POINTS, save, xyz

CLOUD = POINTS[DEPTH > 0]
AS_SAVED = {
    "plain": xyz(),
    "windows": "\ufeff" + xyz(separator="\t").replace("\n", " \r\n\r\n"),
    "commas": "x,y,z\n" + xyz(separator=","),
    "trailing": xyz(separator=";").replace("\n", ";\n;;;\n"),
    "quoted": re.sub(r"[-\d.]+", r'"\g<0>"', xyz(separator=",")),
    "spaced commas": xyz(separator=", "),
    "decimal commas": "Scan 1 of 3\n" + xyz(separator=";").replace(".", ","),
    "quoted decimal commas": "".join(
        f'"{line}"\n' for line in xyz(separator='"|"').replace(".", ",").replace("|", ",").split()
    ),
    "CloudCompare": f"//X Y Z R G B\n{len(CLOUD)}\n" + xyz().replace("\n", " 255 128 0\n"),
    "numbered": "id;Z [mm];X [mm];Y [mm]\n" + xyz(np.insert(CLOUD[:, [2, 0, 1]], 0, 7, 1), ";"),
    "exponents": "".join(f"{x:+E} {y:e} {z:e}\n" for x, y, z in CLOUD),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_every_file_gives_the_same_points(tmp_path, name):
    points = read_points(save(tmp_path / "a.xyz", AS_SAVED[name]))
    np.testing.assert_allclose(points, CLOUD, atol=1e-4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (xyz()[:-12], "number of columns changed"),
        (xyz() + "1 2 three\n", "'three'"),
        ("n/a 2 3\n" + xyz(), "first point"),
        ('-5.5,3.25,"1,234.5"\n', "thousands"),
        ("12 -7 1,234\n" * 9, "thousands"),
        ("-5,5;3,25;1 234,5\n", "'1 234.5'"),
    ],
    ids=lambda value: value[-12:],
)
def test_what_is_in_doubt_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_points(save(tmp_path / "a.xyz", text))
