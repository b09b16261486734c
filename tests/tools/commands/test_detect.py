"""`depthmark detect`, from its arguments to what it prints and writes."""

import csv
import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from depthmark.stream.formats import read_frames
from depthmark.stream.formats.writers import write_frame
from depthmark.tools.batch import workers
from tests.tools.commands.batches import SITTERS, noses, written


def test_detect_gives_a_record_for_every_frame_in_natural_order(depthmark):
    outcome = depthmark("detect", "scans")
    assert outcome.status == 0
    for seq, (record, name) in enumerate(zip(outcome.records, SITTERS, strict=True)):
        assert (record["seq"], record["stream"], record["published_ns"]) == (seq, None, None)
        assert record["source"].replace("\\", "/") == f"scans/{name}"
        np.testing.assert_allclose(noses(record), [at for _, at, _ in SITTERS[name]], atol=5)


def test_a_bad_file_gets_one_line_and_the_others_are_still_done(depthmark, scans, tmp_path):
    (cut := tmp_path / "cut.abs.gz").write_bytes((scans / "scan.abs.gz").read_bytes()[:999])
    outcome = depthmark("detect", cut, "scans/2.png", "absent.png", "scans/10.png")
    assert (outcome.status, [record["seq"] for record in outcome.records]) == (1, [0, 1])
    first, second = outcome.err.splitlines()
    assert "cut.abs.gz" in first and "absent.png" in second


@pytest.mark.parametrize("option", [("--model", "absent.npz"), ("--points", "absent")])
def test_a_bad_model_is_reported_once(depthmark, option):
    outcome = depthmark("detect", "scans", *option)
    assert (outcome.status, outcome.out, outcome.err.count("absent")) == (1, "", 1)


@pytest.mark.parametrize(
    "options",
    [
        ("--axes", "file"),
        ("--track", "--scheduler", "x"),
        ("--jobs", 0),
        ("--fps", "nan"),
        ("--resume",),
    ],
)
def test_wrong_usage_is_status_2(depthmark, options):
    assert depthmark("detect", "scans", *options).status == 2


def test_only_track_keeps_ids_from_file_to_file(depthmark, scans, tmp_path):
    (both,) = read_frames(scans / "pair" / "two.png")
    (record,) = depthmark("detect", "scans/pair", "--track").records
    (first,) = (face for face in record["faces"] if face["id"] == 1)
    column = round(first["landmarks"]["pronasale"]["uv"][0])
    both.depth[:, max(0, column - 80) : column + 80] = both.depth.max()  # the first person leaves
    write_frame(both, tmp_path / "second.png")

    def last_id(*options):
        records = depthmark("detect", "scans/pair", tmp_path, *options).records
        return records[-1]["faces"][0]["id"]

    assert (last_id(), last_id("--track")) == (1, 2)
    assert last_id("--track", "--fps", 0.01) == 3  # after so long it may be anyone


def test_rotate_says_how_the_camera_was_mounted(depthmark, scans, tmp_path):
    (frame,) = read_frames(scans / "2.png")
    write_frame(replace(frame, depth=np.rot90(frame.depth)), lying := tmp_path / "lying.png")
    (record,) = depthmark("detect", lying, "--track", "--rotate", 90).records
    np.testing.assert_allclose(noses(record), [(0, 0, 600)], atol=5)
    depthmark("export", lying, "--rotate", 90, "--format=png", "--out", tmp_path / "out")
    assert next(read_frames(tmp_path / "out" / "lying.png")).camera.rotate == 90


@pytest.mark.parametrize("command", ["run", "detect", "evaluate", "export", "train", "discover"])
def test_every_command_that_reads_files_takes_every_option_for_reading(depthmark, command):
    offered = depthmark(command, "--help").out
    assert all(f"--{name} " in offered for name in ("camera", "rotate", "unit", "topic", "model"))


def test_workers_give_the_same_records_and_pictures(depthmark, recording, monkeypatch, tmp_path):
    alone = depthmark("detect", "scans", recording, "--jobs", 1, "--draw", tmp_path / "alone")
    monkeypatch.setattr(workers, "WORTH_WORKERS_BYTES", -1)
    shared = depthmark("detect", "scans", recording, "--jobs", 2, "--draw", tmp_path / "shared")
    assert (shared.status, shared.out) == (0, alone.out)
    assert [record["frame"] for record in alone.records[5:]] == list(range(10))
    assert written(tmp_path / "alone") == written(tmp_path / "shared")
    assert {"scans/pair/two.png", "scans/scan.png", "take/000009.png"} < {
        *written(tmp_path / "alone")
    }


