"""Writes frames to an MCAP file, in a thread, so that no disk can hold up the stream."""

import logging
import queue
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, cast

from mcap.writer import CompressionType, Writer

from depthmark.stream.formats.ros import own_frames
from depthmark.stream.formats.ros.messages import definition, encode
from depthmark.stream.frame import Frame
from depthmark.stream.output import private_file

FLUSH_S = 0.25  # the longest that a written frame stays in memory, where a kill would lose it
STALLED_S = 5.0  # how long a replay, or the end of a run, waits for the disk to take a frame
_CHUNK_BYTES = 2 * 2**20  # small, since the library holds the GIL while it copies a chunk
_LIVE_BACKLOG = 32  # frames
_REPLAY_BACKLOG = 2

log = logging.getLogger("depthmark")


def create_recording(path: Path, force: bool) -> BinaryIO:
    """Open `path` for writing in place, readable by its owner only."""
    return private_file(path, force)


class Recorder:
    """Records to `file`, and closes it. Frames that a slow disk cannot take are `skipped`.

    A replay is not `live`, and waits for the disk unless that has stalled. After a failure, which
    is logged and kept in `error`, what was written still replays.
    """

    def __init__(self, file: BinaryIO, live: bool) -> None:
        self.written = 0
        self.skipped = 0
        self.error: str | None = None
        self._live, self._name = live, getattr(file, "name", "the recording")
        self._skipping = False
        self._start_ns = time.time_ns()
        self._room = threading.Semaphore(_LIVE_BACKLOG if live else _REPLAY_BACKLOG)
        self._backlog: queue.SimpleQueue[tuple[Frame, int] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._write, args=[file], daemon=True)
        self._thread.start()

    def add(self, frame: Frame, time_s: float) -> None:
        """Record a copy of `frame`. If it has no time of capture, `time_s` from the start is."""
        if self.error:
            return
        self._skipping = not self._room.acquire(
            timeout=0 if self._live or self._skipping else STALLED_S
        )
        if not self._skipping:
            stamp_ns = frame.captured_ns or self._start_ns + round(time_s * 1e9)
            self._backlog.put((replace(frame, depth=frame.depth.copy()), stamp_ns))
            return
        if not self.skipped:
            log.warning("The disk is too slow: frames are being left out of the recording.")
        self.skipped += 1

    def close(self) -> None:
        """Finish the file, waiting for as long as the disk goes on taking frames."""
        self._backlog.put(None)
        written = None
        while self._thread.is_alive() and written != self.written:
            written = self.written
            self._thread.join(STALLED_S)
        if self._thread.is_alive():
            self._fail("the disk does not answer")
        if self.skipped:
            log.warning("The recording lacks %d frames: the disk was too slow.", self.skipped)
            if not self._live:  # a replay promises every frame
                self.error = self.error or "the disk was too slow"

    def _write(self, file: BinaryIO) -> None:
        try:
            with file:
                writer = _FrameWriter(file)
                self._drain(writer)
                writer.finish()
        except Exception as error:  # whatever it is, the stream goes on
            self._fail(getattr(error, "strerror", None) or str(error))
            self._room.release()

    def _drain(self, writer: "_FrameWriter") -> None:
        flushed_s = -FLUSH_S
        while True:
            if time.monotonic() - flushed_s >= FLUSH_S:
                writer.flush()
                flushed_s = time.monotonic()
            try:
                item = self._backlog.get(timeout=FLUSH_S)
            except queue.Empty:
                continue
            if item is None:
                return
            writer.write_frame(*item)
            self.written += 1
            self._room.release()

    def _fail(self, cause: str) -> None:
        self.error = cause
        advice = "What was written can still be replayed."
        log.error("%s: Recording has stopped: %s. %s", self._name, cause, advice)


class _FrameWriter(Writer):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, _CHUNK_BYTES, CompressionType.LZ4)
        self.start(profile="ros2")
        self.add_metadata(own_frames.METADATA, {"version": own_frames.VERSION})
        self._channel_of = {}
        for kind, topic in own_frames.TOPICS.items():
            schema = self.register_schema(kind, "ros2msg", definition(kind).encode())
            self._channel_of[kind] = self.register_channel(topic, "cdr", schema)

    def write_frame(self, frame: Frame, stamp_ns: int) -> None:
        messages = own_frames.to_messages(frame, stamp_ns)
        for kind, channel in self._channel_of.items():
            self.add_message(channel, stamp_ns, cast(bytes, encode(messages[kind])), stamp_ns)
