"""What holds for every command: its messages, its files, and how it ends."""

import os
import signal
import stat
import subprocess
from importlib.metadata import version

import numpy as np
import pytest
from typer.testing import CliRunner

from depthmark.calibration import Camera, camera_json
from depthmark.detectors.model import shipped_model
from depthmark.tools.cli import app
from depthmark.tools.interruption import Interruption
from depthmark.tools.watched_run import DEPTHMARK
from tests.streams import PATIENCE_S, wait_until

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs Unix signals and limits")
EXPORT = "export", "--format=png", "--out=out", "--jobs=1"


@pytest.fixture(autouse=True)
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "camera.json").write_text(camera_json(Camera(100, 100)))
    np.save("wall.npy", np.random.default_rng(0).integers(900, 1100, (100, 100), np.uint16))


def test_the_version_is_the_packages_and_the_shipped_models():
    printed = CliRunner().invoke(app, ["--version"]).stdout
    made_by = shipped_model().provenance["depthmark"]
    assert printed.startswith(f"depthmark {version('depthmark')}, model {made_by} (")


def test_a_name_cannot_steer_the_terminal(tmp_path):
    (tmp_path / (name := "a\x1b[2J.json")).touch()
    done = subprocess.run([*DEPTHMARK, "calibrate", "demo", "--out", name], capture_output=True)
    assert done.stderr == b"depthmark: a\\x1b[2J.json exists; pass --force to overwrite it\n"
    assert r"a\x1b[2J" in CliRunner().invoke(app, ["devices", name], color=True).output


def test_exports_are_for_their_owner_alone(tmp_path):
    assert CliRunner().invoke(app, [*EXPORT, "wall.npy"]).exit_code == 0
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("out/*")}
    assert modes == {"wall.png": 0o600, "camera.json": 0o600}
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o700


@pytest.mark.parametrize(
    ("arguments", "file"),
    [((*EXPORT, "wall.npy"), "out/wall.png"), (["--help"], "standard output")],
)
def test_a_write_that_fails_for_size_names_its_file(tmp_path, arguments, file):
    # Python would leave bytecode that was cut short in its cache.
    limited = "sh", "-c", 'ulimit -f 1; PYTHONDONTWRITEBYTECODE=1 exec "$@" > results', "sh"
    done = subprocess.run([*limited, *DEPTHMARK, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, f"depthmark: {file}: File too large\n")
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_nothing_half_written(tmp_path, name):
    with subprocess.Popen([*DEPTHMARK, *EXPORT, *["wall.npy"] * 5000]) as export:
        wait_until(lambda: list(tmp_path.glob("out/*.png")))
        export.send_signal(signal.Signals[name])
        assert export.wait(PATIENCE_S) == 130
    assert not list(tmp_path.glob("out/**/.partial*"))


def test_under_nohup_a_hang_up_is_still_ignored():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with Interruption(expected=False):
        during = signal.getsignal(signal.SIGHUP)
    signal.signal(signal.SIGHUP, before)
    assert during == signal.SIG_IGN
