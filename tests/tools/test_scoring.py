import json
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from depthmark.calibration import Camera
from depthmark.detectors import Face, Landmark, Pose
from depthmark.stream import Frame
from depthmark.tools.evaluation.report import as_json, as_table
from depthmark.tools.evaluation.scoring import Score, score_face, summarise, without_offsets
from depthmark.tools.labels import LabelledFrame

FRAME = Frame(np.zeros((1, 1)), Camera(500, 400, 0, 0), "a.png")


def face(**points):
    xyz = {name: np.array(point, float) for name, point in points.items()}
    return Face(1, 1, None, {n: Landmark(p, FRAME.pixels(p), None, True) for n, p in xyz.items()})


def score(labels, *faces):
    labels = {name: np.array(label, float) for name, label in labels.items()}
    return score_face(LabelledFrame(FRAME, "someone", labels), faces)


def test_a_pixel_error_is_scaled_by_the_noses_depth_over_fx():
    found = face(pronasale=(0, 0, 1000), nasion=(0, 0, 1200))
    result = score({"nasion": (3, 4), "pronasale": (2, 3, 1006)}, found)
    assert result.errors_mm == pytest.approx({"nasion": 10, "pronasale": 7})


@pytest.mark.parametrize(("off_mm", "found"), [(39.8, True), (40, False)])
def test_a_face_is_found_when_its_mean_error_is_under_20_mm(off_mm, found):
    labels = {"pronasale": (0, 0, 600), "nasion": (off_mm, 0, 600)}
    assert score(labels, face(pronasale=(0, 0, 600), nasion=(0, 0, 600))).found is found


def test_the_face_that_fits_best_is_scored_and_one_lucky_point_does_not_win():
    labels = {"pronasale": (0, 0, 600), "nasion": (0, -40, 620)}
    other, lucky = face(pronasale=(200, 0, 600)), face(pronasale=(0, 0, 600))
    right = face(pronasale=(3, 0, 600), nasion=(0, -40, 625))
    assert score(labels, other, lucky, right).errors_mm == {"pronasale": 3, "nasion": 5}
    assert not score(labels).found


def test_a_pixel_labellers_habit_is_removed_in_millimetres_and_lost_faces_have_no_say():
    def scored(z_mm, off_mm):
        return score({"pronasale": np.multiply(off_mm, 500 / z_mm)}, face(pronasale=(0, 0, z_mm)))

    scores = [scored(500, (4, 1)), scored(1000, (4, -1)), scored(500, (90, 0))]
    assert [each.mean_mm for each in without_offsets(scores)] == pytest.approx([1, 1, 90])
    assert json.loads(as_json(scores))["offset_removed_mm"] == pytest.approx(1)
    assert "offset removed, it is 1.00 mm" in as_table(scores)
    assert without_offsets(scores[:1])[0].mean_mm == pytest.approx(math.hypot(4, 1))


def test_a_habit_in_3d_turns_with_the_head():
    scores = []
    for turn in Rotation.from_euler("y", [[-50], [0], [40]], degrees=True).as_matrix():
        found = replace(face(pronasale=(0, 0, 600)), pose=Pose(turn, np.zeros(3)))
        scores.append(score({"pronasale": turn @ (3, 0, 4) + (0, 0, 600)}, found))
    assert summarise(scores).mean_mm == pytest.approx(5)
    assert summarise(without_offsets(scores)).mean_mm == pytest.approx(0)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
def test_a_pixel_offset_is_the_same_however_the_camera_is_mounted(rotate, mirrored):
    camera = Camera(500, 500, 0, 0, rotate=rotate, mirrored=mirrored)
    label = camera.project(camera.from_upright @ (3, 4, 500), (1, 1))
    labelled = LabelledFrame(replace(FRAME, camera=camera), "", {"pronasale": label})
    offsets_mm = score_face(labelled, [face(pronasale=(0, 0, 500))]).offsets_mm
    assert offsets_mm["pronasale"] == pytest.approx([-3, -4])


SCORES = [
    Score("a", 0, "s", {"pronasale": 2.0, "pupil_left": 8.0}),
    Score("b", 0, "s", {"pronasale": 5.0, "pupil_left": math.inf}),
    Score("c", 0, "s", {"pronasale": 90.0, "nasion": 90.0}),
    Score("d", 0, "s", {"pronasale": math.inf}),
]


def test_missing_points_and_faces_count_against_the_rates_but_not_the_mean():
    summary = summarise(SCORES)
    assert (summary.faces, summary.found_rate, summary.mean_mm) == (4, 0.5, 5)
    assert summary.landmarks["pronasale"] == (4, 0.5, 3.5, 0.5, 0.5)
    assert summary.landmarks["pupil_left"] == (2, 0.5, 8, 0, 0.5)
    assert summary.overall == (7, 3 / 7, 5, 2 / 7, 3 / 7)


def test_the_table_and_the_json_say_the_same():
    rows = [line.split() for line in as_table(SCORES).splitlines()]
    assert ["pupil_left", "2", "50.0%", "8.00", "0.0%", "50.0%", "8.00"] in rows
    assert ["nasion", "1", "0.0%", "-", "0.0%", "0.0%", "-"] in rows
    report = json.loads(as_json(SCORES))
    assert report["landmarks"]["pupil_left"]["mean_mm"] == 8
    assert report["landmarks"]["nasion"]["mean_mm"] is None
    assert report["scores"][1]["errors_mm"] == {"pronasale": 5, "pupil_left": None}
