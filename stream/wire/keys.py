"""CURVE keys, in ZeroMQ's certificate files: `NAME.key` to hand out, `NAME.key_secret` to keep."""

import logging
import os
import re
import stat
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import zmq
import zmq.auth
from zmq.utils import z85

from depthmark.calibration import InputError
from depthmark.stream.output import private_folder, refuse_overwrite

_Z85_KEY = re.compile(rb"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}")
_ZAP_ADDRESS = "inproc://zeromq.zap.01"  # where ZeroMQ asks whether to admit a client
_CREDENTIAL_MODE = 0o440  # systemd's LoadCredential: an access list shows as the group's bits

log = logging.getLogger("depthmark")


def create_keys(names: Iterable[Path], force: bool = False) -> list[Path]:
    """Write a new pair for each of `names`, and return the files."""
    pairs = {name: (Path(f"{name}.key"), Path(f"{name}.key_secret")) for name in names}
    files = [path for pair in pairs.values() for path in pair]
    for path in files:
        refuse_overwrite(path, force)
    for public, secret in pairs.values():
        private_folder(public.parent)
        with TemporaryDirectory(dir=public.parent, prefix=".") as staging:
            new_public, new_secret = map(Path, zmq.auth.create_certificates(staging, "new"))
            new_secret.chmod(0o600)
            new_secret.replace(secret)
            new_public.replace(public)
    return files


def user_keys(folder: Path) -> tuple[Path, Path]:
    """The secret and the public file of a user's own pair, which is made on first use."""
    if not folder.exists():
        with TemporaryDirectory(dir=folder.parent) as staging:
            create_keys([Path(staging, "keys", "user")])
            with suppress(OSError):  # the other end of the stream was first
                Path(staging, "keys").rename(folder)
    return folder / "user.key_secret", folder / "user.key"


def admit(publisher: zmq.Socket, key: Path, allow: Path) -> None:
    """Encrypt `publisher` with the secret `key`, and admit the clients in folder `allow`."""
    publisher.curve_publickey, publisher.curve_secretkey = _key_pair(key)
    publisher.curve_server = True
    publisher.zap_domain = b"depthmark"
    if not _allowed(allow):
        raise InputError(f"{allow} is not a folder that holds a client's public key, NAME.key")
    requests = publisher.context.socket(zmq.REP)
    requests.linger = 0
    requests.bind(_ZAP_ADDRESS)
    threading.Thread(target=_answer, args=(requests, allow), name="keys", daemon=True).start()


def identify(subscriber: zmq.Socket, key: Path, server_key: Path) -> None:
    """Make `subscriber` show its secret `key`, and trust only the holder of `server_key`."""
    subscriber.curve_publickey, subscriber.curve_secretkey = _key_pair(key)
    subscriber.curve_serverkey = _load(server_key)[0]


def _answer(requests: zmq.Socket, allow: Path) -> None:
    """Answer until the context ends. pyzmq's authenticator hangs in Windows' default event loop.

    The folder is read at each handshake, so that a change to it needs no restart.
    """
    with requests, suppress(zmq.ContextTerminated):
        while True:
            version, request, *_, key = requests.recv_multipart()
            verdict = b"200" if z85.encode(key) in _allowed(allow) else b"400"
            requests.send_multipart([version, request, verdict, b"", b"", b""])


def _allowed(folder: Path) -> set[bytes]:
    keys = set()
    for path in folder.glob("*.key"):
        try:
            keys.add(_load(path)[0])
        except (InputError, OSError) as error:  # one bad file must not shut the other clients out
            log.warning("%s", error)
    return keys


def _key_pair(path: Path) -> tuple[bytes, bytes]:
    public, secret = _load(path)
    if secret is None:
        raise InputError(f"{path} is a public key; give the secret one, NAME.key_secret")
    mode = stat.S_IMODE(path.stat().st_mode)
    if os.name == "posix" and mode & 0o077 and mode != _CREDENTIAL_MODE:
        raise InputError(f"other users can read or change {path}; run `chmod 600` on it")
    return public, secret


def _load(path: Path) -> tuple[bytes, bytes | None]:
    if not path.is_file():
        raise InputError(f"{path}: no such key file; `depthmark keys` makes one")
    try:
        public, secret = zmq.auth.load_certificate(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (ValueError, IndexError) as error:
        raise InputError(f"{path} is not a key file; `depthmark keys` makes one") from error
    if not all(_Z85_KEY.fullmatch(key) for key in (public, secret) if key is not None):
        raise InputError(f"{path} is damaged: a key must be 40 characters of Z85")
    return public, secret
