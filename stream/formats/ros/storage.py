"""What every file of a recording offers, whatever its container."""

import bz2
import io
from collections.abc import Collection, Iterator
from typing import Any, BinaryIO, NamedTuple, Protocol

import lz4.frame
import zstandard

from depthmark.calibration import InputError
from depthmark.stream.formats.checks import MAX_PIXELS, check_limit

MAX_CHUNK_BYTES = 10 * MAX_PIXELS  # the largest frame, in 64 bits, with room to spare
_PIECE_BYTES = 2**16  # larger ones are slower, since each takes fresh memory from the system
_OPENERS: dict[bytes, Any] = {  # by the bytes with which their streams start
    zstandard.FRAME_HEADER: zstandard.open,
    b"\x04\x22\x4d\x18": lz4.frame.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
}


class Topic(NamedTuple):
    """`kind` is the type of its messages, as ROS 2 spells it."""

    kind: str
    messages: int


class Storage(Protocol):
    """`topics` are those that have messages. A file is `cut_short` if its writer was stopped."""

    topics: dict[str, Topic]
    cut_short: bool

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        """The topic and content of each message of `topics`, from the start."""


def first_message(storage: Storage, topic: str) -> Any:
    for _, message in storage.messages([topic]):
        return message
    raise InputError(f"damaged: it lists messages on {topic}, but holds none")


def inflated(data: bytes, expected_bytes: int = 0) -> bytes:
    """A chunk or message, decompressed if it is zstd, LZ4 or bzip2. The libraries set no bound."""
    if (opener := _OPENERS.get(data[:4])) is None:
        return data
    with opener(io.BytesIO(data)) as source:
        return b"".join(pieces(source, MAX_CHUNK_BYTES, expected_bytes))


def pieces(source: BinaryIO, most_bytes: int, first_bytes: int = 0) -> Iterator[bytes]:
    """What is left of a file that is being decompressed."""
    size = 0
    while piece := source.read(max(first_bytes - size, _PIECE_BYTES)):
        size += len(piece)
        check_limit(size, most_bytes, "bytes, once decompressed,")
        yield piece
