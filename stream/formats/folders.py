"""Finding the depth files in folders."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from natsort import natsorted, ns

from depthmark.calibration import InputError
from depthmark.stream.formats.registry import format_of
from depthmark.stream.formats.ros.folder import METADATA, recording_files
from depthmark.stream.formats.unread import how_to_convert

log = logging.getLogger("depthmark")


def find_files(paths: Iterable[Path | str]) -> list[Path]:
    """`paths`, with each folder replaced by the depth files under it, in natural order.

    A ROS 2 folder counts as one file. This never fails. A missing path, or a folder that cannot be
    read or has no depth files, stays in the list, so that reading it names the fault in its turn.
    """
    found: list[Path] = []
    for path in map(Path, paths):
        found += _depth_files(path) if os.path.isdir(path) else [path]  # noqa: PTH112
    return found


def _depth_files(folder: Path) -> list[Path]:
    files, unread = [], []
    for path in natsorted(sorted(walk(folder)), key=str, alg=ns.PATH | ns.IGNORECASE):
        if format_of(path) or os.path.isdir(path):  # noqa: PTH112
            files.append(path)
        elif how_to_convert(path):
            unread.append(path)
    if unread:
        log.warning("3D files that cannot be read: %d, %s", len(unread), _with_advice(unread))
    doubts = {path: why for path in files if (why := _why_not_depth(path))}
    if len(doubts) == len(files):
        return files[:1] or [folder]
    if doubts:
        path, why = next(iter(doubts.items()))
        log.info("Files left out as not depth: %d, such as %s: %s", len(doubts), path, why)
    return [path for path in files if path not in doubts]


def _with_advice(unread: list[Path]) -> str:
    endings: dict[str, dict[str, None]] = defaultdict(dict)
    for ending, advice in filter(None, map(how_to_convert, unread)):
        endings[advice][ending] = None
    remedies = (f"For {' or '.join(each)}, {advice}." for advice, each in endings.items())
    return f"such as {unread[0]}. {' '.join(remedies)}"


def walk(folder: Path) -> Iterator[Path]:
    """Files, ROS 2 folders and folders that fail. Links are followed once; hidden names are not."""
    seen, failures = {folder.resolve()}, list[OSError]()
    for parent, folders, names in os.walk(folder, onerror=failures.append, followlinks=True):
        candidates, folders[:] = sorted(folders), []
        for name in candidates:
            if not name.startswith(".") and (real := Path(parent, name).resolve()) not in seen:
                seen.add(real)
                folders.append(name)
        parts = {part.name for part in recording_files(Path(parent))} if METADATA in names else ()
        if parts:
            yield Path(parent)
        yield from (Path(parent, name) for name in names if name[0] != "." and name not in parts)
    yield from (Path(failure.filename) for failure in failures)


def _why_not_depth(path: Path) -> str | None:
    found = format_of(path)
    if found and found.shared_ending and path.is_file():
        with suppress(InputError, OSError):  # a damaged file is kept, to be reported when read
            return found.reader.why_not_depth(path)
    return None
