"""What happens to a ZeroMQ socket's connections, which the socket itself does not tell."""

import struct
from collections.abc import Iterator

import zmq


class Monitor:
    """Collects the `events` (a mask of `zmq.EVENT_*`) of the socket `watched`."""

    def __init__(self, watched: zmq.Socket, events: int) -> None:
        address = f"inproc://monitor-{watched.underlying}"
        watched.monitor(address, events)
        self._watched = watched
        self.socket = watched.context.socket(zmq.PAIR)
        self.socket.rcvhwm = 0  # a full queue of events would block ZeroMQ's own thread
        self.socket.connect(address)

    def events(self) -> Iterator[tuple[int, int]]:
        """Each event so far, with its value: for a connection, its file descriptor."""
        while readable(self.socket):
            yield struct.unpack("=HI", self.socket.recv_multipart()[0])

    def close(self) -> None:
        self._watched.disable_monitor()
        self.socket.close(linger=0)


def readable(socket: zmq.Socket) -> bool:
    return bool(int(socket.getsockopt(zmq.EVENTS)) & _POLLIN)


_POLLIN = int(zmq.POLLIN)  # an operation on the enum itself takes a microsecond
