"""Publishes records, and the stream's health, over ZeroMQ."""

import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import zmq

from depthmark.calibration import Camera, InputError
from depthmark.stream.output import explained
from depthmark.stream.wire.cameras import camera_map
from depthmark.stream.wire.default import publishing_endpoints
from depthmark.stream.wire.endpoint import Endpoint
from depthmark.stream.wire.face_maps import packed_triangles
from depthmark.stream.wire.messages import FACES_TOPIC, STATUS_TOPIC, VERSION, Map, pack, valid_text
from depthmark.stream.wire.record import Result
from depthmark.stream.wire.subscribers import Subscribers, have_room, wait_for_hang_ups

State = Literal["starting", "running", "reconnecting", "ended"]

STALL_S = 30.0
_STATUS_PERIOD_S = 1.0
_TICK_S = 0.05
_RATE_WINDOW_S = 2.0
_LINGER_MS = 500
_ARRIVING_S = 0.3  # ZeroMQ's subscribers try an address every 0.1 to 0.2 s
# Messages held for each subscriber: enough to ride out a busy machine's pauses. A replay can wait
# instead, and sees a slow reader's progress sooner through a short queue.
_LIVE_QUEUE, _REPLAY_QUEUE = 256, 64
# Left alone, the system buffers megabytes, which go stale and hide a slow reader's progress.
_SEND_BUFFER_BYTES = 2**16
_MAX_INCOMING_BYTES = 2**12  # subscribers send only handshakes and topics

log = logging.getLogger("depthmark")


class StalledError(InputError):
    """A subscriber stopped reading a replay, which promises it every record."""


