"""`depthmark export`, from its arguments to what it prints and writes."""

import numpy as np
import pytest
import trimesh
from PIL import Image

from depthmark.calibration import Camera
from depthmark.stream import Frame
from depthmark.stream.formats import read_frames
from depthmark.stream.formats.writers import write_frame
from depthmark.tools.discovery.meshes import load_meshes
from tests.scenes import sitter
from tests.tools.commands.batches import CAMERA, SITTERS, noses, written


@pytest.mark.parametrize("kind", ["abs", "png"])
def test_an_exported_frame_holds_the_same_points(depthmark, scans, tmp_path, kind):
    depthmark("export", "scans/10.png", "scans/scan.abs.gz", "--format", kind, "--out", tmp_path)
    for name, stem in (("10.png", "10"), ("scan.abs.gz", "scan")):
        (before,), (after,) = read_frames(scans / name), read_frames(tmp_path / f"{stem}.{kind}")
        np.testing.assert_allclose(after.points(), before.points(), atol=0.06)


@pytest.mark.parametrize("kind", ["abs", "png"])
def test_an_exported_frame_gives_the_same_nose_tip(depthmark, tmp_path, kind):
    assert depthmark("export", "scans", "--format", kind, "--out", tmp_path).status == 0
    before, after = depthmark("detect", "scans").records, depthmark("detect", tmp_path).records
    for original, exported in zip(before, after, strict=True):
        assert np.linalg.norm(noses(original) - noses(exported), axis=-1).max(initial=0) < 0.5


def test_whole_millimetres_come_back_from_abs_with_the_very_same_faces(depthmark, scans, tmp_path):
    (frame,) = read_frames(scans / "10.png")
    write_frame(Frame((frame.depth // 10).astype(np.uint16), CAMERA, ""), tmp_path / "a.png")
    depthmark("export", tmp_path / "a.png", "--format=abs", "--out", tmp_path)
    exported, original = depthmark("detect", tmp_path).records
    assert exported["faces"] == original["faces"] != []


def test_exported_images_keep_their_own_cameras(depthmark, scans, tmp_path):
    other = Camera(fx=300, fy=300)
    write_frame(Frame(np.full((9, 9), 500, np.uint16), other, ""), tmp_path / "in" / "other.png")
    for source in ("scans/2.png", tmp_path / "in"):
        depthmark("export", source, "--format=png", "--out", tmp_path / "out")
    focals = [
        next(read_frames(tmp_path / "out" / name)).camera.fx for name in ("2.png", "other.png")
    ]
    assert focals == [450, 300]


def test_export_writes_a_cloud_in_the_cameras_frame_and_never_overwrites(depthmark, tmp_path):
    command = ("export", "scans/2.png", "--format=ply", "--out", tmp_path)
    assert depthmark(*command).status == 0
    points = trimesh.load(tmp_path / "2.ply").vertices
    assert np.linalg.norm(points - (0, 0, 600), axis=1).min() < 1.5
    (tmp_path / "2.ply").write_text("mine")
    assert (depthmark(*command).status, (tmp_path / "2.ply").read_text()) == (1, "mine")
    assert [path.name for path in tmp_path.iterdir()] == ["2.ply"]


def test_aligned_exports_hold_each_face_alone_and_frontal(depthmark, recording, tmp_path):
    depthmark("export", "scans", "--aligned", "--format=ply", "--out", tmp_path / "ply")
    names = ["10.ply", "2.ply", "pair/two_face1.ply", "pair/two_face2.ply", "scan.ply"]
    assert written(tmp_path / "ply") == names
    points = trimesh.load(tmp_path / "ply" / "10.ply").vertices
    assert np.linalg.norm(points, axis=1).max() <= 100.1
    for truth in (sitter(1, at=(0, 0, 0)).points[name] for name in ("nasion", "pogonion")):
        assert np.linalg.norm(points - truth, axis=1).min() < 6

    depthmark("export", "scans/10.png", recording, "--aligned", "--format=png", "--out", tmp_path)
    assert (tmp_path / "take" / "000009_face1.png").exists()
    pixels = np.array(Image.open(tmp_path / "scans" / "10.png"))
    assert (pixels.shape, pixels.dtype) == ((112, 112), np.uint16)
    np.testing.assert_allclose(pixels[pixels > 0] / 10 - 2000, points[:, 2], atol=0.06)
    (record,) = depthmark("detect", tmp_path / "scans" / "10.png").records
    assert max(abs(record["faces"][0]["pose"][angle]) for angle in ("yaw", "pitch", "roll")) < 6


def test_exported_meshes_lie_on_their_scans_and_discovery_takes_them(depthmark, tmp_path):
    assert depthmark("export", "scans", "--mesh", "--out", tmp_path / "seen").status == 0
    options = "--mesh", "--neutral", "--aligned", "--out", tmp_path / "neutral"
    assert depthmark("export", "scans", *options).status == 0
    seen, neutral = (
        trimesh.load(tmp_path / name / "10.ply", process=False) for name in ("seen", "neutral")
    )
    true = sitter(*SITTERS["10.png"][0]).points
    assert np.linalg.norm(seen.vertices[10] - true["pronasale"]) < 3
    assert np.linalg.norm(neutral.vertices[10]) < 3
    assert np.abs(neutral.vertices[:2, 0].sum()) < 6  # the outer eye corners, either side
    assert (tmp_path / "seen" / "10.ply").stat().st_mode & 0o077 == 0
    training = load_meshes(tmp_path / "neutral")
    assert training.shapes.shape[:2] == (5, len(seen.vertices))
    assert training.anatomical


@pytest.mark.parametrize("options", [[], ["--neutral", "--format=ply"], ["--mesh", "--format=png"]])
def test_an_export_that_makes_no_sense_is_wrong_usage(depthmark, tmp_path, options):
    assert depthmark("export", "scans", "--out", tmp_path, *options).status == 2
