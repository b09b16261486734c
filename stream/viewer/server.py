"""The guarded web server behind the viewer and the review page."""

import asyncio
import json
import secrets
import socket
import threading
from collections.abc import Callable, Coroutine, Mapping
from pathlib import Path
from typing import Self

from aiohttp import web
from aiohttp.typedefs import Handler

from depthmark.calibration import InputError
from depthmark.stream.output import explained, printable
from depthmark.stream.wire.messages import Map

Route = Callable[[Map], Map]  # from a request's query, or its JSON, to the answer

_SHARED = Path(__file__).with_name("shared")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_LOOPBACK_NAMES = {"127.0.0.1", "localhost"}
_CLOSING_S = 0.5
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with none, a page's own writes may have a null Origin
    "X-Content-Type-Options": "nosniff",
}


class PageServer:
    """Serves the files in the folder `page` at `url`, until it is closed.

    `reads` answer GET and `writes` answer POST, one at a time, in a thread of the server's own.
    Every local user can reach a loopback port, so `url` holds a secret.
    """

    def __init__(self, page: Path, reads: Mapping[str, Route], writes: Mapping[str, Route]) -> None:
        self._reads, self._writes = reads, writes
        files = [*_SHARED.iterdir(), *page.iterdir()]
        self._files = {file.name: file for file in files if file.suffix in _TYPES}
        self._secret = secrets.token_urlsafe(16)
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/{self._secret}/"

        app = web.Application(middlewares=[self._guard])
        app.router.add_get("/{secret}", self._add_slash)
        app.router.add_get("/{secret}/{name:.*}", self._get)
        app.router.add_post("/{secret}/{name:.*}", self._post)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=_CLOSING_S)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="pages", daemon=True)
        self._thread.start()
        self._complete(self._runner.setup())
        self._complete(web.SockSite(self._runner, listener).start())

    def close(self) -> None:
        if self._loop.is_closed():
            return
        self._complete(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _complete(self, work: Coroutine[None, None, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Host stops a page whose name was rebound to us, and Origin any other page's script."""
        own_origin = f"http://{request.host}"
        secret = request.match_info.get("secret", "").encode(errors="replace")
        if request.host.partition(":")[0] not in _LOOPBACK_NAMES:
            raise web.HTTPForbidden(text="Open this page as 127.0.0.1 or localhost.")
        if request.headers.get("Origin", own_origin) != own_origin:
            raise web.HTTPForbidden(text="Other pages may not use this one.")
        if not secrets.compare_digest(secret, self._secret.encode()):
            raise web.HTTPForbidden(text="Open the whole address that depthmark printed.")
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    async def _add_slash(self, request: web.Request) -> web.Response:
        raise web.HTTPFound(f"/{self._secret}/")

    async def _get(self, request: web.Request) -> web.Response:
        name = request.match_info["name"] or "index.html"
        if file := self._files.get(name):
            return web.Response(text=file.read_text("utf-8"), content_type=_TYPES[file.suffix])
        return _answer(self._reads.get(name), dict(request.query))

    async def _post(self, request: web.Request) -> web.Response:
        if request.content_type != "application/json":  # which no form on another page can send
            raise web.HTTPUnsupportedMediaType(text="Send JSON.")
        try:
            asked = json.loads(await request.read())
        except (ValueError, RecursionError):
            asked = None
        if not isinstance(asked, dict):
            raise web.HTTPBadRequest(text="Send a JSON object.")
        return _answer(self._writes.get(request.match_info["name"]), asked)


def _answer(route: Route | None, asked: Map) -> web.Response:
    if route is None:
        raise web.HTTPNotFound
    try:
        answer = route(asked)
    except (InputError, OSError) as error:
        return web.Response(status=400, text=printable(explained(error)))
    return web.Response(text=json.dumps(answer, allow_nan=False), content_type="application/json")
