"""A review as its page asks for it, without a browser."""

import json
import shutil
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh

from depthmark.calibration import Camera, InputError, camera_json
from depthmark.stream.formats import ReadOptions
from depthmark.tools.labels import LabelBook, labelled_frames
from depthmark.tools.review import open_scan, survey
from depthmark.tools.review.paths import scans_and_labels
from depthmark.tools.review.session import Session
from depthmark.tools.simulation.sensors import STEREO
from tests.browser import answer, ask
from tests.scenes import shot, sitter
from tests.streams import PATIENCE_S

CAMERA = Camera(400, 400)
STORED = Path(__file__).parents[2] / "stored"


def seen(*sitters, **options):
    return shot(*sitters, camera=CAMERA, shape=(240, 320), **options)


@pytest.fixture(scope="module")
def one():
    return seen(sitter(at=(0, 0, 500)))


@pytest.fixture
def folder(tmp_path, one):
    (tmp_path / "camera.json").write_text(camera_json(CAMERA))
    np.save(tmp_path / "a.npy", one.depth)
    return tmp_path


@contextmanager
def reviewing(path, labels=None):
    """The address, once every scan has been read."""
    scans, labelled = scans_and_labels(path, labels)
    with Session(scans, LabelBook(labelled), ReadOptions()) as session:
        deadline = time.monotonic() + 4 * PATIENCE_S
        while not session.survey.finished:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        yield session.url


def change(url, action, scan=0, face=0, **more):
    return answer(url + "change", {"scan": scan, "face": face, "action": action, **more})


def point(scan, name, face=0):
    return next(each for each in scan["faces"][face] if each["name"] == name)


def nudge(url, name, scan=0, face=0):
    x, y = point(answer(f"{url}scan?scan={scan}"), name, face)["front"]
    return change(url, "move", scan, face, point=name, view="front", x=x, y=y + 3 / 230)


def lines(folder):
    return [json.loads(line) for line in (folder / "labels.jsonl").read_text().splitlines()]


def test_the_least_certain_come_first_and_a_bad_file_is_named(folder):
    rough = seen(sitter(at=(0, 0, 800), angles=(45, 0, 0)), sensor=STEREO)
    np.save(folder / "rough.npy", rough.depth)
    np.save(folder / "wall.npy", seen().depth)
    (folder / "bad.abs").write_text("not a scan")
    with reviewing(folder) as url:
        rows = answer(url + "queue")["rows"]
        assert [row["title"] for row in rows] == ["wall.npy", "rough.npy", "a.npy", "bad.abs"]
        assert "bad.abs" in answer(f"{url}scan?scan={rows[-1]['scan']}")["problem"]
        change(url, "reject", rows[0]["scan"])
        assert answer(url + "queue")["next"] == rows[1]["scan"]
        assert [row["title"] for row in answer(url + "queue?text=ROU")["rows"]] == ["rough.npy"]


def test_a_review_starts_before_every_scan_is_read(folder, monkeypatch):
    shutil.copy(folder / "a.npy", folder / "b.npy")
    read, go_on = survey.read_frames, survey.threading.Event()

    def slowly(path, options):
        assert path.name == "a.npy" or go_on.wait(PATIENCE_S)
        return read(path, options)

    monkeypatch.setattr(survey, "read_frames", slowly)
    with Session(folder, LabelBook(folder), ReadOptions()) as session:
        while (queue := answer(session.url + "queue"))["reading"] != [1, 2]:
            assert queue["reading"]
        assert change(session.url, "accept", queue["next"])["status"] == "accepted"
        go_on.set()


def test_existing_labels_are_shown_and_kept_as_they_were_written(folder, one):
    u, v = CAMERA.project(one.truths[0]["pronasale"], one.depth.shape).round().tolist()
    points = {"Nose tip": {"uv": [u, v]}, "mole": {"xyz": [20, 10, 520], "by": "caliper"}}
    given = {"file": "a.npy", "subject": "s1", "site": 4, "landmarks": points}
    (folder / "labels.jsonl").write_text(json.dumps(given))
    with reviewing(folder) as url:
        scan = answer(url + "scan?scan=0")
        assert [point(scan, name)["kind"] for name in ("pronasale", "mole")] == ["labelled"] * 2
        np.testing.assert_allclose(point(scan, "pronasale")["front"], 0.5, atol=0.015)
        nudge(url, "pogonion")
        change(url, "hide", point="pronasale")
        answer(url + "undo", {})
        change(url, "accept")
        (line,) = lines(folder)
        assert line["landmarks"].items() >= points.items()
        assert (line["subject"], line["site"], len(line["landmarks"])) == ("s1", 4, 15)
        answer(url + "undo", {})
        answer(url + "undo", {})
    assert lines(folder) == [given]


