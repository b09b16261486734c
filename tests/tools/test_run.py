"""`depthmark run` and `devices`, as real processes. Cameras are the SDK's software device."""

import json
import os
import re
import select
import shlex
import signal
import stat
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from itertools import groupby
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil
import pytest
import typer
from typer.testing import CliRunner

from depthmark.calibration import InputError, camera_json
from depthmark.stream import StreamError, subscribe
from depthmark.stream.formats import read_frames
from depthmark.stream.sources import realsense
from depthmark.tools.cli import app
from depthmark.tools.software_camera import COLOR_OFFSET_MM, Rig
from depthmark.tools.watched_run import DEPTHMARK, FAULTS, WatchedRun, inject
from tests.scenes import CAMERA, shot, sitter
from tests.streams import wait_until

PATIENCE_S = 240  # a first run compiles, perhaps on a busy machine
MANUAL = Path(__file__).parents[2] / "docs" / "live.md"
FAILING_SCRIPT = """\
from pathlib import Path

from depthmark.calibration import Camera

LIVES = Path(__file__).with_name("lives")


def frames():
    LIVES.write_text(left := LIVES.read_text()[1:])
    yield [[600, 600], [600, 600]], Camera(600, 600)
    if left:
        raise OSError("unplugged")
"""


def _sdk_loads():
    try:
        import_module("pyrealsense2")
    except ImportError:
        return False
    return True


needs_sdk = pytest.mark.skipif(not _sdk_loads(), reason="needs pyrealsense2 and libusb")


@pytest.fixture(scope="module")
def shots():
    return [shot(sitter(1, (4 * i, 0, 600), (3 * i, 0, 0)), seed=i) for i in range(4)]


@pytest.fixture
def rig(tmp_path, shots):
    """Camera 1 sees a face. Camera 2 sees nothing."""
    rig = Rig(tmp_path)
    depth = np.stack([each.depth * 4 for each in shots]).round().astype(np.uint16)
    camera = replace(CAMERA, depth_unit_mm=0.25)
    rig.add("1", depth, camera)
    rig.add("2", 0 * depth, camera)
    return rig


def finish(command):
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=PATIENCE_S
    )


def detect(*arguments):
    lines = CliRunner().invoke(app, ["detect", *map(str, arguments)]).stdout.splitlines()
    return [json.loads(line) for line in lines]


def assert_same_faces(published, printed):
    keys = "source", "frame", "captured_ns", "sequence", "faces"
    assert [[r.get(key) for key in keys] for r in published] == [
        [r.get(key) for key in keys] for r in printed
    ]


def assert_all_end(processes):
    def running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    wait_until(lambda: not any(map(running, processes)))


@pytest.mark.parametrize("options", [[], ["--track", "--fps", "50"]])
def test_a_folder_is_delivered_as_detect_prints_it_and_a_bad_file_gets_one_line(
    tmp_path, shots, options
):
    (tmp_path / "camera.json").write_text(camera_json(CAMERA))
    for number, each in zip((1, 2, 10, 11), shots, strict=True):
        np.save(tmp_path / f"{number}.npy", each.depth)
    (tmp_path / "3.abs").write_text("480 rows\n")
    with WatchedRun([*DEPTHMARK, "run", tmp_path, *options]) as run:
        records = list(iter(run.record, None))
        assert run.process.wait(PATIENCE_S) == 1
        assert run.stderr().count("3.abs") == 1
        assert "4 frames, 4 with a face, 0 dropped" in run.stderr()
    assert [(r["seq"], r["replay"], len(r["faces"])) for r in records] == [
        (seq, True, 1) for seq in range(4)
    ]
    assert_same_faces(records, detect(tmp_path, *options))


