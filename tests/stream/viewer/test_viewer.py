import http.client
import json
import re
import threading
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from depthmark.calibration import Camera
from depthmark.detectors import Detector
from depthmark.stream import Frame, Publisher, Result, find_faces
from depthmark.stream.frame import Placement
from depthmark.stream.viewer import server
from depthmark.stream.viewer.advice import advise
from depthmark.stream.viewer.panels import draw_panels
from depthmark.stream.viewer.server import Viewer
from depthmark.tools.browser import find_chromium, headless_browser, viewer_url
from depthmark.tools.watched_run import DEPTHMARK, WatchedRun
from tests.scenes import CAMERA, shot, sitter
from tests.streams import ANY_PORT, PATIENCE_S, face

expect.set_options(timeout=PATIENCE_S * 1000)
MARKUP = "<img src=x onerror=alert(1)>.png"


@pytest.fixture(scope="module")
def detector():
    return Detector()


@pytest.fixture(scope="module")
def frame():
    two = shot(sitter(0, at=(-130, 0, 600)), sitter(1, at=(150, 0, 750)))
    return Frame(two.depth, two.camera, MARKUP)


@pytest.fixture(scope="module")
def faces(detector, frame):
    """Two, with the first one's chin inferred."""
    found = detector.detect(frame.depth, frame.camera)
    for one in found:
        for name, point in one.landmarks.items():
            one.landmarks[name] = point._replace(measured=(one.id, name) != (1, "pogonion"))
    return found


@pytest.fixture
def publisher():
    with Publisher(ANY_PORT) as publisher:
        yield publisher


@pytest.fixture
def viewer(publisher, detector):
    with Viewer(publisher.status, detector, budget_ms=3) as viewer:
        yield viewer


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        pytest.skip("Chromium is not installed")
    with headless_browser() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        yield page


@contextmanager
def streaming(publisher, viewer, frame, faces):
    stop = threading.Event()

    def stream():
        while not stop.wait(0.05):
            result = Result.of(frame, faces)
            publisher.publish(result)
            viewer.show(frame, result, 0.8)

    thread = threading.Thread(target=stream)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def get(url, **headers):
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc, timeout=PATIENCE_S)
    connection.request("GET", address.path, headers=headers)
    response = connection.getresponse()
    body = response.read()
    connection.close()
    return response.status, body


def test_the_page_shows_the_stream_and_then_its_loss(page, publisher, viewer, frame, faces):
    requests, faults = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.goto(viewer.url.rstrip("/"))
    expect(page.locator("#advice")).to_have_text("Waiting for the first frame.")

    with streaming(publisher, viewer, frame, faces):
        expect(page.locator("#scene text")).to_have_text(["#1", "#2"])
        expect(page.locator("#scene circle.measured")).to_have_count(27)
        expect(page.locator("#scene circle.inferred")).to_have_count(1)
        expect(page.locator("#scene line")).to_have_count(6)
        expect(page.locator("#gradients image[href]")).to_have_count(4)
        expect(page.locator("#gradients rect.nose")).to_have_count(4)
        expect(page.locator("#gradients rect.region")).to_have_count(10)
        expect(page.locator("#faces image[href]")).to_have_count(2)
        expect(page.locator("#faces article").first).to_contain_text("13 of 14")
        expect(page.locator("#budget")).to_have_text("0.8 / 3.0 ms")
        expect(page.locator("#source")).to_contain_text(MARKUP)
    with streaming(publisher, viewer, frame, []):
        expect(page.locator("#advice")).to_have_text("No face in view.")
        expect(page.locator("#faces article, #gradients rect, #scene circle")).to_have_count(0)
    publisher.set_state("reconnecting", "no frames came")
    expect(page.locator("#advice")).to_contain_text("The camera is lost")

    assert faults == []
    assert all(url.startswith((viewer.url.rstrip("/"), "data:")) for url in requests)


def test_the_printed_address_shows_the_demo_until_the_run_stops(page):
    with WatchedRun([*DEPTHMARK, "run", "demo", "--view", "--budget", 0]) as run:
        page.goto(viewer_url(run))
        expect(page.locator("#scene circle")).to_have_count(14)
        expect(page.locator("#latency")).to_have_text(re.compile(r"\d ms"))
    assert run.process.returncode == 0
    expect(page.locator("#state")).to_have_text("disconnected")