def test_labels_in_other_axes_are_not_mixed_with_corrections(folder):
    text = "file,landmark,x,y,z\na.npy,pronasale,0,0,0.5\n"
    (folder / "labels.csv").write_text(text)
    with reviewing(folder) as url:
        assert "fit as metres" in answer(url + "scan?scan=0")["problem"]
        assert ask(url + "change", {"scan": 0, "face": 0, "action": "accept"})[0] == 400
    assert not (folder / "labels.jsonl").exists()


@pytest.mark.parametrize("where", [{"x": 0.5, "y": 0.5}, {}])
def test_a_face_that_was_missed_starts_from_its_nose(folder, one, monkeypatch, where):
    monkeypatch.setattr(open_scan, "find_faces", lambda *_: [])
    np.save(
        folder / "a.npy", seen(sitter(at=(0, 0, 500)), sensor=replace(STEREO, noise_mm=0)).depth
    )
    with reviewing(folder) as url:
        assert answer(url + "scan?scan=0")["faces"] == []
        assert point(change(url, "start", **where), "pronasale")["kind"] == "corrected"
        assert len(answer(url + "scan?scan=0")["faces"]) == 1
        change(url, "accept")
    (labelled,) = labelled_frames(folder)
    errors_mm = [np.linalg.norm(xyz - one.truths[0][n]) for n, xyz in labelled.labels.items()]
    assert (len(errors_mm), np.mean(errors_mm) < 4) == (14, True)


def test_each_face_of_a_scan_keeps_its_own_labels(folder):
    np.save(folder / "a.npy", seen(sitter(0, (-110, 0, 550)), sitter(1, (110, 0, 600))).depth)
    with reviewing(folder) as url:
        nudge(url, "pogonion", face=1)
        change(url, "keep", face=0)
        scan = change(url, "accept", face=1)
    assert [point(scan, "pogonion", face)["kind"] for face in (0, 1)] == ["accepted", "corrected"]
    noses_mm = sorted(each.labels["pronasale"][0] for each in labelled_frames(folder))
    np.testing.assert_allclose(noses_mm, [-110, 110], atol=4)


def test_a_point_dropped_beside_the_head_lands_on_it(folder, one):
    with reviewing(folder) as url:
        for view in ("front", "left"):
            change(url, "move", point="alare_left", view=view, x=0.01, y=0.5)
            (labelled,) = labelled_frames(folder)
            gaps_mm = np.linalg.norm(
                CAMERA.points(one.depth) - labelled.labels["alare_left"], axis=2
            )
            assert np.nanmin(gaps_mm) < 4


def test_a_mesh_gets_labels_in_its_own_axes_and_unit(tmp_path):
    head = sitter(at=(0, 0, 0))
    in_file = np.array([1, -1, -1]) / 1000
    trimesh.Trimesh(head.surface.vertices * in_file, head.surface.triangles).export(
        tmp_path / "a.ply"
    )
    with reviewing(tmp_path / "a.ply") as url:
        nudge(url, "pogonion")
        assert change(url, "accept")["warning"] is None
    chin = lines(tmp_path)[0]["landmarks"]["pogonion"]["xyz"]
    np.testing.assert_allclose(chin, (head.points["pogonion"] + (0, 3, 0)) * in_file, atol=0.005)


def test_a_recordings_frames_are_labelled_by_number_in_a_file_elsewhere(tmp_path):
    with reviewing(STORED / "golden.mcap", tmp_path / "labels.jsonl") as url:
        row = answer(url + "queue")["rows"][0]
        change(url, "accept", row["scan"])
    (labelled,) = labelled_frames(tmp_path)
    assert row["title"] == f"golden.mcap · frame {labelled.frame.index}"
    assert [file.name for file in tmp_path.iterdir()] == ["labels.jsonl"]


def test_a_change_that_is_wrong_or_cannot_be_saved_changes_nothing(folder, monkeypatch):
    move = {"scan": 0, "face": 0, "action": "move", "point": "nasion", "view": "front"}
    move |= {"x": 0.5, "y": 0.4}
    with reviewing(folder) as url:
        for key in move:
            for wrong in (None, -1, 1e99, "nan", [0], "²"):
                assert ask(url + "change", move | {key: wrong})[0] == 400
        assert ask(url + "undo", {}) == (400, "there is nothing to undo")

        def full(_):
            raise OSError(28, "No space left on device")

        monkeypatch.setattr("os.fsync", full)
        assert "No space left" in ask(url + "change", move)[1]
        monkeypatch.undo()
        assert not (folder / "labels.jsonl").exists()
        change(url, "hide", point="pogonion")
    assert list(lines(folder)[0]["landmarks"]) == ["pogonion"]


def test_a_path_that_has_no_scans_or_a_label_file_that_cannot_be_made_is_refused(tmp_path, folder):
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="holds no depth files"):
        scans_and_labels(tmp_path / "empty", None)
    with pytest.raises(InputError, match=r"ends in \.jsonl"):
        scans_and_labels(folder, folder / "new.csv")
