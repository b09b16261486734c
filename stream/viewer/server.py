"""The viewer's web server. The page asks for each picture, so with no page there is no work."""

import asyncio
import secrets
import socket
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from importlib.resources import files
from typing import Self

from aiohttp import web
from aiohttp.typedefs import Handler

from depthmark.detectors import Detector
from depthmark.stream.frame import Frame
from depthmark.stream.viewer.panels import draw_panels, warm_up
from depthmark.stream.wire.messages import Map
from depthmark.stream.wire.record import Result

_FILES = {"index.html": "text/html", "viewer.css": "text/css", "viewer.js": "text/javascript"}
_LOOPBACK_NAMES = {"127.0.0.1", "localhost"}
_FRAME_WAIT_S = 0.25  # after which the page gets the news without a new picture
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Viewer:
    """Serves the page at `url` from a thread of its own, within a `with` block.

    Every local user can reach a loopback port, so `url` holds a secret. `status` gives the stream's
    health, as `Publisher.status` does.
    """

    def __init__(
        self,
        status: Callable[[], Map],
        detector: Detector,
        *,
        budget_ms: float | None = None,
    ) -> None:
        self._status, self._budget_ms = status, budget_ms
        self._cascades = detector.model.cascades
        self._secret = secrets.token_urlsafe(16)
        self._wanted = False
        self._undrawn: tuple[Frame, Result, float] | None = None
        self._panels: Map | None = None
        self._arrived = asyncio.Event()
        warm_up(self._cascades)
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/{self._secret}/"

        app = web.Application(middlewares=[self._guard])
        app.router.add_get("/{secret}", self._add_slash)
        app.router.add_get("/{secret}/view.json", self._view)
        app.router.add_get("/{secret}/{file:.*}", self._file)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=2 * _FRAME_WAIT_S)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="viewer", daemon=True)
        self._thread.start()
        self._complete(self._runner.setup())
        self._complete(web.SockSite(self._runner, listener).start())

    def show(self, frame: Frame, result: Result, work_ms: float) -> None:
        """Offer a frame and its published result. They are copied only if a page waits for one."""
        if self._wanted:
            self._wanted = False
            frame = replace(frame, depth=frame.depth.copy())
            self._loop.call_soon_threadsafe(self._accept, frame, result, work_ms)

    def close(self) -> None:
        self._complete(self._runner.cleanup())
        self._wanted = False
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _complete(self, work: Coroutine[None, None, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _accept(self, frame: Frame, result: Result, work_ms: float) -> None:
        self._undrawn = frame, result, work_ms
        self._arrived.set()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Host stops a page whose name was rebound to us, and Origin any other page's script."""
        own_origin = f"http://{request.host}"
        secret = request.match_info.get("secret", "").encode(errors="replace")
        if request.host.partition(":")[0] not in _LOOPBACK_NAMES:
            raise web.HTTPForbidden(text="Open the viewer as 127.0.0.1 or localhost.")
        if request.headers.get("Origin", own_origin) != own_origin:
            raise web.HTTPForbidden(text="Other pages may not read the viewer.")
        if not secrets.compare_digest(secret, self._secret.encode()):
            raise web.HTTPForbidden(text="Open the whole address that `depthmark run` printed.")
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    async def _add_slash(self, request: web.Request) -> web.Response:
        raise web.HTTPFound(f"/{self._secret}/")

    async def _file(self, request: web.Request) -> web.Response:
        name = request.match_info["file"] or "index.html"
        if name not in _FILES:
            raise web.HTTPNotFound
        text = files("depthmark.stream.viewer").joinpath(name).read_text("utf-8")
        return web.Response(text=text, content_type=_FILES[name])

    async def _view(self, request: web.Request) -> web.Response:
        self._arrived.clear()
        self._wanted = True
        with suppress(TimeoutError):
            await asyncio.wait_for(self._arrived.wait(), _FRAME_WAIT_S)
        if self._undrawn:
            shown, self._undrawn = self._undrawn, None
            self._panels = draw_panels(*shown, self._cascades)
        view = {"status": self._status(), "budget_ms": self._budget_ms, "panels": self._panels}
        return web.json_response(view)