def test_only_the_whole_address_on_loopback_is_served(viewer):
    view, port = viewer.url + "view.json", urlsplit(viewer.url).port
    assert json.loads(get(view)[1])["status"]["state"] == "starting"
    assert get(view, Host=f"localhost:{port}", Origin=f"http://localhost:{port}")[0] == 200
    assert get(view, Host=f"rebound.example:{port}")[0] == 403
    for origin in ("http://other.example", "null", f"http://127.0.0.1:{port + 1}"):
        assert get(view, Origin=origin)[0] == 403
    for path in ("/", "/view.json", "/wrong/", "/wrong/view.json", "/%C3%A9/"):
        status, body = get(f"http://127.0.0.1:{port}{path}")
        assert (status, b"whole address" in body) == (403, True)
    assert get(viewer.url + "server.py")[0] == 404


def test_nothing_is_drawn_while_nobody_looks(viewer, frame, faces, monkeypatch):
    drawn = []
    monkeypatch.setattr(server, "draw_panels", lambda *shown: drawn.append(shown))
    result = Result.of(frame, faces)
    viewer.show(replace(frame, depth=None), result, 1.0)  # it is not even copied
    get(viewer.url + "view.json")
    for _ in range(10):
        viewer.show(frame, result, 1.0)
    assert drawn == []
    get(viewer.url + "view.json")
    assert len(drawn) == 1
    assert not np.shares_memory(drawn[0][0].depth, frame.depth)


def marks(frame, faces, detector):
    panels = draw_panels(frame, Result.of(frame, faces), 1.0, detector.model.cascades)
    json.dumps(panels, allow_nan=False)
    return panels["faces"]


def test_a_camera_on_its_side_is_shown_upright(detector, frame):
    sideways = Frame(np.rot90(frame.depth), replace(frame.camera, rotate=90), "")
    upright, turned = (
        marks(one, detector.detect(one.depth, one.camera), detector)[0] for one in (frame, sideways)
    )
    for key in ("points", "axes", "angles"):
        np.testing.assert_allclose(turned[key], upright[key], atol=0.01)


def test_a_mesh_is_shown_as_it_was_rendered(detector, frame):
    y_up = Placement(np.diag([1.0, -1, -1]), np.array([5.0, 0, 700]), mesh_unit="m")
    plain, mesh = (
        marks(one, find_faces(one, detector), detector)[0]
        for one in (frame, replace(frame, placement=y_up))
    )
    for key in ("points", "axes", "distance_mm"):
        np.testing.assert_allclose(mesh[key], plain[key], atol=0.01)


def test_the_cascade_method_and_odd_frames_can_be_shown(detector, frame):
    found = Detector(method="cascade").detect(frame.depth, frame.camera)
    assert "axes" not in marks(frame, found, detector)[0]
    for value in (0, np.nan, np.inf, -1):
        assert marks(replace(frame, depth=np.full((3, 2000), value)), [], detector) == []


def face_at(distance_mm, **changes):
    point = face().landmarks["pronasale"]._replace(xyz=np.array([0, 0, distance_mm]), **changes)
    return replace(face(), landmarks={"pronasale": point})


@pytest.mark.parametrize(
    ("faces", "wall_mm", "camera", "words"),
    [
        ([face_at(600)], 0, CAMERA, ""),
        ([face_at(1600)], 0, Camera(2500, 2500), ""),
        ([face_at(220)], 0, CAMERA, "too near"),
        ([face_at(1600)], 0, CAMERA, "too far"),
        ([face_at(1200)], 0, Camera(365, 365), "too far"),
        ([face_at(600, measured=False)], 0, CAMERA, "poorly measured: 0 of 1"),
        ([face_at(600, error_mm=8)], 0, CAMERA, "poorly measured, to about 8 mm"),
        ([], 0, CAMERA, "little depth"),
        ([], 150, CAMERA, "Something is too near"),
        ([], 3000, CAMERA, "Everything is too far"),
        ([], 800, CAMERA, "No face in view"),
    ],
)
def test_advice(faces, wall_mm, camera, words):
    advice = advise(np.full((48, 64), wall_mm, np.uint16), camera, faces)
    assert [words in sentence for sentence in advice] == ([True] if words else [])
