"""What `detect` writes is read back as labels, and no correction to it is passed over."""

import csv
import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from depthmark.calibration import Camera, InputError
from depthmark.stream import Frame
from depthmark.stream.formats.writers import write_camera, write_frame, write_points
from depthmark.tools.cli import app
from depthmark.tools.labels import labelled_frames
from depthmark.tools.simulation.head_model import small_heads
from tests.scenes import shot, sitter

CAMERA = Camera(fx=450, fy=450)
TO_WORLD = np.eye(4)
TO_WORLD[:3] = np.column_stack([Rotation.random(rng=0).as_matrix(), (900, -2000, 300)])


def depthmark(*arguments):
    outcome = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert outcome.exit_code == 0
    return outcome.stdout


def frames():
    """One face, well off the axis, as each kind of camera would store it."""
    depth = shot(sitter(at=(190, 60, 600)), camera=CAMERA, shape=(240, 480), wall_mm=0).depth
    along_ray = np.nan_to_num(np.linalg.norm(CAMERA.points(depth), axis=2))
    cameras = {
        "plain": (depth, {}),
        "mirrored": (depth[:, ::-1], {"mirrored": True}),
        "rotated": (np.rot90(depth), {"rotate": 90}),
        "radial": (along_ray, {"radial": True}),
        "distorted": (depth, {"distortion": (0.1, 0, 0, 0)}),
        "mounted": (depth, {"to_world": TO_WORLD}),
    }
    return {name: Frame(d, replace(CAMERA, **keys), "") for name, (d, keys) in cameras.items()}


SCANS = [
    f"{name}.png" for name in ("plain", "mirrored", "rotated", "radial", "distorted", "mounted")
]
SCANS += ["grid.abs", "moved.abs", "metres.ply"]


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder, heads = tmp_path_factory.mktemp("scans"), small_heads()
    for name, frame in (made := frames()).items():
        write_frame(frame, folder / f"{name}.png")
    write_frame(made["plain"], folder / "grid.abs")
    write_points(made["plain"].points() - (50, 20, 600), folder / "moved.abs")
    trimesh.Trimesh(heads.mean / 1000, heads.triangles).export(folder / "metres.ply")
    return folder


@pytest.fixture(scope="module")
def rows(scans):
    rows = csv.DictReader(io.StringIO(depthmark("detect", scans, "--format=csv", "--jobs=1")))
    return {row["file"].removeprefix(str(scans))[1:]: row for row in rows}


def saved(path, *rows):
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)
    return path


def shifted(row, column, by):
    return row | {column: float(row[column]) + by}


def test_an_untouched_csv_has_no_error_and_is_said_to_flatter(rows, tmp_path, caplog):
    labels = saved(tmp_path / "labels.csv", *rows.values())
    report = json.loads(depthmark("evaluate", labels, "--format=json", "--jobs=1"))
    assert (report["faces"], report["found_rate"], report["accepted"]) == (9, 1, 9 * 14)
    assert report["mean_mm"] < 0.001
    assert "126 of these 126 labels are a detector's own" in caplog.text


@pytest.mark.parametrize("scan", SCANS)
def test_a_corrected_pixel_beside_its_old_xyz_is_refused_by_line(rows, tmp_path, scan):
    corrected = shifted(rows[scan], "pronasale_v", 1)
    labels = saved(tmp_path / "labels.csv", rows["plain.png"] | {"face": 2}, corrected)
    cause = "A mesh has no pixels" if scan.endswith("ply") else "pronasale has u, v"
    with pytest.raises(InputError, match=f"labels.csv, line 3: .*{cause}"):
        list(labelled_frames(labels))


@pytest.mark.parametrize("scan", SCANS[:-1])
def test_a_corrected_pixel_counts_once_its_xyz_is_emptied(rows, tmp_path, scan):
    row = shifted(rows[scan], "nasion_u", 3) | {f"nasion_{axis}": "" for axis in "xyz"}
    labels = saved(tmp_path / "labels.csv", row)
    (score,) = json.loads(depthmark("evaluate", labels, "--format=json"))["scores"]
    assert score["errors_mm"]["nasion"] == pytest.approx(3 * 600 / 450, rel=0.25)
    assert score["accepted"] == 13


@pytest.mark.parametrize("decimals", [0, 2])
def test_a_spreadsheets_rounding_is_no_correction(rows, tmp_path, decimals):
    def rounded(row):
        xyz_decimals = decimals + 3 * (row["unit"] == "m")
        places = dict.fromkeys(("_x", "_y", "_z"), xyz_decimals) | {"_u": decimals, "_v": decimals}
        return row | {
            k: round(float(v), places[k[-2:]]) for k, v in row.items() if k[-2:] in places
        }

    labels = saved(tmp_path / "labels.csv", *map(rounded, rows.values()))
    assert len(list(labelled_frames(labels))) == len(SCANS)


def test_a_meshs_pixels_may_be_those_of_another_view(rows, tmp_path):
    row, turn = dict(rows["metres.ply"]), Rotation.from_euler("y", 0.1)
    for name in [column[:-2] for column in row if column.endswith("_u")]:
        xyz = turn.apply([float(row[f"{name}_{axis}"]) for axis in "xyz"]) + np.array([0, 0, 0.9])
        row[f"{name}_u"], row[f"{name}_v"] = 800 * xyz[:2] / xyz[2] + 200
    assert len(list(labelled_frames(saved(tmp_path / "labels.csv", row)))) == 1


def test_slicers_lists_are_in_each_scans_own_numbers_and_are_labels(scans, rows, tmp_path):
    folder = shutil.copytree(scans, tmp_path / "scans")
    pair = shot(sitter(1, (-120, 0, 700)), sitter(2, (130, 0, 700)), camera=CAMERA).depth
    np.save(folder / "stack.npy", [pair, pair])
    write_camera(CAMERA, folder / "stack.npy", force=False)
    depthmark("detect", folder, "--slicer", folder, "--jobs=1")
    assert (folder / "stack" / "000001_face2.mrk.json").exists()
    for scan, signs in {"grid.abs": (1, -1, -1), "metres.ply": 1, "mounted.png": 1}.items():
        (markup,) = json.loads((folder / scan).with_suffix(".mrk.json").read_text())["markups"]
        point = markup["controlPoints"][0]
        xyz = [float(rows[scan][f"{point['label']}_{axis}"]) for axis in "xyz"]
        assert point["position"] == pytest.approx(np.multiply(xyz, signs))
    report = json.loads(depthmark("evaluate", folder, "--format=json", "--jobs=1"))
    assert (report["faces"], report["accepted"]) == (13, 13 * 14)
    assert report["mean_mm"] < 0.001
    with pytest.raises(InputError, match="--force"):
        depthmark("detect", folder / "plain.png", "--slicer", folder)


def test_sides_are_the_subjects_in_a_mirrored_picture_too(rows, tmp_path):
    row = {
        column.replace("left", "_").replace("right", "left").replace("__", "_right"): cell
        for column, cell in rows["mirrored.png"].items()
    }
    with pytest.raises(InputError, match=r"swapped.* mirrored picture the _right .* on the right"):
        list(labelled_frames(saved(tmp_path / "labels.csv", row)))
