"""Finding scans as labels name them: with either slash, in any case, with no extension."""

import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath

from depthmark.calibration import InputError
from depthmark.stream.formats import find_files, stem


class ScanNames:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, file: str, where: str) -> Path:
        """A scan that is not there keeps its name, and fails when it is opened."""
        written = PurePosixPath(file.replace("\\", "/"))
        if not written.name or re.search("[\0-\x1f\ud800-\udfff]", file):
            raise InputError(f"{where}: {file[:80]!r} is not the name of a file")
        path = self.folder / written
        if is_file(path):
            return path
        *parents, name = map(_folded, written.parts)
        matches = [
            scan
            for scan in self._by_name.get(name, [])
            if not parents
            or [*map(_folded, scan.absolute().parent.parts[-len(parents) :])] == parents
        ]
        matches = [scan for scan in matches if scan.parent == path.parent] or matches
        if len(matches) > 1:
            raise InputError(f"{where}: {file!r} may be {matches[0]} or {matches[1]}")
        return matches[0] if matches else path

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        by_name = defaultdict(list)
        for scan in find_files([self.folder]):
            for name in {scan.name, scan.stem, stem(scan)} if scan != self.folder else ():
                by_name[_folded(name)].append(scan)
        return by_name


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises for a name too long)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
