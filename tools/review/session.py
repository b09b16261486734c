"""Answers the review page. Each change is on disk before the page hears of it."""

import threading
from collections import Counter
from copy import deepcopy
from pathlib import Path
from typing import Self

import numpy as np

from depthmark.calibration import InputError
from depthmark.detectors import Detector
from depthmark.stream.formats import ReadOptions
from depthmark.stream.frame import Frame
from depthmark.stream.output import printable
from depthmark.stream.viewer.panels import scene_picture
from depthmark.stream.viewer.portrait import NAME_PLACES
from depthmark.stream.viewer.server import PageServer
from depthmark.stream.viewer.shading import data_url
from depthmark.stream.wire.messages import Map
from depthmark.tools.labels import LabelBook, ScanLabels, Verdict
from depthmark.tools.review.open_scan import OpenScan, ShownFace
from depthmark.tools.review.proposal import TURNS
from depthmark.tools.review.survey import Scan, Survey

_ROWS = 120  # of the queue, around the open scan


class Session:
    """Serves the review of what is under `path` at `url`, within a `with` block."""

    def __init__(
        self, path: Path, book: LabelBook, options: ReadOptions, points: tuple[str, ...] = ()
    ) -> None:
        self.book, self._book_lock = book, threading.Lock()
        self._detector = Detector(options.model, points=points)
        self._open: tuple[Scan, OpenScan] | None = None
        self._looked_at: set[Scan] = set()
        self._undo: list[tuple[Scan, ScanLabels]] = []
        surveyor = Detector(self._detector.model)
        self.survey = Survey(path, options, surveyor, self._verdict_of, book.path.parent)
        reads = {"queue": self._queue, "scan": self._scan, "probe": self._probe}
        writes = {"change": self._change, "undo": self._take_back}
        self._server = PageServer(Path(__file__).with_name("page"), reads, writes)
        self.url = self._server.url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._server.close()
        self.survey.close()

    def _queue(self, asked: Map) -> Map:
        """The scans whose names hold `text`, around the one numbered `scan`, and which is next."""
        survey, text = self.survey, asked.get("text", "").casefold()
        finished, ranked = survey.finished, survey.ranked()
        listed = [scan for scan in ranked if text in _title(scan).casefold()] if text else ranked
        here = next((i for i, s in enumerate(listed) if str(s.number) == asked.get("scan")), 0)
        first = max(0, min(here - _ROWS // 2, len(listed) - _ROWS))
        waiting = [scan for scan in listed if not (scan.verdict or scan.problem)]
        following = next((s for s in waiting if s not in self._looked_at), None)
        following = following or next((s for s in waiting if s is not listed[here]), None)
        return {
            "rows": [_row(scan) for scan in listed[first : first + _ROWS]],
            "next": following and following.number,
            "waiting": len(waiting),
            "counts": Counter(_status(scan) for scan in ranked),
            "reading": None if finished else [survey.files_read, survey.file_count],
            "labels": printable(str(self.book.path)),
        }

    def _scan(self, asked: Map) -> Map:
        self._open = None  # so that it is as the files now have it
        return self._whole(self._numbered(asked))

    def _probe(self, asked: Map) -> Map:
        """Where a point that is being dragged would lie in each view."""
        face = _face(self._opened(self._numbered(asked)), asked)
        return face.proposal.places(_on_surface(face, asked))

    def _change(self, asked: Map) -> Map:
        scan = self._numbered(asked)
        opened = self._opened(scan)
        before = deepcopy(opened.labels)
        started = None
        match asked.get("action"):
            case "move":
                face = _face(opened, asked)
                opened.move(face, _point(opened, face, asked), _on_surface(face, asked))
            case "hide":
                face = _face(opened, asked)
                opened.toggle_hidden(face, _point(opened, face, asked))
            case "keep":
                opened.keep(_face(opened, asked))
            case "accept":
                opened.keep(_face(opened, asked))
                opened.labels.verdict = Verdict.ACCEPTED
            case "reject":
                opened.labels.verdict = Verdict.REJECTED
            case "start":
                face = opened.start_face(_shares(asked) if "x" in asked else None)
                started = next(i for i, each in enumerate(opened.faces) if each is face)
            case _:
                raise InputError("there is no such action")
        if opened.labels != before:
            self._save(scan, opened.frame, opened.labels)
            self._undo.append((scan, before))
        if started is not None:
            return self._whole(scan) | {"face": started}
        return self._labels(scan, self._opened(scan))

    def _take_back(self, _: Map) -> Map:
        if not self._undo:
            raise InputError("there is nothing to undo")
        scan, before = self._undo[-1]
        self._save(scan, self._opened(scan).frame, before)
        self._undo.pop()
        self._open = None
        return self._whole(scan)

    def _save(self, scan: Scan, frame: Frame, labels: ScanLabels) -> None:
        with self._book_lock:
            self.book.put(frame, labels, numbered=scan.index is not None)
        scan.verdict = labels.verdict

    def _saved(self, frame: Frame, numbered: bool) -> ScanLabels:
        with self._book_lock:
            return self.book.get(frame, numbered=numbered)

    def _verdict_of(self, frame: Frame, numbered: bool) -> Verdict | None:
        return self._saved(frame, numbered).verdict

    def _numbered(self, asked: Map) -> Scan:
        return self.survey.scans[_index(asked, "scan", len(self.survey.scans))]

    def _opened(self, scan: Scan) -> OpenScan:
        """With its labels as they are saved, whoever saved them."""
        if scan.reread is None:
            raise InputError(scan.problem)
        if self._open and self._open[0] is scan:
            opened = self._open[1]
            opened.take(self._saved(opened.frame, scan.index is not None))
        else:
            frame = scan.reread()
            opened = OpenScan(frame, self._saved(frame, scan.index is not None), self._detector)
        self._open, scan.verdict = (scan, opened), opened.labels.verdict
        return opened

    def _whole(self, scan: Scan) -> Map:
        """Its labels and its pictures, or else its problem."""
        self._looked_at.add(scan)
        try:
            opened = self._opened(scan)
        except InputError as error:
            return _row(scan) | {"problem": printable(str(error)), "undo": bool(self._undo)}
        proposals = [face.proposal for face in opened.faces]
        return self._labels(scan, opened) | {
            "scene": scene_picture(opened.upright, [p.pose.translation[2] for p in proposals]),
            "portraits": [
                {
                    "views": {name: data_url(view.picture) for name, view in p.views.items()},
                    "side": p.clearer_side,
                    "in_scene": opened.upright.shares(p.pose.translation).tolist(),
                }
                for p in proposals
            ],
        }

    def _labels(self, scan: Scan, opened: OpenScan) -> Map:
        faces = [
            [
                {"name": name, "kind": kind, "name_at": NAME_PLACES.get(name)}
                | face.proposal.places(xyz_mm)
                for name, (xyz_mm, kind) in opened.points(face).items()
            ]
            for face in opened.faces
        ]
        return _row(scan) | {"faces": faces, "warning": opened.warning(), "undo": bool(self._undo)}


def _title(scan: Scan) -> str:
    return scan.name if scan.index is None else f"{scan.name} · frame {scan.index}"


def _status(scan: Scan) -> str:
    return "unreadable" if scan.problem else scan.verdict or "waiting"


def _row(scan: Scan) -> Map:
    return {
        "scan": scan.number,
        "title": _title(scan),
        "summary": scan.summary,
        "status": _status(scan),
    }


def _index(asked: Map, key: str, count: int) -> int:
    text = str(asked.get(key))[:12]
    if not (text.isdecimal() and int(text) < count):
        raise InputError(f"there is no such {key}")
    return int(text)


def _face(opened: OpenScan, asked: Map) -> ShownFace:
    return opened.faces[_index(asked, "face", len(opened.faces))]


def _point(opened: OpenScan, face: ShownFace, asked: Map) -> str:
    if (name := str(asked.get("point"))) not in opened.points(face):
        raise InputError("there is no such point")
    return name


def _shares(asked: Map) -> np.ndarray:
    try:
        shares = np.array([float(asked[key]) for key in "xy"])
    except (KeyError, TypeError, ValueError, OverflowError):
        raise InputError("a place needs the numbers x and y") from None
    if not ((shares >= 0) & (shares <= 1)).all():
        raise InputError("that is outside the picture")
    return shares


def _on_surface(face: ShownFace, asked: Map) -> np.ndarray:
    if (view := str(asked.get("view"))) not in TURNS:
        raise InputError("there is no such view")
    if (xyz_mm := face.proposal.on_surface(view, _shares(asked))) is None:
        raise InputError("this view shows no surface")
    return xyz_mm
