"""`depthmark train`, from end to end, on tiny amounts of everything."""

import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from depthmark.calibration import Camera, InputError
from depthmark.detectors import LANDMARKS, Detector, Model
from depthmark.detectors.model import shipped_model
from depthmark.stream import Frame, subscribe
from depthmark.stream.demo import SMALL_HEAD
from depthmark.tools.cli import app
from depthmark.tools.labels import LabelledFrame, labelled_frames
from depthmark.tools.simulation.head_model import IBUG68
from depthmark.tools.simulation.sensors import LASER, STEREO
from depthmark.tools.training.scans import scan_of, split_by_subject
from depthmark.tools.training.trainer import Job, train
from depthmark.tools.watched_run import DEPTHMARK
from tests.scenes import shot, sitter

CAMERA = Camera(fx=600, fy=600)
LOWER_MM = np.array([0, 5, 0])


def depthmark(*arguments):
    result = CliRunner().invoke(app, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def photo(person, sensor=LASER, camera=CAMERA):
    angles = np.random.default_rng(person).normal(0, (12, 6, 4))
    head = sitter(person, (0, 0, 700), angles)
    return shot(head, sensor=sensor, camera=camera, shape=(220, 200), seed=person)


def misses_mm(detector, names, **settings):
    """From the truth to the result (faces, names, 3), on heads that no training here has seen."""
    rows = []
    for depth, camera, (truth,) in (photo(person, **settings) for person in range(500, 512)):
        for face in detector.detect(depth, camera)[:1]:
            rows.append([face.landmarks[name].xyz - truth[name] for name in names])
    assert len(rows) >= 10
    return np.array(rows)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """Scans with no pupils, and eyes and chin 5 mm lower, half of them labelled in pixels."""
    folder, lines = tmp_path_factory.mktemp("labelled"), []
    for number in range(60):
        depth, _, (truth,) = photo(number)
        np.save(folder / f"{number}.npy", depth)
        points = {name: truth[name] for name in LANDMARKS if not name.startswith("pupil")}
        points |= {
            n: xyz + LOWER_MM for n, xyz in points.items() if "canthion" in n or n == "pogonion"
        }
        labels = {
            name: {"uv": CAMERA.project(xyz, depth.shape).tolist()}
            if number % 2
            else {"xyz": xyz.tolist()}
            for name, xyz in points.items()
        }
        lines.append(
            json.dumps({"file": f"{number}.npy", "subject": f"s{number // 2}", "landmarks": labels})
        )
    (folder / "labels.jsonl").write_text("\n".join(lines))
    (folder / "camera.json").write_text('{"fx": 600, "fy": 600, "depth_unit_mm": 1}')
    return folder


def test_a_tiny_model_from_heads_fits_heads_that_it_has_not_seen(tmp_path):
    depthmark(
        "train", "--heads", SMALL_HEAD, "--effort", 0.003, "--seed", 4, "--out", tmp_path / "m.npz"
    )
    detector = Detector(tmp_path / "m.npz", points=["ibug68"])
    assert np.linalg.norm(misses_mm(detector, LANDMARKS), axis=2).mean() < 3.5
    assert np.linalg.norm(misses_mm(detector, IBUG68), axis=2).mean() < 5
    assert detector.model.provenance["seed"] == 4


def test_scans_alone_make_a_model_that_is_scored_on_other_subjects(labelled, tmp_path):
    # With less effort the verdict is timid, and how many faces pass it depends on the draw.
    options = "--effort", 0.06, "--hold-out", 0.2, "--out", tmp_path / "m.npz"
    assert "of 12 faces" in depthmark("train", "--data", labelled, *options)
    assert (
        np.linalg.norm(misses_mm(Detector(tmp_path / "m.npz"), LANDMARKS[6:13]), axis=2).mean() < 5
    )


def test_adapting_learns_a_labellers_habit_for_every_camera(labelled, tmp_path):
    depthmark("train", "--from", "shipped", "--data", labelled, "--out", tmp_path / "m.npz")
    adapted, names = Detector(tmp_path / "m.npz"), ("pogonion", "pupil_left", "alare_left")
    other = {"sensor": STEREO, "camera": Camera(290, 290)}  # pixels twice as large
    for settings in ({}, other):
        after, before = (
            misses_mm(d, names, **settings).mean(axis=0) for d in (adapted, Detector())
        )
        np.testing.assert_allclose(after - before, [LOWER_MM, LOWER_MM, (0, 0, 0)], atol=1.5)
    depth = np.load(labelled / "0.npy")
    assert adapted.model.has_learnt_from(depth)
    assert not shipped_model().has_learnt_from(depth)


def scans_with(labels_of, people=8, camera=CAMERA):
    photos = (photo(person, camera=camera) for person in range(people))
    return [
        scan_of(LabelledFrame(Frame(depth, camera, ""), str(n), labels_of(n, truth)))
        for n, (depth, _, (truth,)) in enumerate(photos)
    ]


def test_labels_beyond_the_default_landmarks_are_learnt(caplog):
    def labels(person, truth):
        rare = {"mole": truth["ibug_03"]} if person == 0 else {}
        return {"brow": truth["ibug_19"], "ibug_57": truth["ibug_57"] + LOWER_MM, **rare}

    model = train(Job(scans=scans_with(labels), base=shipped_model(), effort=0.01))
    assert "not learnt: mole" in caplog.text
    depth, camera, (truth,) = photo(500)
    assert list(Detector(model).detect(depth, camera)[0].landmarks) == [*LANDMARKS, "brow"]
    points = Detector(model, points="ibug68").detect(depth, camera)[0].landmarks
    assert np.linalg.norm(points["brow"].xyz - truth["ibug_19"]) < 4
    assert np.linalg.norm(points["ibug_57"].xyz - truth["ibug_57"] - LOWER_MM) < 2


def test_a_correction_of_one_side_moves_that_side_alone():
    names = "exocanthion_left", "exocanthion_right"
    scans = scans_with(lambda _, at: {names[0]: at[names[0]] + LOWER_MM, names[1]: at[names[1]]})
    adapted = Detector(train(Job(scans=scans, base=shipped_model())))
    misses = misses_mm(adapted, names).mean(axis=0)
    np.testing.assert_allclose(misses, [LOWER_MM, (0, 0, 0)], atol=1)


def test_an_adaptation_that_is_worse_on_people_left_out_is_refused():
    scans = scans_with(lambda n, truth: {"pronasale": truth["pronasale"] + (-1) ** n * LOWER_MM})
    with pytest.raises(InputError, match="no better"):
        train(Job(scans=scans, base=shipped_model()))


def test_an_adaptation_for_a_sensor_needs_that_sensor_declared():
    laser = replace(CAMERA, sensor="laser")
    scans = scans_with(lambda _, truth: {"pronasale": truth["pronasale"] + LOWER_MM}, camera=laser)
    adapted = Detector(train(Job(scans=scans, base=shipped_model(), for_sensor=True)))
    for camera, expected_mm in ((laser, LOWER_MM), (CAMERA, (0, 0, 0))):
        miss_mm = misses_mm(adapted, ["pronasale"], camera=camera).mean(axis=(0, 1))
        np.testing.assert_allclose(miss_mm, expected_mm, atol=1)


def test_discovered_points_reach_a_subscriber(labelled, tmp_path):
    small = "--faces", 20, "--vertices", 600, "--landmarks", 2
    depthmark(
        "discover",
        "--heads",
        SMALL_HEAD,
        "--metric",
        "saliency",
        *small,
        "--out",
        tmp_path / "found",
    )
    found, model = tmp_path / "found" / "landmarks.json", tmp_path / "m.npz"
    depthmark("train", "--landmarks", found, "--effort", 0.015, "--out", model)
    names = [entry["name"] for entry in json.loads(found.read_text())["landmarks"]]
    assert list(Model.load(model).cascades.extras) == names

    endpoint = f"ipc://{tmp_path}/faces"
    run = ["run", labelled / "0.npy", "--model", model, "--publish", endpoint, "--wait-for", "1"]
    with subprocess.Popen([*DEPTHMARK, *run]) as publisher:
        try:
            (result,) = subscribe(endpoint, timeout_s=120)
        finally:
            publisher.kill()
    points = result.faces[0].landmarks
    assert list(points) == [*LANDMARKS, *names]
    assert all(points[name].measured for name in names)


def test_nobody_is_on_both_sides_of_a_split(labelled):
    scans = [scan_of(one) for one in labelled_frames(labelled)]
    kept, held = split_by_subject(scans, 0.5, np.random.default_rng(0))
    assert (len(kept), len(held)) == (30, 30)
    assert {scan.subject for scan in kept}.isdisjoint(scan.subject for scan in held)


def test_a_model_is_not_overwritten_and_a_failure_leaves_no_file(tmp_path):
    (tmp_path / "m.npz").write_text("mine")
    with pytest.raises(InputError, match="--force"):
        depthmark("train", "--heads", SMALL_HEAD, "--out", tmp_path / "m.npz")
    with pytest.raises(InputError, match="FaceXModel"):
        depthmark("train", "--heads", tmp_path, "--force", "--out", tmp_path / "m.npz")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("m.npz", "mine")]
