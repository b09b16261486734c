"""Finding the depth files in folders."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from natsort import natsorted, ns

from depthmark.calibration import InputError
from depthmark.stream.formats.registry import format_of

log = logging.getLogger("depthmark")


def find_files(paths: Iterable[Path | str]) -> list[Path]:
    """`paths`, with each folder replaced by the depth files under it, in natural order.

    This never fails. A missing path, or a folder that cannot be read or has no depth files, stays
    in the list, so that reading it names the fault in its turn.
    """
    found: list[Path] = []
    for path in map(Path, paths):
        found += _depth_files(path) if os.path.isdir(path) else [path]  # noqa: PTH112
    return found


def _depth_files(folder: Path) -> list[Path]:
    files = natsorted(_walk(folder), key=str, alg=ns.PATH | ns.IGNORECASE)
    doubts = {path: why for path in files if (why := _why_not_depth(path))}
    if len(doubts) == len(files):
        return files[:1] or [folder]
    if doubts:
        path, why = next(iter(doubts.items()))
        log.info(f"Files left out as not depth: {len(doubts)}, such as {path}: {why}")
    return [path for path in files if path not in doubts]


def _walk(folder: Path) -> Iterator[Path]:
    """Files with a depth format's ending. Links are followed once; hidden names are left out."""
    seen, failures = {folder.resolve()}, list[OSError]()
    for parent, folders, names in os.walk(folder, onerror=failures.append, followlinks=True):
        candidates, folders[:] = sorted(folders), []
        for name in candidates:
            if not name.startswith(".") and (real := Path(parent, name).resolve()) not in seen:
                seen.add(real)
                folders.append(name)
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(format_of, paths)
    yield from (Path(failure.filename) for failure in failures)


def _why_not_depth(path: Path) -> str | None:
    found = format_of(path)
    if found and found.shared_ending and path.is_file():
        with suppress(InputError, OSError):  # a damaged file is kept, to be reported when read
            return found.reader.why_not_depth(path)
    return None
