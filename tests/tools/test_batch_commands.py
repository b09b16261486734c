"""`detect`, `evaluate` and `export`, from their arguments to what they print and write."""

import csv
import io
import json
import shutil
import sys
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
import trimesh
from PIL import Image

from depthmark.calibration import Camera
from depthmark.detectors.model import fingerprint, shipped_model
from depthmark.stream import Frame
from depthmark.stream.formats import read_frames
from depthmark.stream.formats.recorder import Recorder
from depthmark.stream.formats.writers import write_frame
from depthmark.tools import cli
from depthmark.tools.batch import workers
from depthmark.tools.discovery.meshes import load_meshes
from tests.scenes import shot, sitter

CAMERA, SHAPE = Camera(fx=450, fy=450), (240, 320)
SITTERS = {
    "2.png": [(0, (0, 0, 600), (0, 0, 0))],
    "10.png": [(1, (10, 0, 620), (20, -8, 10))],
    "empty.png": [],
    "pair/two.png": [(2, (-120, 0, 700), (0, 0, 0)), (3, (130, 0, 800), (0, 0, 0))],
    "scan.abs.gz": [(4, (0, 10, 650), (-15, 0, 0))],
}


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def depthmark(monkeypatch, capsys, scans):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["depthmark", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        out, err = capsys.readouterr()
        code = ending.value.code
        return Outcome(1, out, err + code) if isinstance(code, str) else Outcome(code, out, err)

    monkeypatch.chdir(scans.parent)
    return run


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """A labelled folder called scans, where the commands run."""
    folder, lines = tmp_path_factory.mktemp("batch") / "scans", []
    for name, people in SITTERS.items():
        depth, _, truths = shot(*(sitter(*each) for each in people), camera=CAMERA, shape=SHAPE)
        write_frame(Frame(depth, CAMERA, ""), folder / name)
        for (person, *_), truth in zip(people, truths, strict=True):
            names = ("pronasale", "endocanthion_left", "cheilion_right", "nasion")
            landmarks = {name: {"xyz": truth[name].tolist()} for name in names}
            lines.append(json.dumps({"file": name, "subject": person, "landmarks": landmarks}))
    (folder / "labels.jsonl").write_text("\n".join(lines))
    return folder


@pytest.fixture(scope="module")
def recording(scans):
    (frame,) = read_frames(scans / "2.png")
    with closing(Recorder((scans.parent / "take.mcap").open("wb"), live=False)) as recorder:
        for index in range(10):
            recorder.add(Frame(np.roll(frame.depth, index, 1), frame.camera, "", index), index / 30)
    return "take.mcap"


def noses(record):
    return np.array([face["landmarks"]["pronasale"]["xyz"] for face in record["faces"]])


def written(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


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


@pytest.mark.parametrize("axes", ["camera", "file"])
def test_detects_csv_is_a_label_file(depthmark, scans, axes):
    labels = scans.parent / f"{axes}.csv"
    labels.write_text(depthmark("detect", "scans", "--format=csv", "--axes", axes).out)
    report = json.loads(depthmark("evaluate", labels, "--format=json", "--axes", axes).out)
    assert (report["faces"], report["all"]["labelled"]) == (5, 5 * 14)
    assert report["mean_mm"] < 0.001


def test_evaluate_prints_a_table_and_draws_the_curves(depthmark, tmp_path):
    outcome = depthmark("evaluate", "scans", "--plot", tmp_path / "curves.png")
    rows = {line.split()[0]: line.split()[1:] for line in outcome.out.splitlines() if line}
    assert (outcome.status, rows["all"][:2]) == (0, ["20", "100.0%"])
    assert float(rows["pronasale"][2]) < 4
    assert "Found 5 of 5 faces" in outcome.out
    assert Image.open(tmp_path / "curves.png").format == "PNG"
    assert "--force" in depthmark("evaluate", "scans", "--plot", tmp_path / "curves.png").err


def test_evaluate_says_when_the_model_has_learnt_from_the_frames(
    depthmark, scans, tmp_path, caplog
):
    assert "learnt" not in depthmark("evaluate", "scans").out + caplog.text
    (frame,) = read_frames(scans / "2.png")
    provenance = {"frames_learnt_from": [fingerprint(frame.depth)]}
    replace(shipped_model(), provenance=provenance).save(model := tmp_path / "model.npz")
    assert "learnt from 1 of these 5" in depthmark("evaluate", "scans", "--model", model).out
    report = json.loads(depthmark("evaluate", "scans", "--model", model, "--format=json").out)
    assert (report["learnt_from"], report["scores"][0]["learnt_from"]) == (1, True)
    assert "learnt from 1 of these 5" in caplog.text


def test_the_cascades_are_scored_only_on_the_points_that_they_look_for(depthmark, caplog):
    report = json.loads(depthmark("evaluate", "scans", "--method=cascade", "--format=json").out)
    assert set(report["landmarks"]) == {"pronasale", "endocanthion_left", "cheilion_right"}
    assert report["landmarks"]["pronasale"]["within_10_mm"] >= 0.6
    assert "does not give them: nasion" in caplog.text


def test_evaluate_refuses_labels_in_the_wrong_axes_and_scores_the_rest(depthmark, scans):
    labels = scans.parent / "mixed.csv"
    rows = ["file,point,x,y,z", "scan,nose tip,0,-10,-650", "2,nose tip,0,0,600"]
    labels.write_text("\n".join(rows))
    outcome = depthmark("evaluate", labels)
    assert outcome.status == 1
    assert "line 2" in outcome.err and "pass --axes file" in outcome.err
    assert "Found 1 of 1 faces" in outcome.out and "not counted: 1" in outcome.out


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
