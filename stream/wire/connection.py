"""A subscriber's connection to one publisher. Nothing here waits."""

import logging
import math
import time
from pathlib import Path

import zmq

from depthmark.stream.wire.default import subscribing_endpoint
from depthmark.stream.wire.inbox import Inbox
from depthmark.stream.wire.messages import (
    FACES_TOPIC,
    MAX_MESSAGE_BYTES,
    READING_TOPIC,
    STATUS_TOPIC,
    RecordError,
)
from depthmark.stream.wire.monitor import Monitor, readable
from depthmark.stream.wire.record import Result

_QUEUE = 1000  # messages that wait here while the caller is busy
_CATCH_UP_S = 0.2
_READING_PERIOD_S = 0.25
_RETRY_WITHIN_S = 1.0
_KEEPALIVE_S = 5
_HANDSHAKE_FAULTS: dict[int, str] = {
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: "it does not allow our key",
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL: "one end uses keys and the other does not",
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL: "it hung up; a key may be wrong or missing",
}
_EVENTS = (
    sum(_HANDSHAKE_FAULTS)
    | zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_DISCONNECTED
    | zmq.EVENT_CONNECT_RETRIED
)

log = logging.getLogger("depthmark")


class Connection:
    """Fills an `inbox` from `endpoint`. `keys` are our secret key and the publisher's key."""

    def __init__(
        self,
        context: zmq.Context,
        endpoint: str | None,
        every: bool | None,
        keys: tuple[Path, Path] | None,
    ) -> None:
        self._address = subscribing_endpoint(endpoint)
        self.endpoint = endpoint or self._address.address
        self.inbox = Inbox(self.endpoint, every)
        self._connected = False
        self._refusal: str | None = None
        self._hung_up_s: float | None = None
        self._fresh_s: float | None = None
        self._reading_s = -math.inf

        self._socket = socket = context.socket(zmq.SUB)
        socket.rcvhwm = _QUEUE
        socket.maxmsgsize = MAX_MESSAGE_BYTES
        # Without these we would wait for ever on a machine that lost power.
        socket.tcp_keepalive, socket.tcp_keepalive_cnt = 1, 3
        socket.tcp_keepalive_idle = socket.tcp_keepalive_intvl = _KEEPALIVE_S
        if keys := keys or self._address.keys:
            from depthmark.stream.wire.keys import identify

            identify(socket, *keys)
        socket.subscribe(STATUS_TOPIC)
        socket.subscribe(FACES_TOPIC)
        self._monitor = Monitor(socket, _EVENTS)
        self.sockets = (socket, self._monitor.socket)

    def connect(self) -> None:
        self._address.connect(self._socket)

    def close(self) -> None:
        self._monitor.close()
        self._socket.close(linger=0)

    def explain_silence(self) -> str:
        if self._refusal:
            return f"{self.endpoint} ({self._refusal})"
        if not self._connected:
            return f"{self.endpoint} (nothing publishes there)"
        state = self.inbox.status and self.inbox.status["state"]
        return f"{self.endpoint} (its state is {state!r})" if state else self.endpoint

    def take(self, hurry: bool = False) -> Result | None:
        """The next result, if there is one. In a `hurry`, do not wait for a backlog to clear."""
        try:
            self._receive()
            catching_up = self._fresh_s is not None and time.monotonic() < self._fresh_s
            held = catching_up and not hurry and not self.inbox.ended
            result = None if held else self.inbox.take(hurry)
            if result is None:
                self._watch_connection()
                return None
        except RecordError as error:
            raise RecordError(f"{self.endpoint}: {error}") from error
        self._fresh_s = None
        if result.replay:
            self._show_progress()
        return result

    def _receive(self) -> None:
        """Read up to the next record that must not be skipped, or else all that has arrived."""
        for _ in range(_QUEUE):
            if self.inbox.full or not readable(self._socket):
                return
            part = self._socket.recv(copy=False)  # quicker from cold than `recv_multipart`
            if part.more:
                self._socket.recv_multipart()
                raise RecordError("malformed message: it has more than one part")
            self.inbox.add(part.bytes)
        # Our queue was full, so more old records wait in the system's buffers and the publisher's.
        self._fresh_s = self._fresh_s or time.monotonic() + _CATCH_UP_S

    def _show_progress(self) -> None:
        """Queues hide our progress from the publisher, which could take us for stalled."""
        if time.monotonic() > self._reading_s + _READING_PERIOD_S:
            self._reading_s = time.monotonic()
            self._socket.subscribe(READING_TOPIC)
            self._socket.unsubscribe(READING_TOPIC)

    def _watch_connection(self) -> None:
        for event, _ in self._monitor.events():
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._connected, self._refusal = True, None
            elif event == zmq.EVENT_DISCONNECTED:
                self._hung_up_s = time.monotonic()
            elif event == zmq.EVENT_CONNECT_RETRIED:
                self._connected, self._hung_up_s = False, None
            elif self._refusal is None:
                self._refusal = _HANDSHAKE_FAULTS[event]
                log.warning("%s: cannot subscribe: %s.", self.endpoint, self._refusal)
        if not self._connected and not readable(self._socket):
            self.inbox.cut_off()
        # ZeroMQ retries at once after a lost connection, but never after a broken protocol.
        if self._hung_up_s is not None and time.monotonic() > self._hung_up_s + _RETRY_WITHIN_S:
            self._start_again()

    def _start_again(self) -> None:
        was_connected, self._connected, self._hung_up_s = self._connected, False, None
        self._socket.disconnect(self._address.address)
        self.connect()
        if was_connected:
            raise RecordError(
                f"a message is over the limit of {MAX_MESSAGE_BYTES:,} bytes, or is not ZeroMQ's"
            )
