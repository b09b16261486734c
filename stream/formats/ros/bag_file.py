"""ROS 1's `.bag` and ROS 2's `.db3`, read through rosbags."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from depthmark.calibration import InputError
from depthmark.stream.formats.ros.messages import decode
from depthmark.stream.formats.ros.storage import Topic, inflated


class BagFile:
    """A `Storage`."""

    def __init__(self, reader: Any, ros1: bool, cut_short: bool = False) -> None:
        self._reader, self._ros1, self.cut_short = reader, ros1, cut_short
        counts: Counter[tuple[str, str]] = Counter()
        for connection in reader.connections:
            counts[connection.topic, connection.msgtype] += connection.msgcount
        self.topics = {name: Topic(kind, count) for (name, kind), count in counts.items() if count}

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        connections = [each for each in self._reader.connections if each.topic in topics]
        for connection, _, data in self._reader.messages(connections):
            yield connection.topic, decode(inflated(data), connection.msgtype, self._ros1)


@contextmanager
def open_bag(path: Path) -> Iterator[BagFile]:
    from rosbags.rosbag1 import Reader, ReaderError

    try:
        with Reader(path) as reader:
            for place, chunk in reader.chunks.items():
                reader.chunks[place] = chunk._replace(decompressor=inflated)
            yield BagFile(reader, ros1=True)
    except ReaderError as error:
        if "index" not in str(error):
            raise
        raise InputError(
            "cut short, or never finished: its index is missing; `rosbag reindex` restores it"
        ) from error


@contextmanager
def open_db3(path: Path) -> Iterator[BagFile]:
    from rosbags.rosbag2 import Reader, ReaderError

    # A recorder that was killed leaves its last messages in SQLite's log, which is not read.
    log = Path(f"{path.resolve()}-wal")
    try:
        with Reader(path) as reader:
            yield BagFile(reader, ros1=False, cut_short=log.exists() and log.stat().st_size > 0)
    except ReaderError as error:
        if "missing tables" not in str(error):
            raise
        raise InputError("an SQLite database, but not a recording: it has no topics") from error
