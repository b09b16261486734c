"""Users' scripts, read in this process. test_run.py and the manual's tests run them whole."""

import sys
from contextlib import closing

import pytest

from depthmark.calibration import Camera, InputError
from depthmark.stream import source_frames
from depthmark.stream.formats import ReadOptions, find_files
from depthmark.stream.sources.choice import choose_source

HEADER = """\
import numpy as np
from depthmark.calibration import Camera
from depthmark.stream import Frame
depth, camera = np.ones((2, 3)), Camera(1, 1, sensor="time-of-flight", mirrored=True)
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    for name in "argv", "path":
        monkeypatch.setattr(sys, name, list(getattr(sys, name)))

    def script(text):
        (tmp_path / "camera.py").write_text(HEADER + text)
        return str(tmp_path / "camera.py")

    return script


@pytest.mark.parametrize(
    ("item", "numbers"),
    [
        ("depth, camera", [0, 1, 2]),
        ("Frame(depth, camera, 'mine')", [0, 1, 2]),
        ("Frame(depth, camera, 'mine', i)", [0, 5, 0]),
    ],
)
def test_frames_are_timed_and_numbered_unless_they_have_numbers(script, item, numbers):
    frames = list(source_frames(script(f"def frames():\n for i in 0, 5, 0: yield {item}")))
    assert [frame.index for frame in frames] == numbers
    assert all(frame.captured_ns for frame in frames)


def test_it_imports_its_neighbours_is_not_main_and_is_closed_when_left(script, tmp_path):
    (tmp_path / "neighbouring_driver.py").write_text("closed = []")
    path = script(
        "from neighbouring_driver import closed\n"
        "assert __name__ != '__main__'\n"
        "def frames():\n try: yield depth, camera\n finally: closed.append(True)"
    )
    with closing(source_frames(path)) as frames:
        next(frames)
    assert sys.modules.pop("neighbouring_driver").closed == [True]
    assert find_files([tmp_path]) == [tmp_path]


def test_a_camera_file_does_not_undo_what_the_script_knows_of_its_image(script):
    path = script("def frames(): yield depth, camera")
    (frame,) = source_frames(choose_source(path, ReadOptions(Camera(5, 5), rotate=90)))
    assert frame.camera == Camera(5, 5, rotate=90, sensor="time-of-flight", mirrored=True)


def test_a_camera_file_that_does_not_suit_a_live_source_is_named(caplog):
    def first(camera):
        source = choose_source("demo", ReadOptions(camera), resolution=(424, 240))
        with closing(source_frames(source)) as frames:
            return next(frames)

    with pytest.raises(InputError, match="cx and cy suit 640x480, but the frame is 424x240"):
        first(Camera(600, 600, 319.5, 239.5))
    assert first(Camera(301, 301, depth_unit_mm=1)).camera.depth_unit_mm == 1
    assert "depth_unit_mm, 1, replaces the source's own, 0.25" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause", "traced"),
    [
        ("", r"needs a function frames\(\)", False),
        ("def frames(): pass", "must yield its frames", False),
        ("def frames(): yield depth", r"\(depth, Camera\) or a Frame, not \(ndarray\)", False),
        ("def frames(): yield camera, depth", r"not \(Camera, ndarray\)", False),
        ("def frames(): yield depth[None], camera", r"\(h, w\) array", False),
        ("def frames(): yield depth, Camera(0, 0)", "InputError: fx must be", True),
        ("def frames(): yield 1 / 0", "ZeroDivisionError: division by zero", True),
        ("import no_such_driver", "ModuleNotFoundError", True),
        ("def frames(:", "SyntaxError", True),
    ],
)
def test_a_mistake_is_named_with_the_scripts_own_traceback(script, text, cause, traced):
    with pytest.raises(InputError, match=f"camera.py.* .*{cause}") as error:
        list(source_frames(path := script(text)))
    places = [line for line in getattr(error.value, "__notes__", ()) if line.startswith("  File")]
    assert [place.startswith(f'  File "{path}", line 5') for place in places[:1]] == [True] * traced
