import numpy as np
import pytest

from depthmark.calibration import InputError
from depthmark.stream.formats import find_files, stem
from tests.stream.formats import samples
from tests.stream.formats.samples import read_one, save

PHOTO = samples.image(np.zeros((8, 8, 3), np.uint8))


def test_a_folder_gives_its_depth_files_in_natural_order(tmp_path, caplog):
    depth = ["a/1.abs.gz", "a/2.PNG", "a/10.png", "a2/0.png", "A10/0.png", "damaged.png"]
    for name in [*depth, "._10.png", ".cache/1.png"]:
        save(tmp_path / name, b"?" if "damaged" in name else samples.image())
    for name in ("notes.txt", "camera.json", "a/1.ppm", "a/weights.bin", "a/2_rgb.png"):
        save(tmp_path / name, PHOTO)
    save(tmp_path / "landmarks.npy", samples.npy(np.zeros((68, 3))))
    with caplog.at_level("INFO", "depthmark"):
        assert find_files([tmp_path]) == [tmp_path / name for name in depth]
    assert "2_rgb.png" in caplog.text


def test_one_line_counts_the_3d_files_that_cannot_be_read_and_says_what_to_do(tmp_path, caplog):
    for name in ("a.wrl", "b.WRL", "in/c.exr", "d.mkv", "e.vtk", "f.png", "notes.txt"):
        save(tmp_path / name, samples.image())
    assert find_files([tmp_path]) == [tmp_path / "f.png"]
    (line,) = caplog.messages
    assert "cannot be read: 5" in line and "For .wrl, save it as .ply" in line
    assert all(f"For {ending}, " in line for ending in (".exr", ".mkv", ".vtk"))


def test_a_link_is_followed_but_not_round_in_circles(tmp_path):
    save(tmp_path / "elsewhere/1.png", samples.image())
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "scans")
    assert find_files([tmp_path / "scans"]) == [tmp_path / "scans/link/1.png"]


def test_a_path_with_nothing_to_read_fails_in_its_turn(tmp_path):
    save(tmp_path / "notes/a.txt", "hello")
    save(tmp_path / "photos/a.png", PHOTO)
    paths = find_files(tmp_path / name for name in ("missing", "notes", "photos"))
    for path, cause in zip(paths, ("No such file", "no depth files", "colourised"), strict=True):
        with pytest.raises(InputError, match=cause):
            read_one(path)


def test_a_stem_drops_both_parts_of_abs_gz():
    assert [stem(name) for name in ("d/a.b.ABS.GZ", "a.b.png")] == ["a.b", "a.b"]
