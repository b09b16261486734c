"""A message's bytes: a topic, and then a map in msgpack."""

from typing import Any

import msgpack
import numpy as np

from depthmark.calibration import InputError

VERSION = 1
FACES_TOPIC = b"faces "
STATUS_TOPIC = b"status "
# Subscribing to this tells a publisher that we are slow, not stalled. Nothing goes out on it.
READING_TOPIC = b"reading "
MAX_MESSAGE_BYTES = 8 * 2**20  # a face with its crop and its mesh takes 53 kB

Map = dict[str, Any]


class RecordError(InputError):
    """A message is malformed, too large, or of a version that this release does not know."""


def pack(topic: bytes, content: Map) -> bytes:
    """One ZeroMQ message, in one part."""
    return _within_limit(topic + msgpack.packb(content, default=_plain))


def unpack(message: bytes) -> tuple[bytes, Map]:
    """The topic and the map of a message."""
    name, space, body = _within_limit(message).partition(b" ")
    try:
        content = msgpack.unpackb(body)
    except (ValueError, TypeError) as error:
        raise RecordError("malformed message: what follows the topic is not msgpack") from error
    check_version(content)
    return name + space, content


def field(content: Map, key: str, kind: Any) -> Any:
    """`content[key]`, which must be of type `kind`. A missing key counts as None."""
    value = content.get(key)
    if not isinstance(value, kind):
        problem = f"of type {type(value).__name__}" if key in content else "missing"
        raise RecordError(f"malformed message: '{key}' is {problem}")
    return value


def check_version(content: object) -> None:
    if not isinstance(content, dict):
        raise RecordError("malformed message: it holds no map")
    if (version := field(content, "v", int)) != VERSION:
        raise RecordError(
            f"a message has version {version}, and this release reads version {VERSION}; "
            "upgrade depthmark"
        )


def valid_text(text: str) -> str:
    """A file's name need not be valid Unicode, but a message's text must be."""
    return text.encode(errors="backslashreplace").decode()


def _within_limit(message: bytes) -> bytes:
    if len(message) > MAX_MESSAGE_BYTES:
        raise RecordError(
            f"a message of {len(message):,} bytes is over the limit of {MAX_MESSAGE_BYTES:,}"
        )
    return message


def _plain(value: np.generic | np.ndarray) -> Any:
    return value.tolist()
