"""The examples in docs/batch.md, docs/labels.md and docs/recognition.md."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from depthmark.calibration import Camera
from depthmark.stream import Frame
from depthmark.stream.formats.writers import write_frame
from depthmark.tools.cli import app
from depthmark.tools.labels import labelled_frames
from tests.docs.pages import blocks
from tests.scenes import shot, sitter


@pytest.fixture(scope="module")
def frame():
    depth, camera, _ = shot(sitter(), camera=Camera(fx=450, fy=450), shape=(240, 320))
    return Frame(depth, camera, "")


@pytest.fixture
def scans(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.png", "b.abs"):
        write_frame(frame, Path("scans", name))
    return Path("scans")


def test_the_three_label_files_say_the_same(scans):
    for kind in ("jsonl", "csv"):
        for text in blocks("labels.md", kind):
            (file := scans / f"example.{kind}").write_text(text)
            found = [(s, labels["pronasale"].tolist()) for _, s, labels in labelled_frames(file)]
            assert found == [("s1", [160, 120]), ("s2", [0, 0, 600])]


def test_reviewed_labels_leave_out_what_is_hidden_or_rejected(scans):
    (scans / "labels.jsonl").write_text(blocks("labels.md", "json")[0])
    assert [list(labels) for *_, labels in labelled_frames(scans)] == [["pronasale"]]


def test_the_commands_write_what_they_name(scans):
    (scans / "labels.jsonl").write_text(blocks("labels.md", "jsonl")[0])
    pages = "batch.md", "mesh.md", "recognition.md"
    for line in "".join(code for page in pages for code in blocks(page, "sh")).splitlines():
        outcome = CliRunner().invoke(app, shlex.split(line.partition(">")[0])[1:])
        assert outcome.exit_code == 0, line
    for name in ("pictures/a.png", "curves.png", "images/b.png", "faces/camera.json"):
        assert Path(name).stat().st_size


def test_the_python_call_gives_a_crop(frame):
    names = {"depth": frame.depth, "camera": frame.camera}
    exec(blocks("recognition.md", "python")[-1], names)
    (crop,) = names["crops"]
    assert np.abs(crop.depth[55, 55]) < 3