class Publisher:
    """One stream. Use it in a `with` block, whose end sends `ended`.

    A replay is lossless: it goes at the pace of its slowest subscriber, and fails if one reads
    nothing for `stall_s`. A live stream never waits, and a subscriber that falls behind loses
    records. The default endpoint, like any ipc:// socket, admits only this user and `group`. One
    that other machines can reach needs a secret `key` and a folder of public keys to `allow`, or
    else `insecure`.
    """

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        replay: bool = False,
        wait_for: int = 0,
        group: str | None = None,
        key: Path | None = None,
        allow: Path | None = None,
        insecure: bool = False,
        stall_s: float = STALL_S,
    ) -> None:
        addresses = publishing_endpoints(endpoint, group)
        keys = addresses[0].guarding_keys(key, allow, insecure)
        self.stream = secrets.token_hex(6)
        self._replay, self._wait_for, self._stall_s = replay, wait_for, stall_s
        self._state: State = "starting"
        self._reason: str | None = None
        self._camera: Map | None = None
        self._triangles: np.ndarray | None = None
        self._news = False  # a status must go out before the next record
        self._count = self._dropped = 0
        self._sent_s: deque[float] = deque(maxlen=256)
        self._status_due_s = 0.0
        self._lock = threading.Lock()  # the caller and the heartbeat share the socket
        self._closing = threading.Event()
        with ExitStack() as resources:
            self._open(addresses, keys, resources)
            self._resources = resources.pop_all()
        self._opened_s = time.monotonic()
        self._heartbeat = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        self._heartbeat.start()

    def _open(
        self, addresses: list[Endpoint], keys: tuple[Path, Path] | None, resources: ExitStack
    ) -> None:
        context = zmq.Context()
        resources.callback(context.term)
        self._socket = socket = resources.enter_context(context.socket(zmq.XPUB))
        socket.linger = _LINGER_MS
        socket.sndhwm = _REPLAY_QUEUE if self._replay else _LIVE_QUEUE
        socket.sndbuf = _SEND_BUFFER_BYTES
        socket.sndtimeo = round(_TICK_S * 1000)
        socket.maxmsgsize = _MAX_INCOMING_BYTES
        socket.xpub_nodrop = self._replay
        if keys:
            from depthmark.stream.wire.keys import admit

            admit(socket, *keys)
        self._subscribers = Subscribers(socket)
        resources.callback(self._subscribers.close)
        for address in addresses:
            address.bind(socket, resources)
        self.endpoint: str = socket.getsockopt_string(zmq.LAST_ENDPOINT)

    @property
    def subscribers(self) -> int:
        """How many subscribe to records."""
        with self._lock:
            self._subscribers.update()
            return len(self._subscribers.subscribers)

    def wait_for_subscribers(self) -> None:
        """Return once there are `wait_for` subscribers. Status goes out meanwhile.

        A replay also gives those who were there before it the time to connect.
        """
        earliest_s = self._opened_s + (_ARRIVING_S if self._replay else 0)
        while self.subscribers < self._wait_for or time.monotonic() < earliest_s:
            time.sleep(0.01)

    def publish(self, result: Result) -> None:
        """Set `result`'s `stream`, `seq`, `replay`, `published_ns` and `camera`, and send it."""
        with self._lock:
            if (triangles := result.triangles) is not None and triangles is not self._triangles:
                self._news |= not np.array_equal(triangles, self._triangles)  # type: ignore[arg-type]
                self._triangles = triangles
            if self._news or self._state != "running":
                self._announce("running")
            result.stream, result.seq, result.replay = self.stream, self._count, self._replay
            result.camera, result.published_ns = self._camera, time.time_ns()
            if self._replay or self._subscribers.connected:  # packing is a fifth of a frame's work
                self._send(pack(FACES_TOPIC, result.to_map(triangles=False)))
            self._count += 1
            self._dropped += result.dropped
            self._sent_s.append(time.monotonic())

    def set_state(self, state: State, reason: str | None = None) -> None:
        """Announce a change of state at once. The `reason` is for people to read."""
        with self._lock:
            if (state, reason) != (self._state, self._reason):
                self._announce(state, reason)

    def set_camera(self, camera: Camera, shape: tuple[int, ...], **details: Any) -> None:
        """Describe the camera, whose frames have `shape` (h, w), before the next record."""
        self._camera, self._news = camera_map(camera, shape) | details, True

    def status(self) -> Map:
        """The stream's health, as it is published. Any thread may ask."""
        return {
            "v": VERSION,
            "stream": self.stream,
            "state": self._state,
            "reason": self._reason and valid_text(self._reason),
            "replay": self._replay,
            "seq": self._count - 1 if self._count else None,
            "fps": _rate_hz(list(self._sent_s.copy()), time.monotonic()),
            "dropped": self._dropped,
            "camera": self._camera,
        }

    def close(self, error: BaseException | None = None) -> None:
        """End the stream, giving any `error` as the reason.

        A replay waits until its subscribers have everything, unless it was interrupted.
        """
        if self._closing.is_set():
            return
        self._closing.set()
        self._heartbeat.join()
        reason = None if error is None else explained(error) or "interrupted"
        interrupted = isinstance(error, KeyboardInterrupt | SystemExit | StalledError)
        with self._resources:
            if self._replay and not interrupted:
                self._listen()
                self.set_state("ended", reason)
                self._deliver_the_rest()
            else:
                self._socket.xpub_nodrop = False
                self.set_state("ended", reason)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close(error)

    def _announce(self, state: State, reason: str | None = None) -> None:
        self._state, self._reason, self._news = state, reason, False
        self._send(self._status_message())

    def _status_message(self) -> bytes:
        status = self.status()
        if self._triangles is not None:
            status["triangles"] = packed_triangles(self._triangles)
        return pack(STATUS_TOPIC, status)

    def _send(self, message: bytes) -> None:
        def sent() -> bool:
            try:
                self._socket.send(message)
            except zmq.Again:  # only a replay's socket refuses, after a tick
                return False
            return True

        self._persist(sent)

    def _persist(self, attempt: Callable[[], bool]) -> None:
        """Repeat `attempt` until it succeeds or a subscriber has stalled."""
        started_s = time.monotonic()
        while not attempt():
            self._listen_and_beat()
            if time.monotonic() - max(started_s, self._subscribers.last_reading_s) > self._stall_s:
                raise self._stalled()

    def _deliver_the_rest(self) -> None:
        with ExitStack() as held:
            connections = [
                held.enter_context(connection) for connection in self._subscribers.hold()
            ]

            def flushed() -> bool:
                """ZeroMQ fills any room that there is, until its queues are empty."""
                time.sleep(_TICK_S / 5)
                return have_room(connections)

            self._persist(flushed)
            self._socket.linger = round(self._stall_s * 1000)
            closing_s = time.monotonic()
            self._resources.close()
            lingered_in_vain = time.monotonic() - closing_s > 0.99 * self._stall_s
            if lingered_in_vain or not wait_for_hang_ups(connections, self._stall_s):
                raise self._stalled()

    def _stalled(self) -> StalledError:
        return StalledError(
            f"a subscriber to {self.endpoint} has stalled for {self._stall_s:g} s, "
            "so the replay cannot deliver every record"
        )

    def _beat(self) -> None:
        while not self._closing.wait(_TICK_S):
            with self._lock:
                self._listen_and_beat()

    def _listen(self) -> None:
        self._subscribers.update()
        if self._subscribers.leavers and self._replay and self._state == "running":
            log.warning("A subscriber left before the end of the replay.")
        self._subscribers.leavers = 0

    def _listen_and_beat(self) -> None:
        self._listen()
        now_s = time.monotonic()
        if self._state != "ended" and (now_s >= self._status_due_s or self._subscribers.newcomer):
            self._status_due_s = now_s + _STATUS_PERIOD_S - _TICK_S / 2
            self._subscribers.newcomer = False
            self._send_heartbeat()

    def _send_heartbeat(self) -> None:
        """One full queue makes a replay's socket refuse everybody, so status gets extra room."""
        if self._replay:
            self._socket.sndhwm = 2 * _REPLAY_QUEUE
        try:
            self._socket.send(self._status_message(), zmq.DONTWAIT)
        except zmq.Again:
            pass
        finally:
            if self._replay:
                self._socket.sndhwm = _REPLAY_QUEUE


def _rate_hz(sent_s: list[float], now_s: float) -> float:
    """Over the last seconds or, in a stream too slow for that, over its last few frames."""
    window_s = max(_RATE_WINDOW_S, 2.5 * (sent_s[-1] - sent_s[-2]) if len(sent_s) > 1 else 0)
    recent_s = [each_s for each_s in sent_s if each_s > now_s - window_s]
    span_s = recent_s[-1] - recent_s[0] if recent_s else 0
    return float(f"{(len(recent_s) - 1) / span_s:.3g}") if span_s else 0.0