@needs_sdk
def test_a_camera_survives_each_fault_and_its_recording_replays_as_it_was_seen(rig, shots):
    take = rig.folder / "take.mcap"
    command = rig.command("run", "realsense", "--record", take, "--budget", 0, "--wait-for", 1)
    with WatchedRun(command) as run:
        live = [run.record() for _ in range(6)]
        for fault in FAULTS:
            victim = run.acquisition()
            inject(fault, run, rig, "1", unplugged_s=0)
            assert not victim.is_running()
            record = run.record()
            assert (record["source"], record["stream"]) == ("realsense:1", live[0]["stream"])
            assert len(record["faces"]) == 1
        processes = run.processes()
        os.killpg(run.process.pid, signal.SIGINT)  # as Ctrl-C does
        run.wait_for("ended")
        assert run.process.wait(PATIENCE_S) == 0
        assert_all_end(processes)
        assert "Traceback" not in run.stderr()
        assert "Reconnecting: realsense:1 sent nothing for 1 s" in run.stderr()

    states = [state for state, _ in groupby(status["state"] for status in run.statuses)]
    assert states[-8:] == ["running", "reconnecting"] * 3 + ["running", "ended"]
    camera = run.statuses[-1]["camera"]
    assert (camera["serial"], camera["depth_unit_mm"]) == ("1", 0.25)
    assert camera["depth_to_colour"]["translation"][0] == pytest.approx(COLOR_OFFSET_MM)
    nose = live[0]["faces"][0]["landmarks"]["pronasale"]["xyz"]
    assert min(np.linalg.norm(nose - each.truths[0]["pronasale"]) for each in shots) < 5
    assert not live[0]["replay"]

    assert stat.S_IMODE(take.stat().st_mode) == 0o600
    with WatchedRun([*DEPTHMARK, "run", take, "--wait-for", 1, "--fps", 0]) as run:
        replayed = list(iter(run.record, None))
        assert run.process.wait(PATIENCE_S) == 0
        assert "cut short" not in run.stderr()
    for key in "faces", "captured_ns", "device_ns":
        assert [record[key] for record in replayed[:6]] == [record[key] for record in live]
    assert_same_faces(replayed, detect(take))


def test_a_killed_run_leaves_no_process_even_a_hung_one_and_a_recording_that_replays(
    tmp_path, caplog
):
    take = tmp_path / "take.mcap"
    with WatchedRun([*DEPTHMARK, "run", "demo", "--record", take, "--crops"]) as run:
        records = [run.record() for _ in range(45)]
        processes = run.processes()
        if sys.platform == "linux":
            run.acquisition().suspend()
        run.process.kill()
        assert_all_end(processes)
    assert records[-1]["faces"][0]["crop"]["depth"]
    *_, last = read_frames(take)
    assert "take.mcap is cut short" in caplog.text
    assert last.captured_ns >= records[-1]["captured_ns"] - 10**9


def test_a_terminal_shows_the_viewer_and_one_status_line_and_its_hanging_up_ends_the_run_cleanly(
    runtime_folder,
):
    screen, terminal = os.openpty()
    command = [*DEPTHMARK, "run", "demo", "--view"]
    with (
        psutil.Popen(command, stderr=terminal, start_new_session=True) as process,
        os.fdopen(screen, "rb", 0) as output,
    ):
        os.close(terminal)
        shown = b""
        try:
            while len(re.findall(rb"\r\d+ fps, 1 face at \d+ mm, [\d.]+ ms a frame", shown)) < 3:
                assert select.select([output], [], [], PATIENCE_S)[0]
                shown += output.read(1024)
            url = re.search(r"Watch at (http://127.0.0.1:\S+)", shown.decode())[1]
            with build_opener(ProxyHandler({})).open(url, timeout=PATIENCE_S) as page:
                assert b"<title>" in page.read()
            children = process.children()
        finally:
            output.close()
            os.killpg(process.pid, signal.SIGHUP)
        assert process.wait(PATIENCE_S) == 0
    assert b"\n" not in shown[shown.index(b" fps") :]
    assert f"Publishing on ipc://{runtime_folder}/depthmark/faces ".encode() in shown
    assert not list(runtime_folder.glob("*/*"))
    assert_all_end(children)


