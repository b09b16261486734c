"""Addresses of streams, and who else can reach them."""

import errno
import ipaddress
import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import zmq

from depthmark.calibration import InputError

DEFAULT_ENDPOINT = "tcp://127.0.0.1:5556"


@dataclass(frozen=True)
class Endpoint:
    """`tcp://host:port`, or `ipc://path`, which has no `host`."""

    address: str
    host: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        if re.fullmatch(r"ipc://.+", text):
            return cls(text)
        match = re.fullmatch(r"tcp://(\[[\w:.%]+\]|[\w.*-]+):(\*|[0-9]{1,5})", text)
        if not match or (match[2] != "*" and int(match[2]) > 65535):
            raise InputError(f"{text!r} is not an endpoint; write tcp://HOST:PORT or ipc://PATH")
        host = "127.0.0.1" if match[1].lower() == "localhost" else match[1]  # bind resolves no name
        return cls(f"tcp://{host}:{match[2]}", host.strip("[]"))

    @property
    def local(self) -> bool:
        """Whether only this machine can reach it."""
        if self.host in (None, "lo", "lo0"):
            return True
        try:
            return ipaddress.ip_address(self.host or "").is_loopback
        except ValueError:
            return False

    def connect(self, subscriber: zmq.Socket) -> None:
        subscriber.ipv6 = ":" in (self.host or "")
        try:
            subscriber.connect(self.address)
        except zmq.ZMQError as error:
            raise InputError(f"cannot connect to {self.address}: {error.strerror}") from error

    def bind(self, publisher: zmq.Socket) -> Path | None:
        """Listen here. Returns the socket file that this made, if any, for the caller to remove."""
        publisher.ipv6 = ":" in (self.host or "")
        try:
            if self.host is None:
                return self._bind_for_owner(publisher)
            publisher.bind(self.address)
        except zmq.ZMQError as error:
            if error.errno == zmq.EADDRINUSE:
                raise InputError(
                    f"{self.address} is in use; stop the program that publishes there, "
                    "or choose another endpoint with --publish"
                ) from error
            raise InputError(f"cannot publish on {self.address}: {error.strerror}") from error
        return None

    def _bind_for_owner(self, publisher: zmq.Socket) -> Path | None:
        name = self.address.removeprefix("ipc://")
        if name.startswith("@"):  # one of Linux's abstract sockets, which have no permissions
            publisher.setsockopt(zmq.IPC_FILTER_UID, os.getuid())
            publisher.bind(self.address)
            return None
        path = Path(name)
        _check_free(path)
        mask = os.umask(0o077)
        try:
            publisher.bind(self.address)
        finally:
            os.umask(mask)
        return path.absolute()


def _check_free(path: Path) -> None:
    """ZeroMQ deletes whatever is at the path, be it a document or another publisher's socket."""
    if not path.exists():
        return
    if not path.is_socket():
        raise InputError(f"cannot publish on ipc://{path}: a file of that name exists")
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(str(path)) != errno.ECONNREFUSED:  # as a dead publisher's would
            raise zmq.ZMQError(zmq.EADDRINUSE)
