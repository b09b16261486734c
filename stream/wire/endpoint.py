"""Addresses of streams, and who else can reach them."""

import errno
import ipaddress
import logging
import os
import re
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import zmq

from depthmark.calibration import InputError

log = logging.getLogger("depthmark")


@dataclass(frozen=True)
class Endpoint:
    """`tcp://host:port`, or `ipc://path`, which has no `host` and may be opened to a `group`.

    One that comes with `keys`, a secret and a public file, admits and trusts only their holder.
    """

    address: str
    host: str | None = None
    group: int | None = None
    keys: tuple[Path, Path] | None = None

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

    def guarding_keys(
        self, key: Path | None, allow: Path | None, insecure: bool
    ) -> tuple[Path, Path] | None:
        """The secret key to publish with and the folder of clients to admit, if any are needed."""
        if key and allow:
            return key, allow
        if key or allow:
            raise InputError(
                "--key and --allow go together: our secret key, and the clients to admit"
            )
        if not (self.local or insecure):
            raise InputError(
                f"other machines can reach {self.address}, and faces are biometric data; pass "
                "--key and --allow (see `depthmark keys --help`), or --insecure to let anybody "
                "read them"
            )
        return (self.keys[0], self.keys[1].parent) if self.keys else None

    def connect(self, subscriber: zmq.Socket) -> None:
        subscriber.ipv6 = ":" in (self.host or "")
        try:
            subscriber.connect(self.address)
        except zmq.ZMQError as error:
            raise InputError(f"cannot connect to {self.address}: {error.strerror}") from error

    def bind(self, publisher: zmq.Socket, resources: ExitStack) -> None:
        """Listen here. A socket's file is removed when `resources` are closed."""
        publisher.ipv6 = ":" in (self.host or "")
        try:
            if self.host is not None:
                publisher.bind(self.address)
            elif self.address.startswith("ipc://@"):
                self._bind_abstract(publisher)
            else:
                self._bind_file(publisher, resources)
        except zmq.ZMQError as error:
            if error.errno == zmq.EADDRINUSE:
                raise InputError(
                    f"{self.address} is in use; stop the program that publishes there, "
                    "or choose another endpoint with --publish"
                ) from error
            raise InputError(f"cannot publish on {self.address}: {error.strerror}") from error

    def _bind_abstract(self, publisher: zmq.Socket) -> None:
        """Linux's abstract sockets have no permissions, so ZeroMQ checks each caller."""
        publisher.setsockopt(zmq.IPC_FILTER_UID, os.getuid())
        if self.group is not None:
            publisher.setsockopt(zmq.IPC_FILTER_GID, self.group)
        publisher.bind(self.address)

    def _bind_file(self, publisher: zmq.Socket, resources: ExitStack) -> None:
        path = Path(self.address.removeprefix("ipc://")).absolute()
        _check_free(path)
        with _umask(0o077 if self.group is None else 0o066):  # the socket's own mode decides
            path.parent.mkdir(parents=True, exist_ok=True)
            publisher.bind(self.address)
        resources.callback(path.unlink, missing_ok=True)
        if self.group is not None:
            _open_to(path, self.group)


def group_id(name: str) -> int:
    import grp

    try:
        return int(name) if re.fullmatch("[0-9]{1,9}", name) else grp.getgrnam(name).gr_gid
    except (KeyError, ValueError):
        raise InputError(f"there is no group called {name}") from None


@contextmanager
def _umask(mask: int) -> Iterator[None]:
    before = os.umask(mask)
    try:
        yield
    finally:
        os.umask(before)


def _open_to(path: Path, group: int) -> None:
    try:
        os.chown(path, -1, group)
    except PermissionError:
        raise InputError("--group needs a group that you are a member of") from None
    path.chmod(0o660)
    for folder in path.resolve().parents:
        found = folder.stat()
        if not found.st_mode & (stat.S_IXGRP if found.st_gid == group else stat.S_IXOTH):
            log.warning("The group cannot reach %s until it may enter %s.", path, folder)


def _check_free(path: Path) -> None:
    """ZeroMQ deletes whatever is at the path, be it a document or another publisher's socket."""
    if not path.exists():
        return
    if not path.is_socket():
        raise InputError(f"cannot publish on ipc://{path}: a file of that name exists")
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(str(path)) != errno.ECONNREFUSED:  # as a dead publisher's would
            raise zmq.ZMQError(zmq.EADDRINUSE)
