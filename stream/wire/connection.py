"""A subscriber's connection to one publisher. Nothing here waits."""

import logging
import math
import time
from pathlib import Path

import zmq

from depthmark.stream.wire.endpoint import Endpoint
from depthmark.stream.wire.monitor import Monitor, readable
from depthmark.stream.wire.record import (
    FACES_TOPIC,
    MAX_MESSAGE_BYTES,
    READING_TOPIC,
    STATUS_TOPIC,
    Map,
    RecordError,
    Result,
    field,
    unpack,
)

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
    """Holds the next record of `endpoint`. `keys` are our secret key and the publisher's key."""

    def __init__(
        self,
        context: zmq.Context,
        endpoint: str,
        every: bool | None,
        keys: tuple[Path, Path] | None,
    ) -> None:
        self.endpoint = endpoint
        self.status: Map | None = None
        self._address = Endpoint.parse(endpoint)
        self._every = every
        self._next: Map | None = None
        self._stream: str | None = None
        self._seq: int | None = None
        self._missed = 0
        self._restarted = self._ended = self._connected = False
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
        if keys:
            from depthmark.stream.wire.keys import identify

            identify(socket, *keys)
        # Status first: a publisher that waits for us may begin as soon as we ask for records.
        socket.subscribe(STATUS_TOPIC)
        socket.subscribe(FACES_TOPIC)
        self._monitor = Monitor(socket, _EVENTS)
        self.sockets = (socket, self._monitor.socket)

    def connect(self) -> None:
        self._address.connect(self._socket)

    def close(self) -> None:
        self._monitor.close()
        self._socket.close(linger=0)

    @property
    def finished(self) -> bool:
        return self._ended and self._next is None

    def explain_silence(self) -> str:
        if self._refusal:
            return f"{self.endpoint} ({self._refusal})"
        if not self._connected:
            return f"{self.endpoint} (nothing publishes there)"
        state = self.status and self.status["state"]
        return f"{self.endpoint} (its state is {state!r})" if state else self.endpoint

    def take(self, hurry: bool = False) -> Result | None:
        """The next result, if there is one. In a `hurry`, do not wait for a backlog to clear."""
        try:
            self._receive()
            self._watch_connection()
            catching_up = self._fresh_s is not None and time.monotonic() < self._fresh_s
            if self._next is None or (catching_up and not hurry and not self._ended):
                return None
            record, self._next, self._fresh_s = self._next, None, None
            return self._result(record)
        except RecordError as error:
            raise RecordError(f"{self.endpoint}: {error}") from error

    def _receive(self) -> None:
        """Read up to the next record that must not be skipped, or else all that has arrived."""
        for _ in range(_QUEUE):
            if (self._next and self._wants_every(self._next)) or not readable(self._socket):
                return
            message, *more = self._socket.recv_multipart()
            if more:
                raise RecordError("malformed message: it has more than one part")
            topic, content = unpack(message)
            if topic == FACES_TOPIC:
                self._note_record(content)
            else:
                self._note_status(content)
                if self._ended:
                    return
        # Our queue was full, so more old records wait in the system's buffers and the publisher's.
        self._fresh_s = self._fresh_s or time.monotonic() + _CATCH_UP_S

    def _wants_every(self, record: Map) -> bool:
        return bool(record.get("replay")) if self._every is None else self._every

    def _note_record(self, record: Map) -> None:
        seq = field(record, "seq", int)
        self._note_stream(record)
        if self._seq is None and record.get("replay"):
            self._seq = -1  # a replay is wanted from its start, a live stream from now
        self._note_gap(seq - 1)
        self._missed += self._next is not None
        self._next, self._seq, self._ended = record, seq, False

    def _note_status(self, status: Map) -> None:
        self._ended = field(status, "state", str) == "ended"
        self.status = status
        last_seq = field(status, "seq", int | None)
        if self._ended and last_seq is not None and status.get("stream") == self._stream:
            self._note_gap(last_seq)

    def _note_stream(self, record: Map) -> None:
        stream = field(record, "stream", str | None)
        if self._seq is not None and stream != self._stream:
            log.warning("%s: the publisher restarted.", self.endpoint)
            self._seq, self._restarted = None, True
        self._stream = stream

    def _note_gap(self, last_seq: int) -> None:
        if self._seq is not None and last_seq > self._seq:
            log.warning("%s: records %d to %d were lost.", self.endpoint, self._seq + 1, last_seq)
            self._missed += last_seq - self._seq

    def _result(self, record: Map) -> Result:
        result = Result.from_map(record)
        result.endpoint = self.endpoint
        result.missed, result.restarted = self._missed, self._restarted
        self._missed, self._restarted = 0, False
        if result.replay and time.monotonic() > self._reading_s + _READING_PERIOD_S:
            # Queues hide our progress from the publisher, which could take us for stalled.
            self._reading_s = time.monotonic()
            self._socket.subscribe(READING_TOPIC)
            self._socket.unsubscribe(READING_TOPIC)
        return result

    def _watch_connection(self) -> None:
        """ZeroMQ retries at once after a lost connection, but never after a broken protocol."""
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
        if self._hung_up_s is None or self._next is not None:
            return
        if time.monotonic() > self._hung_up_s + _RETRY_WITHIN_S:
            self._start_again()

    def _start_again(self) -> None:
        was_connected, self._connected, self._hung_up_s = self._connected, False, None
        self._socket.disconnect(self._address.address)
        self.connect()
        if was_connected:
            raise RecordError(
                f"a message is over the limit of {MAX_MESSAGE_BYTES:,} bytes, or is not ZeroMQ's"
            )
