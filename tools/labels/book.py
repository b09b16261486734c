"""Changing a folder's labels one scan at a time. Each change is saved whole, as `labels.jsonl`."""

import json
import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from depthmark.calibration import InputError
from depthmark.stream.frame import Frame
from depthmark.stream.output import whole_file
from depthmark.tools.axes import Axes
from depthmark.tools.labels.entry import Entry, Review, Verdict, by_face, merged
from depthmark.tools.labels.json_lines import parse_object, split_objects
from depthmark.tools.labels.names import landmark_name
from depthmark.tools.labels.scan_names import ScanNames
from depthmark.tools.labels.sources import (
    is_json_lines,
    label_files,
    label_text,
    read_entries,
    stamp,
)

Item = dict[str, Any]  # one JSON object of the file
_SAYS_NOTHING = {"file", "frame", "face", "axes", "landmarks"}


class Label(NamedTuple):
    """`position` is xyz or uv, as records give them. A hidden point may have none."""

    position: tuple[float, ...] = ()
    review: Review | None = None


@dataclass
class FaceLabels:
    """`face` and `subject` tell it from the frame's other faces."""

    labels: dict[str, Label]
    face: str = ""
    subject: str = ""


@dataclass
class ScanLabels:
    faces: list[FaceLabels] = field(default_factory=list)
    verdict: Verdict | None = None


@dataclass(eq=False)
class _Line:
    text: str
    entry: Entry


class LabelBook:
    """The labels of a folder, or of a label file, in any format. For one thread at a time.

    A `.jsonl` file need not exist yet. Labels in another format are copied into `labels.jsonl` by
    the first `put`. Their files stay as they are, and are passed over until they change. `axes` are
    those of labels that state none.
    """

    def __init__(self, path: Path, axes: Axes = Axes.CAMERA) -> None:
        is_new = is_json_lines(path) and not path.exists()
        folder, sources = (path.parent, [path]) if is_new else label_files(path)
        self._scans, self._axes = ScanNames(folder), axes
        self._lines: dict[str, list[_Line]] = defaultdict(list)  # by the scan's real path
        self._version: tuple[int, ...] | None = None
        if sources and is_json_lines(sources[0]):
            self.path = sources[0]
            self._refresh()
            return
        self.path = folder / "labels.jsonl"
        if self.path.exists():
            raise InputError(f"changes are saved in {self.path}, which exists; open that instead")
        for source in sources:
            copied_from = stamp(source, folder)
            for entry in read_entries(source, self._scans):
                if entry.file:
                    self._append(json.dumps(_copy_of(entry, copied_from, axes)), entry.where)

    def get(self, frame: Frame, *, numbered: bool) -> ScanLabels:
        """The labels of `frame`, which is `numbered` if its file is a recording or a stack."""
        self._refresh()
        entries = [line.entry for line in self._lines_of(frame, numbered)]
        verdicts = {entry.verdict for entry in entries} - {None}
        faces = [self._face(merged(some), frame) for some in by_face(entries)]
        verdict = Verdict.REJECTED if Verdict.REJECTED in verdicts else next(iter(verdicts), None)
        return ScanLabels([face for face in faces if face.labels], verdict)

    def put(self, frame: Frame, scan: ScanLabels, *, numbered: bool) -> None:
        """Make `scan` the labels of `frame`, and save. Keys that we do not know are kept."""
        self._refresh()
        key, old = os.path.realpath(frame.source), self._lines_of(frame, numbered)
        lines = [line for line in self._lines.get(key, []) if line not in old]
        for item in self._items(frame, numbered, old, scan.faces):
            item = _with(item, review=scan.verdict)
            if item["landmarks"] or item.keys() - _SAYS_NOTHING:
                text = json.dumps(item)
                lines.append(_Line(text, parse_object(text, str(self.path))))
        self._save(self._lines | {key: lines})

    def _items(
        self, frame: Frame, numbered: bool, old: list[_Line], faces: list[FaceLabels]
    ) -> list[Item]:
        """The `old` lines of `frame`, changed to say `faces`. At least one, to bear a verdict."""
        text_of = {id(line.entry): line.text for line in old}
        wanted, items = {(face.face, face.subject): face.labels for face in faces}, []
        for entries in by_face(line.entry for line in old):
            was = self._face(merged(entries), frame)
            own = [_editable(text_of[id(entry)], entry) for entry in entries]
            labels = wanted.pop((was.face, was.subject), {})
            _relabel(own, was.labels, labels, self._signs(entries[0].axes, frame))
            items += own
        if not (items or wanted):
            wanted["", ""] = {}
        number = frame.index if numbered else ""
        for (face, subject), labels in wanted.items():
            items.append(_new_item(self._name_of(frame), subject, number, face, self._axes))
            _relabel(items[-1:], {}, labels, self._signs(None, frame))
        return items

    def _lines_of(self, frame: Frame, numbered: bool) -> list[_Line]:
        lines = self._lines.get(os.path.realpath(frame.source), [])
        return [line for line in lines if not numbered or line.entry.frame == str(frame.index)]

    def _face(self, entry: Entry, frame: Frame) -> FaceLabels:
        signs, labels = self._signs(entry.axes, frame), {}
        for name in entry.points | entry.reviews:
            position = _signed(entry.points.get(name, ()), signs)
            labels[name] = Label(tuple(position), entry.reviews.get(name))
        return FaceLabels(labels, entry.face, entry.subject)

    def _signs(self, axes: Axes | None, frame: Frame) -> tuple[int, int, int]:
        return frame.file_axes if (axes or self._axes) == Axes.FILE else (1, 1, 1)

    def _name_of(self, frame: Frame) -> str:
        """The scan's name from the label file's folder, through a link only where it has to be."""
        scan, folder = Path(frame.source), self._scans.folder
        for start, end in ((folder, scan), (folder.resolve(), scan.resolve())):
            name = Path(os.path.relpath(end, start)).as_posix()
            if self._scans.find(name.strip(), str(self.path)).resolve() == scan.resolve():
                return name
        raise InputError(f"{scan}: a label file cannot hold this name; rename the scan")

    def _append(self, text: str, where: str) -> None:
        entry = parse_object(text, where)
        scan = self._scans.find(entry.file, where)
        self._lines[os.path.realpath(scan)].append(_Line(text, entry))

    def _refresh(self) -> None:
        """Read the file if it is new to us, so that what others have written there is not lost."""
        if (version := _version(self.path)) and version != self._version:
            self._lines.clear()
            self._version = None
            for text, where in split_objects(label_text(self.path), str(self.path)):
                self._append(text, where)
            self._version = version

    def _save(self, lines: dict[str, list[_Line]]) -> None:
        with whole_file(self.path.resolve(), force=True) as partial, partial.open("wb") as file:
            file.write("".join(f"{x.text}\n" for some in lines.values() for x in some).encode())
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave an empty file in its place
        self._lines, self._version = lines, _version(self.path)


