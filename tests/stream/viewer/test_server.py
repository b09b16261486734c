"""The guard on both pages, and what the viewer costs a stream."""

import time
from dataclasses import replace
from urllib.parse import urlsplit

import numpy as np
import pytest

from depthmark.calibration import InputError
from depthmark.detectors import Detector
from depthmark.stream import Frame, Publisher, Result, Stream, pipeline
from depthmark.stream.viewer import playback, viewer
from depthmark.stream.viewer.playback import Playback, Shown
from depthmark.stream.viewer.server import PageServer
from depthmark.stream.wire import publisher
from tests.browser import answer, ask
from tests.scenes import CAMERA
from tests.streams import ANY_PORT

FRAME = Frame(np.full((48, 64), 900, np.uint16), CAMERA, "wall")


@pytest.fixture
def served(tmp_path):
    """The server's address, and what has been written to it."""
    written = []

    def write(asked):
        if not asked:
            raise InputError("say something")
        written.append(asked)
        return {}

    (tmp_path / "index.html").write_text("<title>")
    (tmp_path / "secret.py").write_text("")
    with PageServer(tmp_path, {"echo": lambda asked: asked}, {"write": write}) as server:
        yield server.url, written


@pytest.mark.parametrize(("route", "body"), [("", None), ("echo", None), ("write", {"a": 1})])
def test_only_the_whole_address_on_loopback_is_served(served, route, body):
    (url, written), port = served, urlsplit(served[0]).port
    assert ask(url + route, body, Host=f"rebound.example:{port}")[0] == 403
    for origin in ("http://other.example", "null", f"http://127.0.0.1:{port + 1}"):
        assert ask(url + route, body, Origin=origin)[0] == 403
    for path in ("/", "/wrong/", "/%C3%A9/"):
        status, text = ask(f"http://127.0.0.1:{port}{path}{route}", body)
        assert (status, "whole address" in text) == (403, True)
    assert written == []
    own = {"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}
    assert ask(url + route, body, **own)[0] == 200


def test_a_write_must_be_a_posted_json_object(served):
    url, written = served
    assert ask(url + "write?a=1")[0] == ask(url + "secret.py")[0] == 404
    assert ask(url + "write", '{"a": 1}', **{"Content-Type": "text/plain"})[0] == 415
    assert [ask(url + "write", text)[0] for text in ("[1]", "{", "[" * 10**5)] == [400] * 3
    assert ask(url + "write", {}) == (400, "say something")
    assert written == []


def test_nothing_is_copied_or_drawn_while_nobody_looks(monkeypatch):
    drawn, result = [], Result.of(FRAME, [])
    monkeypatch.setattr(viewer, "draw_panels", lambda shown, *_: drawn.append(shown) or {})
    with Publisher(ANY_PORT) as stream, viewer.Viewer(stream, Detector()) as shown:
        shown.show(replace(FRAME, depth=None), result, 1.0)
        answer(shown.url + "view.json")
        for _ in range(10):
            shown.show(FRAME, result, 1.0)
        assert drawn == []
        monkeypatch.setattr(viewer, "AWAY_S", 1e9)
        serial = answer(shown.url + "view.json")["serial"]
        assert "panels" not in answer(f"{shown.url}view.json?has={serial}")
        assert len(drawn) == 1
        assert not np.shares_memory(drawn[0].frame.depth, FRAME.depth)
        monkeypatch.setattr(viewer, "AWAY_S", 0)  # a page that comes back gets no old frame
        assert answer(shown.url + "view.json")["panels"] is None


def test_a_replay_keeps_frames_to_step_back_to_only_for_a_page_and_within_bounds(monkeypatch):
    monkeypatch.setattr(playback, "AWAY_S", 1e9)
    monkeypatch.setattr(playback, "_KEPT_BYTES", 4 * FRAME.depth.nbytes)
    kept = Playback()
    for count, earlier in ((3, 0), (2, 2), (9, 3)):
        for index in range(count):
            kept.add(Shown(None, replace(FRAME, index=index)))
        assert kept.look()[1]["earlier"] == earlier
    for _ in range(9):
        kept.steer("back")
    assert kept.look()[0].frame.index == 5


def test_separate_scans_stay_on_an_open_page_but_a_closed_one_slows_nothing(monkeypatch):
    monkeypatch.setattr(publisher, "_ARRIVING_S", 0)
    monkeypatch.setattr(pipeline, "LOOK_S", 1e6)
    monkeypatch.setattr(playback, "AWAY_S", 1e9)
    with Stream(view=True, replay=True, track=False) as stream:
        feeder = pipeline.Pipeline(stream)
        results = feeder.results(replace(FRAME, source=name) for name in "abc")
        assert next(results) is None
        feeder.playback.look()
        assert next(filter(None, results)).source == "a"
        assert [next(results) for _ in range(3)] == [None] * 3
        monkeypatch.setattr(playback, "AWAY_S", 0)
        assert [result.source for result in results if result] == ["b", "c"]


@pytest.mark.parametrize(
    ("ago_s", "rate"), [([9, 5, 1], 0.25), ([1.2, 1.1, 1], 10), ([3.2, 3.1, 3], 0), ([1], 0)]
)
def test_a_slow_stream_has_a_rate_and_a_silent_one_has_none(ago_s, rate):
    now_s = time.monotonic()
    assert publisher._rate_hz([now_s - each for each in ago_s], now_s) == rate
