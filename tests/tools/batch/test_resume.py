"""A job that is stopped and resumed gives what it would have given."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from depthmark.calibration import Camera
from depthmark.detectors.model import shipped_model
from depthmark.stream import Frame
from depthmark.stream.formats.recorder import Recorder
from depthmark.stream.formats.writers import write_frame
from depthmark.tools.batch import input_files
from depthmark.tools.batch.journal import Journal
from depthmark.tools.cli import app
from tests.scenes import shot, sitter

JOBS = {
    "records": "detect scans --out out/a.jsonl --draw out/pictures",
    "tracked table": "detect scans --track --out out/a.csv",
    "export": "export scans --format png --aligned --out out",
}
STEPS = 7  # a, bad, c, the recording's three frames, and z
# Kills itself once the journal has noted a step that it has not carried out.
KILLED = """
import os, signal, sys
from depthmark.tools import cli
from depthmark.tools.batch.journal import Journal
note = Journal.note
def fatal(journal, step):
    note(journal, step)
    if step.file == 2:
        os.kill(os.getpid(), signal.SIGKILL)
Journal.note = fatal
cli.main()
"""


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder, camera = tmp_path_factory.mktemp("scans"), Camera(300, 300)
    depth = shot(sitter(), camera=camera, shape=(130, 130)).depth.round().astype(np.uint16)
    for shift, name in enumerate("acz"):
        write_frame(Frame(np.roll(depth, shift, 1), camera, ""), folder / f"{name}.png")
    (folder / "bad.abs").write_text("no scan")
    with closing(Recorder((folder / "take.mcap").open("wb"), live=False)) as recorder:
        for index in range(3):
            recorder.add(Frame(np.roll(depth, index, 0), camera, "", index), index / 30)
    return folder


@pytest.fixture(autouse=True)
def scans(originals, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(originals, "scans")


def depthmark(line):
    """Why it stopped, or its exit status."""
    outcome = CliRunner().invoke(app, [*line.split(), "--jobs=1"])
    return (
        outcome.exit_code if isinstance(outcome.exception, SystemExit) else str(outcome.exception)
    )


def interrupt(line, steps):
    note, calls = Journal.note, count(1)

    def fatal(journal, step):
        note(journal, step)
        if next(calls) > steps:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Journal, "note", fatal)
        assert depthmark(line) == 130


def tree(folder="out"):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def straight_through(line):
    assert depthmark(line) == 1  # for the bad file
    expected = tree()
    shutil.rmtree("out")
    return expected


@pytest.mark.parametrize("job", JOBS)
def test_wherever_it_stops_the_output_and_the_status_are_the_same(job):
    expected = straight_through(JOBS[job])
    for steps in range(STEPS):
        interrupt(JOBS[job], steps)
        assert (depthmark(f"{JOBS[job]} --resume"), tree()) == (1, expected)
        shutil.rmtree("out")


@pytest.mark.skipif(os.name != "posix", reason="SIGKILL")
def test_a_killed_job_resumes_without_reading_what_it_had_done(monkeypatch):
    line = "export scans --format ply --out out"
    expected = straight_through(line)
    assert subprocess.run([sys.executable, "-c", KILLED, *line.split()]).returncode == -9
    read, opened = input_files.read_frames, []
    monkeypatch.setattr(input_files, "read_frames", lambda *a: opened.append(a[0].name) or read(*a))
    assert (depthmark(f"{line} --resume"), tree()) == (1, expected)
    assert opened == ["c.png", "take.mcap", "z.png"]


def test_what_never_reached_the_disk_is_made_again():
    expected = straight_through(JOBS["records"])
    interrupt(JOBS["records"], 6)
    os.truncate("out/a.jsonl", Path("out/a.jsonl").stat().st_size // 2)
    Path("out/pictures/c.png").unlink()
    assert (depthmark(f"{JOBS['records']} --resume"), tree()) == (1, expected)


def test_outputs_among_the_inputs_are_not_taken_for_inputs():
    interrupt("export scans --format ply --out scans/out", 3)
    depthmark("export scans --format ply --out scans/out --resume")
    assert sorted(path.stem for path in Path("scans/out").iterdir()) == ["a", "c", "take", "z"]


@pytest.mark.parametrize("job", ["records", "export"])
def test_it_refuses_other_options_another_model_and_changed_inputs(job):
    line = f"{JOBS[job]} --model model.npz"
    shipped_model().save(Path("model.npz"))
    interrupt(line, 3)
    before = tree()
    assert "pass --resume to go on" in depthmark(line)
    assert "these differ: --rotate;" in depthmark(f"{line} --resume --rotate 90")
    Path("scans/camera.json").write_text('{"fx": 310, "fy": 310}')
    assert "have changed, at scans/a.png" in depthmark(f"{line} --resume")
    replace(shipped_model(), provenance={}).save(Path("other.npz"))
    Path("other.npz").replace("model.npz")
    assert "these differ: --model;" in depthmark(f"{line} --resume")
    assert tree() == before
    assert depthmark(f"{line} --force") == 1
    assert not list(Path("out").rglob(".*"))


@pytest.mark.parametrize("job", ["tracked table", "export"])
def test_a_finished_job_is_checked_and_left_as_it_is(job):
    depthmark(JOBS[job])
    finished = tree()
    assert "--force" in depthmark(JOBS[job])
    assert depthmark(f"{JOBS[job]} --resume") == 1
    Path("scans/camera.json").write_text('{"fx": 310, "fy": 310}')
    assert "--force" in depthmark(f"{JOBS[job]} --resume")
    assert tree() == finished


def test_results_that_were_edited_or_are_an_input_are_not_written_over():
    interrupt(JOBS["tracked table"], 3)
    edited = Path("out/a.csv").read_text().replace("scans/a", "mine/a")
    Path("out/a.csv").write_text(edited + "x")
    assert "has been edited" in depthmark(f"{JOBS['tracked table']} --resume")
    assert Path("out/a.csv").read_text() == edited + "x"
    assert "one of the inputs" in depthmark("detect scans --out scans/a.png --force")


def test_a_job_that_is_still_running_is_not_joined(monkeypatch):
    second = []
    monkeypatch.setattr(
        Journal, "note", lambda *_: second or second.append(depthmark(f"{JOBS['export']} --resume"))
    )
    depthmark(JOBS["export"])
    assert "still running" in second[0]
