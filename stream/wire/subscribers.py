"""Who subscribes to a publisher, and whether they have taken all that it sent."""

import selectors
import socket
import time
from contextlib import suppress

import zmq

from depthmark.stream.wire.messages import FACES_TOPIC, READING_TOPIC, STATUS_TOPIC
from depthmark.stream.wire.monitor import Monitor, readable


class Subscribers:
    """The connections of an XPUB socket whose subscriptions match records.

    ZeroMQ reports subscriptions, not subscribers, and one subscriber may make several that match.
    So they are grouped by the file descriptor of the connection that brought them.
    """

    def __init__(self, publisher: zmq.Socket) -> None:
        publisher.setsockopt(zmq.XPUB_VERBOSER, 1)
        self._publisher = publisher
        self._monitor = Monitor(publisher, zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED)
        self._prefixes: dict[int, set[bytes]] = {}
        self.last_reading_s = 0.0  # when a subscriber last said that it is still reading
        self.newcomer = False  # somebody has subscribed to status, and is yet to get one
        self.leavers = 0

    @property
    def subscribers(self) -> list[int]:
        """The file descriptor of each subscriber to records, as of the last `update`."""
        return [descriptor for descriptor, prefixes in self._prefixes.items() if prefixes]

    @property
    def connected(self) -> bool:
        """Whether there was any connection at all, as of the last `update`."""
        return bool(self._prefixes)

    def update(self) -> None:
        while readable(self._publisher):
            message = self._publisher.recv(copy=False)
            self._update_connections()
            with suppress(zmq.ZMQError):  # what ZeroMQ cancels for a leaver has no descriptor
                self._note(int(message.get(zmq.SRCFD)), message.bytes)
        self._update_connections()

    def hold(self) -> list[socket.socket]:
        """A duplicate of each subscriber's connection, which outlasts ZeroMQ's own."""
        self.update()
        held = {}
        for descriptor in self.subscribers:
            with suppress(OSError):
                held[descriptor] = socket.socket(fileno=socket.dup(descriptor))
        self.update()
        for descriptor in held.keys() - self.subscribers:  # it may be another file's by now
            held.pop(descriptor).close()
        return list(held.values())

    def close(self) -> None:
        self._monitor.close()

    def _update_connections(self) -> None:
        for event, descriptor in self._monitor.events():
            if event == zmq.EVENT_ACCEPTED:
                self._prefixes[descriptor] = set()
            else:
                self.leavers += bool(self._prefixes.pop(descriptor, None))

    def _note(self, descriptor: int, message: bytes) -> None:
        subscribes, prefix = message[:1] == b"\x01", message[1:]
        self.newcomer |= subscribes and STATUS_TOPIC.startswith(prefix)
        if prefix == READING_TOPIC:
            self.last_reading_s = time.monotonic()
        elif descriptor in self._prefixes and FACES_TOPIC.startswith(prefix):
            if subscribes:
                self._prefixes[descriptor].add(prefix)
            else:
                self._prefixes[descriptor].discard(prefix)


def have_room(connections: list[socket.socket]) -> bool:
    """Whether the system would take more data for each connection."""
    with selectors.DefaultSelector() as selector:
        for connection in connections:
            selector.register(connection, selectors.EVENT_WRITE)
        return not connections or len(selector.select(0)) == len(connections)


def wait_for_hang_ups(connections: list[socket.socket], stall_s: float) -> bool:
    """Wait until each subscriber has read to the end and hung up. False if one stalls.

    Closing at once could lose what the system still buffers: a ZeroMQ subscriber that is behind
    discards it when the other end goes away.
    """
    with selectors.DefaultSelector() as selector:
        for connection in connections:
            with suppress(OSError):  # it has hung up already
                connection.shutdown(socket.SHUT_WR)
                selector.register(connection, selectors.EVENT_READ, connection)
        while selector.get_map():
            if not (ready := selector.select(stall_s)):
                return False
            for key, _ in ready:
                if not _still_reading(key.data):
                    selector.unregister(key.data)
    return True


def _still_reading(connection: socket.socket) -> bool:
    try:
        return bool(connection.recv(4096))
    except ConnectionError:
        return False