def _version(path: Path) -> tuple[int, ...] | None:
    return (s.st_ino, s.st_size, s.st_mtime_ns) if path.exists() and (s := path.stat()) else None


def _with(item: Item, **members: Any) -> Item:
    """`item` with `members`, but without those that are empty."""
    return {k: v for k, v in (item | members).items() if k not in members or v not in ("", None)}


def _new_item(file: str, subject: str, frame: int | str, face: str, axes: Axes | None) -> Item:
    stated = axes if axes == Axes.FILE else None
    return _with({}, file=file, subject=subject, frame=frame, face=face, axes=stated, landmarks={})


def _copy_of(entry: Entry, copied_from: str, axes: Axes) -> Item:
    frame = int(entry.frame) if re.fullmatch("[0-9]{1,18}", entry.frame) else entry.frame
    item = _new_item(entry.file, entry.subject, frame, entry.face, entry.axes or axes)
    for name in entry.points | entry.reviews:
        label = _placed({}, [*entry.points.get(name, ())], entry.reviews.get(name))
        twin = {"uv": entry.twins[name][0].tolist()} if name in entry.twins else {}
        item["landmarks"][name] = label | twin
    return item | {"copied_from": copied_from}


def _editable(text: str, entry: Entry) -> Item:
    item = json.loads(text)
    item.setdefault("landmarks", {})
    # As a number, subject 1.10 would be written back as subject 1.1.
    return item | {"subject": entry.subject} if isinstance(item.get("subject"), float) else item


def _relabel(
    items: list[Item], old: dict[str, Label], new: dict[str, Label], signs: tuple[int, int, int]
) -> None:
    """Change one face's `items` from `old` to `new`. Points keep their spelling and other keys."""
    new = {landmark_name(name): label for name, label in new.items()}
    for name in old | new:
        places = [
            (item["landmarks"], written)
            for item in items
            for written in item["landmarks"]
            if landmark_name(written) == name
        ]
        for landmarks, written in places or [(items[0]["landmarks"], name)]:
            was = landmarks.get(written) or {}
            if name not in new:
                del landmarks[written]
            elif name in old and tuple(new[name].position) == old[name].position:
                landmarks[written] = was and _with(was, review=new[name].review)
            else:
                position, review = new[name]
                landmarks[written] = _placed(was, _signed(position, signs), review)


def _signed(position: Any, signs: tuple[int, int, int]) -> list[float]:
    return (np.array(position, float) * (signs if len(position) == 3 else 1)).tolist()


def _placed(label: Item, position: list[float], review: Review | None) -> Item:
    key = "xyz" if len(position) == 3 else "uv"
    return _with(label, **{"xyz": None, "uv": None, key: position or None, "review": review})
