"""MCAP files, read from their start: rosbags needs the index, which one cut short lacks."""

import io
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, BinaryIO

from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, McapRecord, Message, Metadata, Schema
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC
from rosbags.typesys.msg import normalize_msgtype

from depthmark.calibration import InputError
from depthmark.stream.formats.checks import check_complete, check_limit
from depthmark.stream.formats.ros import own_frames
from depthmark.stream.formats.ros.messages import decode
from depthmark.stream.formats.ros.storage import MAX_CHUNK_BYTES, Topic, inflated


class McapFile:
    """A `Storage`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._kinds: dict[int, str] = {0: "no type"}  # by schema
        self._channels: dict[int, Channel] = {}
        file.seek(max(1, file.seek(0, io.SEEK_END) - len(MCAP0_MAGIC)))
        self.cut_short = file.read() != MCAP0_MAGIC
        counts = self._message_counts()
        self.topics = {
            channel.topic: Topic(self._kinds[channel.schema_id], counts[number])
            for number, channel in self._channels.items()
            if counts.get(number)
        }

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        for message in self._messages():
            channel = self._channels[message.channel_id]
            if channel.topic in topics:
                kind, ros1 = self._kinds[channel.schema_id], channel.message_encoding == "ros1"
                yield channel.topic, decode(inflated(message.data), kind, ros1)

    def _message_counts(self) -> dict[int, int]:
        """By channel. One of our own recordings shows them all in its first frame."""
        if self._is_ours():
            start = islice(self._messages(), len(own_frames.TOPICS))
            return Counter(message.channel_id for message in start)
        self._file.seek(0)
        summary = None
        if not self.cut_short:
            summary = SeekingReader(self._file, record_size_limit=MAX_CHUNK_BYTES).get_summary()
        if summary and summary.schemas and summary.channels and summary.statistics:
            for record in (*summary.schemas.values(), *summary.channels.values()):
                self._note(record)
            if counts := summary.statistics.channel_message_counts:
                return counts
        return Counter(message.channel_id for message in self._messages())

    def _is_ours(self) -> bool:
        for record in islice(self._records(), 2):
            if isinstance(record, Metadata) and record.name == own_frames.METADATA:
                if (version := record.metadata.get("version")) not in own_frames.READABLE_VERSIONS:
                    raise InputError(
                        f"a recording of version {version}, which needs a newer depthmark"
                    )
                return True
        return False

    def _messages(self) -> Iterator[Message]:
        for record in self._records():
            if isinstance(record, Message):
                yield record
            else:
                self._note(record)

    def _note(self, record: McapRecord) -> None:
        if isinstance(record, Schema):
            self._kinds[record.id] = normalize_msgtype(record.name)
        elif isinstance(record, Channel):
            self._channels[record.id] = record

    def _records(self) -> Iterator[McapRecord]:
        self._file.seek(0)
        reader = StreamReader(self._file, emit_chunks=True, record_size_limit=MAX_CHUNK_BYTES)
        try:
            for record in reader.records:
                if isinstance(record, Chunk):
                    yield from breakup_chunk(_decompressed(record), validate_crc=True)
                else:
                    yield record
        except Exception:
            # After a power cut, a file's last blocks may be there, but blank.
            if not self.cut_short or self._file.read(io.DEFAULT_BUFFER_SIZE).strip(b"\0"):
                raise


def _decompressed(chunk: Chunk) -> Chunk:
    check_limit(chunk.uncompressed_size, MAX_CHUNK_BYTES, "bytes in a chunk")
    data = inflated(chunk.data, chunk.uncompressed_size)
    check_complete(len(data), chunk.uncompressed_size, "bytes in a chunk")
    return replace(chunk, compression="", data=data)
