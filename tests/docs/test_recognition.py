"""The example recogniser, against a real publisher, and the command that measures it."""

import json
import runpy
import socket
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from typer.testing import CliRunner

from depthmark.calibration import Camera
from depthmark.detectors import Crop
from depthmark.stream import Frame
from depthmark.stream.formats.writers import write_frame
from depthmark.tools.watched_run import DEPTHMARK
from tests.docs.pages import ROOT
from tests.scenes import shot, sitter

EXAMPLE = ROOT / "docs" / "examples" / "recognise.py"
CAMERA = Camera(fx=450, fy=450)
FRONTAL, TURNED = (0, 0, 0), (22, -8, 12)
# The people numbered 0 and 1 enrol, in turn, and come back turned. Number 2 is a stranger.
VISITS = [(0, FRONTAL), (1, FRONTAL), (1, TURNED), (0, TURNED), (2, FRONTAL)]


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(EXAMPLE))


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("visits"), []
    for number, (person, angles) in enumerate(VISITS):
        depth, *_ = shot(sitter(person, angles=angles), camera=CAMERA, shape=(240, 320))
        write_frame(Frame(depth, CAMERA, ""), folder / f"{number}.png")
        nose = {"pronasale": {"xyz": [0, 0, 600]}}
        lines.append(json.dumps({"file": f"{number}.png", "subject": person, "landmarks": nose}))
    (folder / "labels.jsonl").write_text("\n".join(lines))
    return folder


@contextmanager
def published(source):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        endpoint = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    run = [*DEPTHMARK, "run", source, "--crops", "--wait-for=1", "--fps=0", "--publish", endpoint]
    with subprocess.Popen(run) as publisher:
        try:
            yield endpoint
        finally:
            publisher.terminate()


def test_people_are_enrolled_and_then_named_from_the_stream(example, visits, tmp_path, monkeypatch):
    def recognise(*arguments):
        return CliRunner().invoke(example["app"], arguments, catch_exceptions=False)

    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(("first", "second")):
        with published(visits / f"{number}.png") as endpoint:
            assert recognise("enrol", name, "--endpoint", endpoint).exit_code == 0
    with published(visits) as endpoint:
        lines = recognise("identify", "--endpoint", endpoint).stdout.splitlines()
    assert [line.split("\t")[2] for line in lines] == ["first", "second", "second", "first", "?"]
    assert recognise("enrol", "first").exit_code == recognise("enrol", "../out").exit_code == 1


def test_the_manuals_subscriber_gets_crops(visits, capsys):
    page = EXAMPLE.parents[1] / "recognition.md"
    code = page.read_text("utf-8").split("```python\n")[1].split("```")[0]
    with published(visits / "0.png") as endpoint:
        exec(code.replace("subscribe()", f"subscribe({endpoint!r})"), {})
    assert capsys.readouterr().out.startswith("1 (112, 112) 0.")


def test_a_face_that_was_hardly_seen_is_nobodys(example):
    flat, unseen = (Crop(np.full((112, 112), z, np.float16), 1.5) for z in (0, np.nan))
    gallery = {"first": [example["describe"](flat)]}
    assert example["nearest"](gallery, flat) == ("first", 0)
    assert example["nearest"](gallery, unseen) == (None, np.inf)


def test_the_example_is_short():
    assert len(EXAMPLE.read_text().splitlines()) < 100


def test_the_benchmark_tests_on_the_frames_that_were_not_enrolled(visits):
    command = [sys.executable, "-m", "depthmark.tools.benchmarks.recognition", visits, "--enrol=1"]
    heading, _, aligned, centred = subprocess.check_output(command, text=True).splitlines()
    assert heading == "3 people, 1 frames enrolled of each, 2 tested"
    assert aligned.split()[1:3] == ["100.0%", "100.0%"]
    assert centred.split()[-2] == "0.0%"
