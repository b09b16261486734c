"""A folder's labels, scan by scan, as they are scored against and learnt from."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from depthmark.calibration import InputError
from depthmark.stream.formats import stem
from depthmark.tools.labels.entry import Entry, Review, Verdict, by_face, merged
from depthmark.tools.labels.scan_names import ScanNames
from depthmark.tools.labels.sources import LABEL_FILES, SIDECARS, label_files, read_entries

log = logging.getLogger("depthmark")

# FRGC's 02463d546 and Bosphorus's bs000_N_N_0 start with the subject.
_SUBJECT_IN_NAME = re.compile(r"\d{5}(?=d\d+$)|bs\d{3}(?=_)", re.IGNORECASE)


class LabelledFile(NamedTuple):
    """A scan or recording that has not been opened yet, and the faces labelled in it."""

    path: Path
    entries: list[Entry]


def read_labels(path: Path) -> list[LabelledFile]:
    """The labelled files of a folder or a label file, in the labels' order.

    Hidden points and rejected scans are left out. Every entry has a subject: the one given, else
    the one in an FRGC or Bosphorus name, else the file itself.
    """
    folder, sources = label_files(path)
    if not sources:
        raise InputError(
            f"{folder}: has no {', '.join(LABEL_FILES)}, or {' or '.join(SIDECARS)} beside scans"
        )
    scans, mentions = ScanNames(folder), defaultdict(list)
    for source in sources:
        for entry in read_entries(source, scans):
            if entry.file:  # a spreadsheet's row may hold only a note
                mentions[scans.find(entry.file, entry.where)].append(entry)
    files = [LabelledFile(scan, [*_faces(scan, some)]) for scan, some in mentions.items()]
    rejected = sum(len(_rejected_frames(entries)) for entries in mentions.values())
    hidden = sum([*e.reviews.values()].count(Review.HIDDEN) for es in mentions.values() for e in es)
    if rejected or hidden:
        log.info("Left out of the labels: rejected scans, %d; hidden points, %d.", rejected, hidden)
    if not any(file.entries for file in files):
        raise InputError(f"{sources[0] if len(sources) == 1 else folder}: holds no labels")
    return [file for file in files if file.entries]


def _faces(scan: Path, entries: list[Entry]) -> Iterator[Entry]:
    rejected, in_name = _rejected_frames(entries), _SUBJECT_IN_NAME.match(stem(scan))
    for face in map(merged, by_face(entries)):
        seen = {name: name for name in face.points if face.reviews.get(name) != Review.HIDDEN}
        if seen and (face.frame or "0") not in rejected:
            face.subject = face.subject or (in_name.group() if in_name else str(scan))
            yield face.renamed(seen)


def _rejected_frames(entries: list[Entry]) -> set[str]:
    return {entry.frame or "0" for entry in entries if entry.verdict == Verdict.REJECTED}
