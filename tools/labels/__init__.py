"""Labelled folders: scans, and where their landmarks truly are."""

from depthmark.tools.axes import Axes
from depthmark.tools.labels.book import FaceLabels, Label, LabelBook, ScanLabels
from depthmark.tools.labels.entry import Review, Verdict
from depthmark.tools.labels.folder import LabelledFile, read_labels
from depthmark.tools.labels.frames import LabelledFrame, labelled_frames, open_labelled

__all__ = [
    "Axes",
    "FaceLabels",
    "Label",
    "LabelBook",
    "LabelledFile",
    "LabelledFrame",
    "Review",
    "ScanLabels",
    "Verdict",
    "labelled_frames",
    "open_labelled",
    "read_labels",
]
