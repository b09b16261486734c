import numpy as np
import pytest

from depthmark.calibration import InputError
from depthmark.stream.formats import find_files
from tests.stream.formats import samples
from tests.stream.formats.samples import DEPTH, POINTS, SNAPSHOT_METADATA, read_one, save


def snapshot(folder, metadata=SNAPSHOT_METADATA, name="s_Depth"):
    save(folder / f"{name}.png", samples.image(np.zeros((24, 32, 3), np.uint8)))
    save(folder / f"{name}_metadata.csv", metadata)
    return save(folder / f"{name}.raw", DEPTH.tobytes())


@pytest.mark.parametrize(
    "metadata",
    [SNAPSHOT_METADATA, "\ufeff" + SNAPSHOT_METADATA.replace(",", ";").replace(".", ",")],
    ids=["as saved", "from a spreadsheet"],
)
def test_a_folder_gives_its_depth_snapshot_with_no_camera_file(tmp_path, metadata):
    path = snapshot(tmp_path, metadata)
    snapshot(tmp_path, metadata.replace("Z16", "Y16"), "s_Infrared")
    assert find_files([tmp_path]) == [path]
    np.testing.assert_allclose(read_one(path).points(), POINTS)
    with pytest.raises(InputError, match=r"are in s_Depth\.raw"):
        read_one(path.with_suffix(".png"))


@pytest.mark.parametrize(("fx", "unit_mm"), [(500, 0.1), (380, 1)])
def test_a_camera_file_gives_the_unit_unless_it_is_for_another_lens(tmp_path, fx, unit_mm):
    save(tmp_path / "camera.json", f'{{"fx": {fx}, "fy": 510, "depth_unit_mm": 0.1}}')
    assert read_one(snapshot(tmp_path)).camera.depth_unit_mm == unit_mm


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("x,32", "x,64", "cut short"),
        ("x,32", "x,16", "for 16x24 pixels"),
        ("Fx,500.000000", "Fx;1,234", "no plain number for fx"),
        ("Brown Conrady", "Kannala Brandt4", "fisheye"),
    ],
)
def test_metadata_that_does_not_fit_is_named(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read_one(snapshot(tmp_path, SNAPSHOT_METADATA.replace(old, new)))