def test_a_cluster_gives_the_same_records_from_another_folder(depthmark, monkeypatch, scans):
    from distributed import LocalCluster

    alone = depthmark("detect", "scans", "--jobs", 1)
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir(scans)
        local = LocalCluster(
            n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
        )
    with local:
        assert depthmark("detect", "scans", "--scheduler", local.scheduler_address).out == alone.out


def test_draw_marks_the_nose_and_overwrites_only_by_force_and_never_an_input(depthmark, tmp_path):
    (record,) = depthmark("detect", "scans/2.png", "--draw", tmp_path).records
    u, v = record["faces"][0]["landmarks"]["pronasale"]["uv"]
    red, _, blue = Image.open(tmp_path / "2.png").getpixel((round(2 * u + 0.5), round(2 * v + 0.5)))
    assert blue > red + 150
    assert "--force" in depthmark("detect", "scans/2.png", "--draw", tmp_path).err
    assert depthmark("detect", "scans/2.png", "--draw", tmp_path, "--force").status == 0
    assert "one of the inputs" in depthmark("detect", "scans/2.png", "--draw=scans", "--force").err


def test_csv_has_a_row_for_each_face_in_either_axes(depthmark):
    def rows(*options):
        return [
            *csv.DictReader(io.StringIO(depthmark("detect", "scans", "--format=csv", *options).out))
        ]

    def nose(row):
        return np.array([float(row[f"pronasale_{axis}"]) for axis in "xyz"])

    camera, file = rows(), rows("--axes", "file")
    assert [row["face"] for row in camera] == ["1", "1", "", "1", "2", "1"]
    np.testing.assert_allclose(nose(camera[-1]), (0, 10, 650), atol=5)
    assert (nose(file[-1]) == nose(camera[-1]) * (1, -1, -1)).all()
    assert file[:-1] == camera[:-1]


def test_a_bad_file_has_a_row_that_is_no_label(depthmark, scans, tmp_path):
    out = tmp_path / "labels.csv"
    assert depthmark("detect", "absent.png", scans / "2.png", "--out", out)[:2] == (1, "")
    bad, good = csv.DictReader(io.StringIO(out.read_text()))
    assert {name for name, cell in bad.items() if cell} == {"file", "error"}
    assert (bad["file"], good["error"]) == ("absent.png", "") and "No such file" in bad["error"]
    assert "Found 1 of 1 faces" in depthmark("evaluate", out).out


def test_what_is_written_is_for_its_owner_alone(depthmark, recording, tmp_path):
    depthmark("detect", recording, "--out", tmp_path / "a/b.jsonl", "--draw", tmp_path / "c")
    depthmark("export", "scans/pair", "--format=png", "--out", tmp_path / "d")
    modes = [path.stat().st_mode & 0o77 for path in tmp_path.rglob("*")]
    assert len(modes) == 17 and not any(modes)


def test_a_files_name_cannot_be_a_formula(depthmark, scans, tmp_path, monkeypatch):
    shutil.copy(scans / "scan.abs.gz", tmp_path / "=1+1.abs.gz")
    monkeypatch.chdir(tmp_path)
    assert depthmark("detect", ".", "--format=csv").out.splitlines()[1].startswith("./=1+1.abs.gz,")


def test_detect_adds_what_is_asked_for_to_records_and_rows(depthmark):
    (record,) = depthmark("detect", "scans/2.png", "--mesh", "--expression", "--signature").records
    assert {"mesh", "expression", "signature", "signature_model"} < record["faces"][0].keys()
    assert record["triangles"]
    table = depthmark("detect", "scans/2.png", "--expression", "--format=csv").out
    (row,) = csv.DictReader(io.StringIO(table))
    for name, weight in record["faces"][0]["expression"].items():
        assert float(row[name]) == pytest.approx(weight, abs=1e-4)
    for wrong in (["--signature", "--format=csv"], ["--mesh", "--method=cascade"]):
        assert depthmark("detect", "scans/2.png", *wrong).status == 2
