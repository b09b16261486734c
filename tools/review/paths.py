"""Which scans a review opens, and where their labels are kept."""

import os
from pathlib import Path

from depthmark.calibration import InputError
from depthmark.stream.formats import read_frames
from depthmark.stream.formats.folders import walk
from depthmark.stream.formats.registry import format_of
from depthmark.tools.labels.sources import LABEL_FILES, SIDECARS, is_json_lines

_LABEL_ENDINGS = (".jsonl", ".csv", ".tsv")


def scans_and_labels(path: Path, labels: Path | None) -> tuple[Path, Path]:
    """The file or folder of scans that `path` means, and what to give a `LabelBook` for it."""
    if path.is_file() and path.suffix.lower() in _LABEL_ENDINGS:
        path, labels = path.parent, labels or path
    if not (format_of(path) or (path.is_dir() and any(map(format_of, walk(path))))):
        next(read_frames(path))  # which says why it cannot be read
    if labels is None:
        labels = _beside(path) if format_of(path) else path
    elif not (labels.exists() or is_json_lines(labels)):
        raise InputError(f"{labels}: a new label file needs a name that ends in .jsonl")
    folder = labels if labels.is_dir() else labels.parent
    if folder.is_dir() and not os.access(folder, os.W_OK):
        raise InputError(f"{folder}: labels cannot be saved here; give --labels FILE.jsonl")
    return path, labels


def _beside(scan: Path) -> Path:
    """Its folder if that has labels. Otherwise the folder is not searched, as it may be vast."""
    names = [file.name.lower() for file in scan.parent.iterdir()]
    labelled = any(name in LABEL_FILES or name.endswith(SIDECARS) for name in names)
    return scan.parent if labelled else scan.parent / LABEL_FILES[0]
