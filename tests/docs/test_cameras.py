"""The page about any depth camera, and its two examples."""

import re
import shlex
import subprocess
from ctypes.util import find_library
from itertools import islice
from urllib.request import ProxyHandler, build_opener

import cv2
import numpy as np
import pytest

from depthmark.stream import subscribe
from depthmark.stream.demo import demo_frames
from depthmark.tools.software_camera import COLOR_OFFSET_MM, COLOR_ZOOM, Rig
from depthmark.tools.watched_run import DEPTHMARK, WatchedRun
from tests.docs.pages import ROOT, blocks
from tests.streams import PATIENCE_S, check_schema, in_background

EXAMPLES = ROOT / "docs" / "examples"
SCRIPT, PUSHING = blocks("cameras.md", "python")


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_script_gives_a_live_tracked_watched_stream(tmp_path):
    (tmp_path / "camera.py").write_text(SCRIPT)
    (command,) = blocks("cameras.md", "sh")
    with WatchedRun([*DEPTHMARK, *shlex.split(command)[1:], "--budget=0"]) as run:
        records = [run.record() for _ in range(5)]
        url = re.search(r"Watch at (\S+)", run.stderr())[1]
        with build_opener(ProxyHandler({})).open(url, timeout=PATIENCE_S) as page:
            assert b"<title>" in page.read()
    assert run.process.returncode == 0
    assert [(r["source"], r["replay"], [face["id"] for face in r["faces"]]) for r in records] == [
        ("camera.py", False, [1])
    ] * 5


def test_pushing_gives_one_too(capsys, caplog):
    received = in_background(list, subscribe(every=True, timeout_s=8 * PATIENCE_S))
    exec(PUSHING.replace("3000", "5").replace("view=True", "view=True, wait_for=1"), {})
    assert [[face.id for face in one.faces] for one in received.result(PATIENCE_S)] == [[1]] * 5
    assert len(capsys.readouterr().out.splitlines()) == 5
    assert "Watch at http://127.0.0.1:" in caplog.text


@pytest.mark.skipif(not find_library("OpenNI2"), reason="needs OpenNI2")
def test_the_openni_script_streams_from_the_dummy_device(monkeypatch):
    monkeypatch.setenv("OPENNI2_URI", "Dummy")
    with WatchedRun([*DEPTHMARK, "run", EXAMPLES / "openni_camera.py"]) as run:
        numbers = [run.record()["frame"] for _ in range(3)]
        run.process.terminate()
        run.wait_for("ended")
    assert numbers == sorted(set(numbers))
    check_schema(status := run.statuses[-1])
    assert (status["camera"]["width"], status["camera"]["name"]) == (320, "openni_camera.py")


def test_the_colour_program_draws_each_landmark_where_the_colour_camera_sees_it(tmp_path):
    pytest.importorskip("pyrealsense2", exc_type=ImportError)
    (frame,) = islice(demo_frames(), 1)
    (rig := Rig(tmp_path)).add("1", frame.depth[None], frame.camera)
    program = (EXAMPLES / "realsense_colour.py").read_text().replace("FRAMES = 60", "FRAMES = 20")
    (tmp_path / "program.py").write_text(program)
    with subprocess.Popen(rig.command("program.py")) as process:
        *_, last = subscribe(timeout_s=8 * PATIENCE_S)
    assert process.returncode == 0

    xyz = np.array([point.xyz for point in last.faces[0].landmarks.values()])
    focal = COLOR_ZOOM * frame.camera.fx
    expected = np.add(xyz[:, :2], (COLOR_OFFSET_MM, 0)) / xyz[:, 2:] * focal + (319.5, 239.5)
    np.testing.assert_allclose(last.colour_pixel(xyz), expected, atol=1e-3)
    picture, (columns, rows) = cv2.imread("landmarks.png"), np.rint(expected).astype(int).T
    assert picture[rows, columns].tolist() == [[0, 255, 0]] * len(xyz)
    assert picture[0, 0].tolist() == [128] * 3
