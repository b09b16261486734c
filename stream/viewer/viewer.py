"""The live view of a stream. The page asks for each picture, so with no page there is no work."""

import math
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Self

from depthmark.calibration import InputError
from depthmark.detectors import Detector
from depthmark.stream.frame import Frame
from depthmark.stream.viewer.panels import draw_panels, warm_up
from depthmark.stream.viewer.playback import AWAY_S, Playback, Shown
from depthmark.stream.viewer.server import PageServer
from depthmark.stream.wire.messages import Map
from depthmark.stream.wire.publisher import Publisher
from depthmark.stream.wire.record import Result

_FRAME_WAIT_S = 0.1  # after which the page gets the news without a new picture
_STALLED_S = 2.0
_FAREWELL_S = 1.0  # for an open page to learn how the stream ended


class Viewer:
    """Serves the page at `url` until it is closed. `wait_for` is the `publisher`'s.

    Whoever paces a replay sets `playback`, and the page then has controls.
    """

    def __init__(
        self,
        publisher: Publisher,
        detector: Detector,
        *,
        budget_ms: float | None = None,
        wait_for: int = 0,
    ) -> None:
        self.playback: Playback | None = None
        self._publisher, self._budget_ms, self._wait_for = publisher, budget_ms, wait_for
        self._cascades = detector.model.cascades
        self._wanted = self._closing = False
        self._newest: Shown | None = None
        self._drawn: Shown | None = None
        self._panels: Map | None = None
        self._serial = 0  # of the panels, so that a page gets each only once
        self._asked_s = self._offered_s = -math.inf
        self._arrived, self._told_of_end = threading.Event(), threading.Event()
        warm_up(self._cascades)
        page = Path(__file__).with_name("page")
        self._server = PageServer(page, {"view.json": self._view}, {"steer": self._steer})
        self.url = self._server.url

    def show(self, frame: Frame, result: Result, work_ms: float) -> None:
        """Offer a frame and its published result. A live one is copied only if a page waits."""
        self._offered_s = time.monotonic()
        if self.playback:
            self.playback.add(Shown(self.playback.file, _copy(frame), result, work_ms))
        elif self._wanted:
            self._wanted, self._newest = False, Shown(None, _copy(frame), result, work_ms)
            self._arrived.set()

    def close(self) -> None:
        self._closing = True
        if time.monotonic() - self._asked_s < AWAY_S:
            self._told_of_end.wait(_FAREWELL_S)
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _view(self, asked: Map) -> Map:
        shown, controls = self.playback.look() if self.playback else (self._next_live(), None)
        self._asked_s = time.monotonic()
        closing, status = self._closing, self._publisher.status()
        if shown is not self._drawn:
            device = status["camera"] or {}
            self._panels = draw_panels(shown, self._cascades, device) if shown else None
            self._drawn, self._serial = shown, self._serial + 1
        view = {
            "state": self._state(status),
            "status": status,
            "budget_ms": self._budget_ms,
            "wait_for": self._wait_for,
            "controls": controls,
            "serial": self._serial,
        }
        if closing:
            self._told_of_end.set()
        return view if asked.get("has") == str(self._serial) else view | {"panels": self._panels}

    def _next_live(self) -> Shown | None:
        if time.monotonic() - self._asked_s > AWAY_S:
            self._newest = None  # it is from when a page last looked
        self._arrived.clear()
        self._wanted = True
        self._arrived.wait(_FRAME_WAIT_S)
        return self._newest

    def _state(self, status: Map) -> str:
        """The stream's state, in the finer terms that the page has words for."""
        match status["state"], status["reason"]:
            case "starting", _ if self._publisher.subscribers < self._wait_for:
                return "waiting"
            case "ended", None:
                return "closed" if self._closing else "finished"
            case "ended", reason:
                return "stopped" if reason == "interrupted" else "failed"
            case "running", _ if self.playback:
                return "paused" if self.playback.paused else "playing"
            case "running", _ if not status["fps"]:
                return "stalled" if time.monotonic() - self._offered_s > _STALLED_S else "running"
        return status["state"]

    def _steer(self, asked: Map) -> Map:
        if self.playback is None:
            raise InputError("only a replay can be steered")
        self.playback.steer(asked.get("action"))
        return {}


def _copy(frame: Frame) -> Frame:
    """All of `frame` that is drawn, in memory of its own."""
    placement = frame.placement and replace(frame.placement, grid_mm=None)
    return replace(frame, depth=frame.depth.copy(), placement=placement)
