"""Which files hold a folder's labels, and reading them in whatever format they are."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from natsort import natsorted

from depthmark.calibration import InputError
from depthmark.stream.formats.checks import check_limit
from depthmark.stream.formats.folders import walk
from depthmark.tools.axes import Axes
from depthmark.tools.labels.entry import Entry
from depthmark.tools.labels.json_lines import parse_json_lines
from depthmark.tools.labels.scan_names import ScanNames
from depthmark.tools.labels.slicer import MARKUPS, MAX_MARKUPS_BYTES, add_markups
from depthmark.tools.labels.spreadsheet import parse_spreadsheet

LABEL_FILES = ("labels.jsonl", "labels.csv", "labels.tsv")  # each is for a whole folder
SIDECARS = (".lm3", MARKUPS)  # each is for the scan of its name
MAX_LABEL_BYTES = 256 * 2**20
_CHOICES_SHOWN = 5
_FRAME_AND_FACE = re.compile(r"(.+?)(?:/(\d+))?(?:_face(\d+))?", re.DOTALL | re.ASCII)


def label_files(path: Path) -> tuple[Path, list[Path]]:
    """The labelled folder, and the files that hold its labels, if any. `path` may be one of those.

    Where a folder has labels of several kinds, nothing says which are right, so the user is asked.
    """
    if path.is_file():
        return path.parent, [path]
    if not path.is_dir():
        raise InputError(f"{path}: no such folder")
    choices = _choices(path)
    own = next((f for f, *_ in choices if f.parent == path and is_json_lines(f)), None)
    if own and len(choices) > 1:
        copied = {entry.copied_from for entry in parse_json_lines(label_text(own), str(own))}
        rest = ([file for file in files if stamp(file, path) not in copied] for files in choices)
        choices = [files for files in rest if files]
    if not choices:
        return path, []
    first = choices[0][0]
    if len(choices) == 1 and (first.parent == path or _sidecar_ending(first)):
        return path, choices[0]
    listed = [f"{a}{f' and {len(b)} like it' if b else ''}" for a, *b in choices[:_CHOICES_SHOWN]]
    raise InputError(
        f"{path}: which labels are meant? There are {', '.join(listed)}"
        f"{', and more' if len(choices) > _CHOICES_SHOWN else ''}. "
        "Give one label file in place of the folder, or move the others out of it"
    )


def _choices(folder: Path) -> list[list[Path]]:
    """Each label file under `folder` alone, and the sidecars of each kind together."""
    choices = defaultdict(list)
    for path in walk(folder):
        if path.name.lower() in LABEL_FILES:
            choices[str(path)].append(path)
        elif ending := _sidecar_ending(path):
            choices[ending].append(path)
    return natsorted(natsorted(files) for files in choices.values())


def _sidecar_ending(path: Path) -> str | None:
    return next((ending for ending in SIDECARS if path.name.lower().endswith(ending)), None)


def is_json_lines(path: Path) -> bool:
    return "json" in path.suffix.lower() and not _sidecar_ending(path)


def stamp(path: Path, folder: Path) -> str:
    """A label file's name and content, by which a `labels.jsonl` says that it has taken it over."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return f"{path.relative_to(folder).as_posix()}#{digest[:16]}"


def label_text(path: Path, most_bytes: int = MAX_LABEL_BYTES) -> str:
    try:
        check_limit(path.stat().st_size, most_bytes, "bytes")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f'{path}: not UTF-8 text; a spreadsheet calls that "CSV UTF-8"') from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_entries(path: Path, scans: ScanNames) -> Iterator[Entry]:
    """What one label file says."""
    ending = _sidecar_ending(path)
    if ending is None:
        parse = parse_json_lines if is_json_lines(path) else parse_spreadsheet
        yield from parse(label_text(path), str(path))
        return
    entry = _named_after(path, ending, scans)
    if ending == MARKUPS:
        add_markups(entry, label_text(path, MAX_MARKUPS_BYTES), scans.find(entry.file, entry.where))
    else:
        from depthmark.stream.formats.bosphorus import read_lm3

        entry.points = read_lm3(path)
    yield entry


def _named_after(sidecar: Path, ending: str, scans: ScanNames) -> Entry:
    """An empty entry for the scan that a sidecar names: `a`, `a_face2` or `take/000012`."""
    where, name = str(sidecar), sidecar.relative_to(scans.folder).as_posix()[: -len(ending)]
    readings = [(name, "", "")]
    if parts := _FRAME_AND_FACE.fullmatch(name):
        file, frame, face = parts.groups("")
        readings += [(name.removesuffix(f"_face{face}"), "", face), (file, frame, face)]
    for file, frame, face in readings:
        if os.path.lexists(scan := scans.find(file, where)):
            file = scan.relative_to(scans.folder).as_posix()
            return Entry(where, file, frame=frame, face=face, axes=Axes.FILE)
    return Entry(where, name, axes=Axes.FILE)
