"""The example recogniser, against a real publisher, and the command that measures it."""

import json
import os
import runpy
import socket
import subprocess
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from typer.testing import CliRunner

from depthmark.calibration import Camera
from depthmark.stream import Frame
from depthmark.stream.formats.writers import write_frame
from depthmark.tools.benchmarks import recognition as benchmark
from depthmark.tools.watched_run import DEPTHMARK
from tests.docs.pages import ROOT, blocks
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
def published(source, *options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        endpoint = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    run = [*DEPTHMARK, "run", source, *options, "--wait-for=1", "--fps=0", "--publish", endpoint]
    with subprocess.Popen(run) as publisher:
        try:
            yield endpoint
        finally:
            publisher.terminate()


def test_people_are_enrolled_and_then_named_from_the_stream(
    example, visits, tmp_path, monkeypatch, request
):
    def recognise(*arguments):
        return CliRunner().invoke(example["app"], arguments, catch_exceptions=False)

    monkeypatch.chdir(tmp_path)
    request.addfinalizer(partial(os.umask, os.umask(0o022)))
    for number, name in enumerate(("first", "second")):
        with published(visits / f"{number}.png", "--signature") as endpoint:
            assert recognise("enrol", name, "--endpoint", endpoint).exit_code == 0
    with published(visits, "--signature") as endpoint:
        lines = recognise("identify", "--endpoint", endpoint).stdout.splitlines()
    assert [line.split("\t")[2] for line in lines] == ["first", "second", "second", "first", "?"]
    assert recognise("enrol", "first").exit_code == recognise("enrol", "../out").exit_code == 1
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}

    np.savez("gallery/third.npz", signature=np.ones(80), model="another")
    with published(visits / "0.png", "--signature") as endpoint:
        refused = recognise("identify", "--endpoint", endpoint)
    assert refused.exit_code == 1
    assert "another model" in refused.output


def test_the_manuals_subscribers_get_visits_and_crops(visits, capsys):
    for code in blocks("recognition.md", "python"):
        if "subscribe()" in code:
            with published(visits / "0.png", "--signature", "--crops") as endpoint:
                exec(code.replace("subscribe()", f"subscribe({endpoint!r})"), {})
    arrived, left, crop = capsys.readouterr().out.splitlines()
    assert (arrived.split()[:2], left.split()[:2]) == (["1", "arrived"], ["1", "left"])
    assert crop.startswith("1 (112, 112) 0.")


def test_the_example_is_short():
    assert len(EXAMPLE.read_text().splitlines()) < 100


def test_the_benchmark_tests_on_the_frames_that_were_not_enrolled(visits, capsys):
    benchmark.main(visits, enrol=1)
    assert "| 1 | 2 | 100.0% | 0.0% | 0.0% |" in capsys.readouterr().out
