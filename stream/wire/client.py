"""Receiving results: `subscribe`, and its twin for asyncio."""

import math
import time
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self, TypeVar

import zmq

from depthmark.calibration import InputError
from depthmark.stream.wire.connection import Connection
from depthmark.stream.wire.messages import Map
from depthmark.stream.wire.record import Result

_LONGEST_WAIT_S = 0.1  # connections have timers to look at

Poller = TypeVar("Poller", bound=zmq.Poller)


class _Subscription:
    """All but the waiting, which is the one thing that asyncio does differently."""

    def __init__(
        self,
        endpoints: str | Sequence[str] | None = None,
        *,
        timeout_s: float | None = None,
        every: bool | None = None,
        key: Path | str | None = None,
        server_key: Path | str | Sequence[Path | str] | None = None,
    ) -> None:
        wanted: Sequence[str | None] = (
            [endpoints] if endpoints is None or isinstance(endpoints, str) else list(endpoints)
        )
        if not wanted:
            raise InputError("there is no endpoint to subscribe to")
        keys = dict(zip(wanted, _keys_for(len(wanted), key, server_key), strict=True))
        self._timeout_s = math.inf if timeout_s is None else timeout_s
        self._connections: deque[Connection] = deque()
        with ExitStack() as resources:
            context = zmq.Context()
            resources.callback(context.destroy, linger=0)
            for endpoint in keys:
                self._connections.append(
                    connection := Connection(context, endpoint, every, keys[endpoint])
                )
                resources.callback(connection.close)
                connection.connect()
            self.endpoints = [connection.endpoint for connection in self._connections]
            # A loop that is left early must hang up, or a replay would wait for it.
            self._close = weakref.finalize(self, resources.pop_all().close)

    @property
    def status(self) -> dict[str, Map]:
        """The last status that was read from each endpoint that has sent one."""
        return {
            connection.endpoint: connection.inbox.status
            for connection in self._connections
            if connection.inbox.status
        }

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _is_open(self) -> bool:
        if all(connection.inbox.finished for connection in self._connections):
            self.close()
        return self._close.alive

    def _take(self, deadline_s: float) -> Result | None:
        late = time.monotonic() >= deadline_s
        for _ in range(len(self._connections)):
            self._connections.rotate(-1)  # in turns, so that a busy camera cannot starve another
            if result := self._connections[-1].take(hurry=late):
                return result
        if late and self._is_open():
            silent = " or ".join(connection.explain_silence() for connection in self._connections)
            raise TimeoutError(f"no record in {self._timeout_s:g} s from {silent}")
        return None

    def _watching(self, poller: Poller) -> Poller:
        for connection in self._connections:
            for socket in connection.sockets:
                poller.register(socket, zmq.POLLIN)
        return poller


class Subscription(_Subscription):
    """Iterates over the results from one or more `endpoints`, until each stream has ended.

    With none, it connects to where `depthmark run` publishes by default. It skips to the newest
    record of a live stream and yields every record of a replay; `every` overrides that. It raises
    `TimeoutError` after `timeout_s` with no record, `RecordError` for a bad message, and
    `StreamError` for a replay that ends early, and can be iterated further after each. An encrypted
    stream needs our secret `key` and the publisher's public `server_key`: one for all endpoints, or
    one for each.
    """

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Result:
        deadline_s = time.monotonic() + self._timeout_s
        while self._is_open():
            if result := self._take(deadline_s):
                return result
            if self._is_open():
                self._watching(zmq.Poller()).poll(_wait_ms(deadline_s))
        raise StopIteration


class AsyncSubscription(_Subscription):
    """As `subscribe`, for `async for`."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Result:
        import asyncio  # here, as it would slow every other subscriber's start

        import zmq.asyncio

        deadline_s = time.monotonic() + self._timeout_s
        await asyncio.sleep(0)  # other tasks get their turn even while records never run out
        while self._is_open():
            if result := self._take(deadline_s):
                return result
            if self._is_open():
                await self._watching(zmq.asyncio.Poller()).poll(_wait_ms(deadline_s))
        raise StopAsyncIteration


subscribe = Subscription
subscribe_async = AsyncSubscription


def _wait_ms(deadline_s: float) -> int:
    return math.ceil(1000 * max(0, min(deadline_s - time.monotonic(), _LONGEST_WAIT_S)))


def _keys_for(
    count: int, key: Path | str | None, server_key: Path | str | Sequence[Path | str] | None
) -> Sequence[tuple[Path, Path] | None]:
    if key is None and not server_key:
        return [None] * count
    if key is None or not server_key:
        raise InputError("give both our secret key and the publisher's public key, or neither")
    servers = [server_key] if isinstance(server_key, Path | str) else list(server_key)
    if len(servers) not in (1, count):
        raise InputError(f"give one server key, or one for each of the {count} endpoints")
    return [(Path(key), Path(server)) for server in servers] * (count // len(servers))