def test_a_replay_that_is_stopped_is_an_error_for_its_subscribers(tmp_path, shots, runtime_folder):
    (tmp_path / "camera.json").write_text(camera_json(CAMERA))
    np.save(tmp_path / "two.npy", [each.depth for each in shots[:2]])
    results = subscribe(timeout_s=PATIENCE_S)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with (
        subprocess.Popen([*DEPTHMARK, "listen"], **pipes) as listen,
        subprocess.Popen([*DEPTHMARK, "run", tmp_path, "--fps=0.001", "--wait-for=2"]) as run,
    ):
        try:
            assert next(results).seq == 0
        finally:
            run.terminate()
        printed, complaint = listen.communicate(timeout=PATIENCE_S)
    with pytest.raises(StreamError, match="interrupted"):
        next(results)
    assert (run.returncode, listen.returncode, len(printed.splitlines())) == (130, 1, 1)
    assert complaint.endswith(b"the replay ended early: interrupted\n")
    assert not list(runtime_folder.glob("*/*"))


def test_a_script_that_fails_is_run_afresh_with_its_traceback_shown_once(tmp_path):
    (script := tmp_path / "camera.py").write_text(FAILING_SCRIPT)
    (tmp_path / "lives").write_text("...")
    with WatchedRun([*DEPTHMARK, "run", script, "--wait-for", 1, "--fps", 0.01]) as run:
        records = list(iter(run.record, None))
        assert run.process.wait(PATIENCE_S) == 0
        shown = run.stderr()
    assert [(record["frame"], record["replay"]) for record in records] == [(0, False)] * 3
    assert shown.count(f'Traceback (most recent call last):\n  File "{script}", line 12') == 1
    assert shown.count(f"Reconnecting: {script}: OSError: unplugged.") == 2


@needs_sdk
def test_devices_lists_cameras_and_with_none_run_says_what_to_do_and_writes_nothing(
    rig, monkeypatch
):
    monkeypatch.setattr(realsense, "new_context", rig.context)
    listed = CliRunner().invoke(app, ["devices"])
    assert listed.stdout.splitlines()[:2] == [
        "realsense:1  Software camera",
        "  320x240 at 30/60/90 Hz, 640x480 at 30/60/90 Hz",
    ]
    rig.unplug("1")
    rig.unplug("2")
    take = rig.folder / "take.mcap"
    done = finish(rig.command("run", "realsense", "--record", take))
    assert done.returncode == 1
    assert re.fullmatch(r"depthmark: no RealSense camera was found\. Plug one .*\n", done.stderr)
    assert not take.exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("demo --rotate 45", "give 0, 90, 180 or 270"),
        ("demo --resolution big", "such as 848x480"),
        ("demo --fps nan", "--fps"),
        ("demo --preset hand", "--preset is for a RealSense"),
        ("demo --crops --method cascade", "--crops needs a pose"),
        ("demo --group faces --publish tcp://127.0.0.1:*", "--group is for an ipc://"),
        ("demo --record take.bag", "ends in .mcap"),
        ("scans --resolution 640x480", "--resolution is for a live camera"),
    ],
)
def test_wrong_usage_is_named(arguments, cause):
    result = CliRunner().invoke(app, ["run", *arguments.split()])
    assert result.exit_code == 2
    assert cause in result.output


def test_a_recording_replaces_no_file_unasked_and_never_its_own_source(tmp_path):
    take = tmp_path / "take.mcap"
    take.write_text("precious")
    for arguments, cause in [(["demo"], "pass --force"), ([tmp_path, "--force"], "being replayed")]:
        with pytest.raises(InputError, match=cause):
            command = ["run", *map(str, arguments), "--record", str(take)]
            CliRunner().invoke(app, command, catch_exceptions=False)
    assert take.read_text() == "precious"


def test_the_manuals_commands_and_options_exist():
    manual, commands = MANUAL.read_text(), typer.main.get_command(app).commands
    development = MANUAL.with_name("development.md").read_text()
    pattern = r"^(?:depthmark|python -m \S+software_camera|ExecStart=\S+) (\w+)(.*)$"
    examples = re.findall(pattern, manual + development, re.MULTILINE)
    assert len(examples) == 7
    for name, arguments in examples:
        commands[name].make_context(name, shlex.split(arguments, comments=True))
    options = {name for each in commands["run"].params for name in each.opts + each.secondary_opts}
    assert set(re.findall(r"`(--[a-z-]+)", manual)) <= options
