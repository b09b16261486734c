"""The viewer in Chromium."""

import re
import threading
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from depthmark.calibration import Camera, InputError, camera_json
from depthmark.detectors import Detector
from depthmark.stream import Frame, Publisher, Result
from depthmark.stream.viewer.viewer import Viewer
from depthmark.tools.browser import viewer_url
from depthmark.tools.software_camera import Rig
from depthmark.tools.watched_run import DEPTHMARK, WatchedRun
from tests.browser import browser_fixture, page_fixture  # noqa: F401
from tests.scenes import CAMERA, shot, sitter
from tests.streams import ANY_PORT, PATIENCE_S

MARKUP = "<b>x</b>.png"
SMALL = Camera(300, 300)


@pytest.fixture(scope="module")
def detector():
    return Detector()


@pytest.fixture(scope="module")
def frame():
    two = shot(sitter(0, at=(-130, 0, 600)), sitter(1, at=(150, 0, 750)))
    return Frame(two.depth, CAMERA, f"/{'a long folder/' * 9}{MARKUP}")


@pytest.fixture(scope="module")
def faces(detector, frame):
    """The nearer is number 2. Its chin is inferred, and it has an expression."""
    near, far = detector.detect(frame.depth, frame.camera)
    for one in (near, far):
        for name, point in one.landmarks.items():
            one.landmarks[name] = point._replace(measured=(one, name) != (near, "pogonion"))
    return [replace(near, id=2, expression={"jawOpen": 0.6}), replace(far, id=1)]


@contextmanager
def streaming(publisher, viewer, frame, faces):
    stop = threading.Event()

    def stream():
        while not stop.wait(0.2):
            publisher.publish(result := Result.of(frame, faces))
            viewer.show(frame, result, 0.8)

    thread = threading.Thread(target=stream)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def expect_state(page, state, words=""):
    expect(page.locator("#state")).to_have_text(state)
    expect(page.locator("#advice")).to_contain_text(words)


def expect_no_stale_figures(page):
    expect(page.locator("#rate, #latency, #budget")).to_have_text(["–"] * 3)
    expect(page.locator("#scene")).to_have_css("opacity", "0.4")


def test_faces_are_named_in_order_of_id_and_fit_each_window(page, detector, frame, faces):
    with (
        Publisher(ANY_PORT) as publisher,
        Viewer(publisher, detector, budget_ms=3) as viewer,
        streaming(publisher, viewer, frame, faces),
    ):
        page.goto(viewer.url.rstrip("/"))
        expect_state(page, "running", "2 faces, all well placed.")
        expect(page.locator("#faces h3 b")).to_have_text(["#1", "#2"])
        expect(page.locator("#scene .point.measured")).to_have_count(27)
        expect(page.locator("#scene .face line")).to_have_count(6)
        expect(page.locator("#gradients rect.region")).to_have_count(10)
        expect(page.locator("#faces .names span:visible")).to_have_count(28)
        expect(page.locator("#faces .unseen")).to_have_text(["", "Not seen: pogonion"])
        expect(page.locator("#faces .expression li")).to_have_text("jawOpen0.60")
        expect(page.locator("#budget")).to_have_text("0.8 / 3.0 ms")
        expect(page.locator("#source")).to_contain_text(MARKUP)
        expect(page.locator("#faces article").last).to_be_in_viewport(ratio=1)

        page.set_viewport_size({"width": 390, "height": 844})
        expect(page.locator("#source span").last).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        advice, scene = (page.locator(each).bounding_box() for each in ("#advice", "#scene"))
        assert advice["y"] + advice["height"] < scene["y"]


def test_each_state_of_a_live_stream_has_its_own_words(page, detector, frame):
    with Publisher(ANY_PORT) as publisher, Viewer(publisher, detector, wait_for=1) as viewer:
        page.goto(viewer.url)
        expect_state(page, "waiting", "Waiting for a subscriber")
        with streaming(publisher, viewer, replace(frame, depth=shot().depth), []):
            expect_state(page, "running", "No face in view.")
            expect(page.locator("#no-faces:visible, #no-gradients:visible")).to_have_count(2)
            page.route("**/view.json*", lambda route: route.abort("connectionreset"))
            expect_state(page, "disconnected", "Trying again")
            expect_no_stale_figures(page)
            page.unroute("**/view.json*")
            expect_state(page, "running")
        expect_state(page, "stalled", "no frames are coming")
        publisher.set_state("reconnecting", "no frames came")
        expect_state(page, "reconnecting", "The camera is lost: no frames came.")
        expect_no_stale_figures(page)


