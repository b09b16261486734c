"""`depthmark evaluate`, from its arguments to what it prints and writes."""

import json
from dataclasses import replace

import pytest
from PIL import Image

from depthmark.detectors.model import fingerprint, shipped_model
from depthmark.stream.formats import read_frames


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
