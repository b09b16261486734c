"""Where a stream goes when no endpoint is given: a place that no other account can reach."""

import os
import stat
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

import zmq

from depthmark.calibration import InputError
from depthmark.stream.wire.endpoint import Endpoint, group_id

HAS_IPC = os.name == "posix" and zmq.has("ipc")

_PORTS = range(20_000, 30_000)  # below those that systems hand out


def publishing_endpoints(text: str | None, group: str | None) -> list[Endpoint]:
    """Where to publish. The last is the address to tell others, which `group` can open."""
    if group is None:
        return [subscribing_endpoint(text)]
    if not HAS_IPC or (text is not None and Endpoint.parse(text).host):
        raise InputError("--group is for an ipc:// socket; over TCP, use --key and --allow")
    gid = group_id(group)
    if text is not None:
        return [Endpoint(text, group=gid)]
    # A user's runtime folder is closed to every group, so this one needs a second socket.
    shared = _own_folder(Path(tempfile.gettempdir(), f"depthmark-{os.getuid()}-{gid}"), 0o711)
    return [_default(), Endpoint(f"ipc://{shared}/faces", group=gid)]


def subscribing_endpoint(text: str | None) -> Endpoint:
    """`text`, or else the default, which without ipc:// is known by its address too."""
    if text is None or (not HAS_IPC and text == _default().address):
        return _default()
    return Endpoint.parse(text)


def _default() -> Endpoint:
    folder = _own_folder(_user_folder(), 0o700)
    if HAS_IPC:
        return Endpoint(f"ipc://{folder}/faces")
    from depthmark.stream.wire.keys import user_keys

    # Every account can reach a loopback port, so keys guard it. They also give each its own port.
    keys = user_keys(folder / "keys")
    port = _PORTS[zlib.crc32(keys[1].read_bytes()) % len(_PORTS)]
    return Endpoint(f"tcp://127.0.0.1:{port}", "127.0.0.1", keys=keys)


def _user_folder() -> Path:
    if os.name != "posix":  # where each user has a temporary folder of their own
        return Path(tempfile.gettempdir(), "depthmark")
    # Under cron the variable is not set, and under sudo it can be another user's.
    for runtime in Path(os.environ.get("XDG_RUNTIME_DIR", "")), Path(f"/run/user/{os.getuid()}"):
        with suppress(OSError):
            if runtime.is_absolute() and runtime.stat().st_uid == os.getuid():
                return runtime / "depthmark"
    return Path(tempfile.gettempdir(), f"depthmark-{os.getuid()}")


def _own_folder(folder: Path, mode: int) -> Path:
    """Whoever owned the folder could stand in for our publisher, so subscribers check it too."""
    with suppress(FileExistsError):
        folder.mkdir(mode)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or (os.name == "posix" and found.st_uid != os.getuid()):
        raise InputError(f"{folder} is not a folder of yours; remove it, or choose an endpoint")
    if stat.S_IMODE(found.st_mode) != mode:
        folder.chmod(mode)
    return folder
