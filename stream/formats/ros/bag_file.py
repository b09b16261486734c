"""ROS 1's `.bag` and ROS 2's `.db3`, read through rosbags."""

import shutil
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from depthmark.calibration import InputError
from depthmark.stream.formats.ros.messages import decode
from depthmark.stream.formats.ros.storage import Topic, inflated


class BagFile:
    """A `Storage`."""

    def __init__(self, reader: Any, ros1: bool) -> None:
        self._reader, self._ros1, self.cut_short = reader, ros1, False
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

    try:
        with Reader(path) as reader:
            yield BagFile(reader, ros1=False)
    except ReaderError as error:
        if "missing tables" not in str(error):
            raise
        raise InputError("an SQLite database, but not a recording: it has no topics") from error


def unmerged_log(database: Path) -> Path | None:
    """SQLite's log, in which a recorder that was killed left its last messages."""
    log = Path(f"{database.resolve()}-wal")
    return log if log.is_file() and log.stat().st_size else None


def merge_log(copy: Path, log: Path) -> None:
    """Complete a `copy` of a database, since rosbags reads no log and the original is not ours."""
    shutil.copyfile(log, f"{copy}-wal")
    with closing(sqlite3.connect(copy)) as database:
        database.execute("PRAGMA wal_checkpoint")
