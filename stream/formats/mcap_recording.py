"""MCAP recordings: ours, and ROS 2 bags that hold a depth image topic with its camera info."""

import io
import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from posixpath import dirname
from typing import Any, BinaryIO

import lz4.frame
import zstandard
from mcap.records import Channel, Chunk, McapRecord, Message, Metadata, Schema
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC
from mcap_ros2.decoder import DecoderFactory

from depthmark.calibration import Camera, InputError
from depthmark.stream.formats import ros_messages as ros
from depthmark.stream.formats.checks import (
    MAX_PIXELS,
    check_complete,
    check_limit,
    library_errors,
)
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.frame import Frame

MAX_CHUNK_BYTES = 10 * MAX_PIXELS  # the largest frame, in 64 bits, with room to spare
_MAX_EARLY_IMAGES = 30  # that may come before their camera info

log = logging.getLogger("depthmark")


class _CutShort(InputError):
    """The file ends where its writer was stopped."""


def read(path: Path, options: ReadOptions) -> Iterator[Frame]:
    with path.open("rb") as file:
        frames = _frames(_messages(_records(file)), str(path), options.camera)
        for index in count():
            try:
                with library_errors("a recording"):
                    frame = next(frames, None)
            except _CutShort:
                log.warning("%s is cut short: it ends after %d frames", path, index)
                return
            if frame is None:
                break
            yield frame
    if not index:
        raise InputError("holds no depth images (sensor_msgs/msg/Image on a topic named depth)")


def _frames(
    messages: Iterator[tuple[str, str, Any]], source: str, camera: Camera | None
) -> Iterator[Frame]:
    """The frames of the first depth topic. Its camera info is on a topic beside it."""
    newest: dict[tuple[str, str], Any] = {}  # by type and namespace
    depth_topic, images, index = "", [], 0
    for kind, topic, message in messages:
        if kind != ros.IMAGE:
            newest[kind, dirname(topic)] = message
        elif message.encoding in ros.DEPTH_ENCODINGS and depth_topic in ("", topic):
            depth_topic = topic
            images.append(message)
        camera_info = newest.get((ros.CAMERA_INFO, dirname(depth_topic)))
        frame_info = newest.get((ros.FRAME_INFO, dirname(depth_topic)))
        while images and (camera or camera_info):
            image = images.pop(0)
            yield Frame(
                ros.depth_of(image),
                camera or ros.camera_of(image, camera_info, frame_info),
                source,
                index,
                captured_ns=ros.stamp_of(image),
                device_ns=next(iter(frame_info.device_ns), None) if frame_info else None,
                scale_from="camera file" if camera else "device",
            )
            index += 1
        if len(images) > _MAX_EARLY_IMAGES:
            break
    if images:
        raise InputError(f"{depth_topic} has no camera info beside it; pass --camera")


def _messages(records: Iterator[McapRecord]) -> Iterator[tuple[str, str, Any]]:
    """The type, topic and content of each message that may belong to a depth frame."""
    factory = DecoderFactory()
    decoders: dict[str, Any] = {
        kind: factory.decoder_for(
            "cdr", Schema(id=number, name=kind, encoding="ros2msg", data=text.encode())
        )
        for number, (kind, text) in enumerate(ros.DEFINITIONS.items())
    }
    kinds: dict[int, str] = {}  # by schema
    channels: dict[int, tuple[str, str]] = {}
    for record in records:
        match record:
            case Metadata(name=ros.METADATA) if record.metadata.get("version") != ros.VERSION:
                version = record.metadata.get("version")
                raise InputError(f"a recording of version {version}, which needs a newer depthmark")
            case Schema() if record.name in decoders:
                kinds[record.id] = record.name
            case Channel() if record.schema_id in kinds and "depth" in record.topic.lower():
                channels[record.id] = kinds[record.schema_id], record.topic
            case Message() if record.channel_id in channels:
                kind, topic = channels[record.channel_id]
                yield kind, topic, decoders[kind](record.data)


def _records(file: BinaryIO) -> Iterator[McapRecord]:
    """Read from the start, not through the index, which a recording cut short lacks."""
    if not MCAP0_MAGIC.startswith(file.read(len(MCAP0_MAGIC))):
        raise InputError("not an MCAP file")
    file.seek(max(1, file.seek(0, io.SEEK_END) - len(MCAP0_MAGIC)))
    finished = file.read() == MCAP0_MAGIC
    file.seek(0)
    reader = StreamReader(file, emit_chunks=True, record_size_limit=MAX_CHUNK_BYTES)
    try:
        for record in reader.records:
            if isinstance(record, Chunk):
                yield from breakup_chunk(_decompressed(record), validate_crc=True)
            else:
                yield record
    except Exception as error:
        # After a power cut, a file's last blocks may be there, but blank.
        if finished or file.read(io.DEFAULT_BUFFER_SIZE).strip(b"\0"):
            raise
        raise _CutShort from error


def _decompressed(chunk: Chunk) -> Chunk:
    """The library's own decompression has no bound."""
    size = chunk.uncompressed_size
    check_limit(size, MAX_CHUNK_BYTES, "bytes in a chunk")
    if chunk.compression == "lz4":
        data = lz4.frame.LZ4FrameDecompressor().decompress(chunk.data, max_length=size)
    elif chunk.compression == "zstd":
        data = zstandard.ZstdDecompressor().stream_reader(chunk.data).read(size)
    else:
        data = chunk.data
    check_complete(len(data), size, "bytes in a chunk")
    return replace(chunk, compression="", data=data)