@pytest.mark.parametrize(
    ("error", "state", "words"),
    [
        (None, "closed", "has finished"),
        (KeyboardInterrupt(), "stopped", "was stopped"),
        (InputError("the disk is full"), "failed", "the disk is full"),
    ],
)
def test_the_page_learns_how_a_stream_ended(page, detector, monkeypatch, error, state, words):
    with Publisher(ANY_PORT) as publisher, Viewer(publisher, detector) as viewer:
        page.goto(viewer.url)
        expect_state(page, "starting", "Waiting for the first frame.")
        publisher.close(error)
        monkeypatch.setattr("depthmark.stream.viewer.viewer.AWAY_S", PATIENCE_S)
        monkeypatch.setattr("depthmark.stream.viewer.viewer._FAREWELL_S", PATIENCE_S)
    with page.expect_event("requestfailed"):
        pass
    expect_state(page, state, words)


def test_a_camera_is_aimed_by_the_advice_and_then_suspended_and_killed(page, tmp_path):
    def seen(*sitters):
        return shot(*sitters, camera=SMALL, shape=(240, 320), wall_mm=3200).depth.astype(np.uint16)

    rig = Rig(tmp_path)
    rig.add("1", seen()[None], SMALL)
    in_view = np.load(tmp_path / "1.npy", mmap_mode="r+")
    with WatchedRun(rig.command("run", "realsense", "--view", "--budget", 0)) as run:
        run.stop_taking_records()
        page.goto(viewer_url(run))
        expect(page.locator("#advice")).to_have_text("No face in view.")
        expect(page.locator("#reach")).to_contain_text(
            re.compile(r"from about 0\.2\d m to 0\.\d+ m")
        )
        for one, words in [
            (sitter(at=(0, 0, 2500)), "2.5 m away, which is too far. Come closer than 0."),
            (sitter(at=(0, 0, 500)), "Well placed."),
            (sitter(at=(0, 0, 500), angles=(50, 0, 0)), "Turn to your left."),
            (sitter(at=(0, 145, 500)), "The chin is out of the frame."),
        ]:
            in_view[0] = seen(one)
            expect_state(page, "running", words)
        expect(page.locator("#latency")).to_have_text(re.compile(r"\d ms"))

        run.process.suspend()
        try:
            expect_state(page, "not responding", "suspended")
            expect_no_stale_figures(page)
        finally:
            run.process.resume()
        expect_state(page, "running")
        run.process.kill()
        expect_state(page, "gone", "killed")


def test_a_replay_waits_for_its_page_steps_either_way_and_stays_open(page, tmp_path):
    (tmp_path / "camera.json").write_text(camera_json(SMALL))
    for name, count in (("1", 1), ("3", 0), ("4", 1)):
        depth = shot(*[sitter(at=(0, 0, 500))] * count, camera=SMALL, shape=(240, 320)).depth
        np.save(tmp_path / f"{name}.npy", depth)
    (tmp_path / "2.abs").write_text("not a scan")

    def expect_file(number, name):
        expect(page.locator("#position")).to_have_text(f"{number} of 4")
        expect(page.locator("#source span").last).to_have_text(name)

    with WatchedRun([*DEPTHMARK, "run", tmp_path, "--view", "--fps", 0.001]) as run:
        url = viewer_url(run)
        while "waiting for the viewer's page" not in run.stderr():
            page.wait_for_timeout(50)
        page.goto(url)
        expect_file(1, "1.npy")
        expect_state(page, "playing", "Well placed.")
        page.keyboard.press("Space")
        expect_state(page, "paused")
        page.keyboard.press("ArrowRight")
        expect_file(2, "2.abs")
        expect(page.locator("#advice")).to_contain_text("This file cannot be read.")
        page.click("#step")
        expect_file(3, "3.npy")
        page.click("#step")
        expect_state(page, "finished", "Well placed.")
        assert [run.record()["frame"] for _ in range(3)] == [0, 0, 0]
        assert run.record() is None  # subscribers are not kept waiting

        page.reload()
        expect_file(4, "4.npy")
        expect_state(page, "finished")
        expect(page.locator("#problems")).to_contain_text("1 file could not be read")
        page.click("#back")
        expect_file(3, "3.npy")
        expect_state(page, "finished", "No face in view.")
    assert run.process.returncode == 1  # for the file, and not for the interruption
