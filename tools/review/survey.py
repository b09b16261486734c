"""Ranks scans by how unsure the detector is of them. It runs while the first are being reviewed."""

import bisect
import math
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import zstandard

from depthmark.calibration import InputError
from depthmark.detectors import LANDMARKS, Detector, Face
from depthmark.stream.faces import find_faces
from depthmark.stream.formats import ReadOptions, find_files, is_recording, read_frames
from depthmark.stream.frame import Frame
from depthmark.stream.output import explained, naming, printable
from depthmark.stream.viewer.advice import mean_error_mm
from depthmark.tools.labels import Verdict

_STOPPING_S = 2.0


@dataclass(eq=False)
class Scan:
    """A file, or its frame `index` if it has many. `number` is its place in the order of reading.

    `summary` says in a few words what the detector found.
    """

    number: int
    path: Path
    name: str
    index: int | None = None
    doubt: float = -math.inf
    summary: str = "unreadable"
    problem: str | None = None
    verdict: Verdict | None = None
    reread: Callable[[], Frame] | None = None


def doubt_of(face: Face) -> float:
    """Its expected error in mm, made larger by points that were not seen and by low confidence."""
    unseen = _unseen_count(face) / len(LANDMARKS)
    return (mean_error_mm(face) or 0) * (1 + unseen) / max(face.confidence, 0.01)


def _unseen_count(face: Face) -> int:
    return sum(not face.landmarks[name].measured for name in LANDMARKS)


class Survey:
    """Reads what is under `path` in a thread of its own. `detector` must be for it alone.

    Frames that would be slow to read again wait in a nameless file in `spool_folder`.
    """

    def __init__(
        self,
        path: Path,
        options: ReadOptions,
        detector: Detector,
        verdict_of: Callable[[Frame, bool], Verdict | None],
        spool_folder: Path,
    ) -> None:
        self.scans: list[Scan] = []
        self.files_read, self.file_count, self.finished = 0, 0, False
        self._path, self._options, self._detector = path, options, detector
        self._verdict_of, self._spool = verdict_of, _Spool(spool_folder)
        self._ranked: list[Scan] = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="survey", daemon=True)
        self._thread.start()

    def ranked(self) -> list[Scan]:
        """Those read so far, the least certain first."""
        return self._ranked.copy()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(_STOPPING_S)
        self._spool.close()

    def _run(self) -> None:
        files = find_files([self._path])
        self.file_count = len(files)
        for file in files:
            for scan in self._scans_of(file):
                if self._stopping.is_set():
                    return
                self.scans.append(scan)
                bisect.insort(self._ranked, scan, key=lambda each: -each.doubt)
            self.files_read += 1
        self.finished = True

    def _scans_of(self, file: Path) -> Iterator[Scan]:
        name = printable(file.name if file == self._path else str(file.relative_to(self._path)))
        try:
            frames = read_frames(file, self._options)
            start = list(islice(frames, 2))
            numbered = len(start) > 1 or is_recording(file)
            for frame in chain(start, frames):
                scan = Scan(len(self.scans), file, name, frame.index if numbered else None)
                self._examine(scan, frame)
                yield scan
        except (InputError, OSError) as error:
            yield Scan(len(self.scans), file, name, problem=printable(explained(error)))

    def _examine(self, scan: Scan, frame: Frame) -> None:
        path, options, numbered = scan.path, self._options, scan.index is not None
        scan.verdict = self._verdict_of(frame, numbered)
        if faces := find_faces(frame, self._detector):
            worst = max(faces, key=doubt_of)
            unseen, error_mm = _unseen_count(worst), mean_error_mm(worst)
            scan.doubt = doubt_of(worst)
            scan.summary = f"{unseen} unseen" if unseen else f"±{error_mm:.1f} mm"
        else:  # a scan is meant to show a face, but a recording can have long stretches of none
            scan.doubt, scan.summary = 0 if numbered else math.inf, "no face"
        if numbered or frame.mesh_unit:
            scan.reread = self._spool.keep(frame)
        else:
            scan.reread = lambda: next(read_frames(path, options))


class _Spool:
    """Its file is for its owner alone, and goes when the process does."""

    def __init__(self, folder: Path) -> None:
        try:
            self._file = tempfile.TemporaryFile(prefix=".review-", dir=folder)  # noqa: SIM115
        except OSError as error:
            raise naming(folder, error) from error
        self._lock = threading.Lock()

    def keep(self, frame: Frame) -> Callable[[], Frame]:
        packed = zstandard.compress(frame.depth.tobytes(), level=1)
        with self._lock:
            offset, size = self._file.seek(0, 2), self._file.write(packed)
        shape, dtype = frame.depth.shape, frame.depth.dtype
        rest = replace(frame, depth=np.empty(0))

        def reread() -> Frame:
            with self._lock:
                self._file.seek(offset)
                pixels = zstandard.decompress(self._file.read(size))
            return replace(rest, depth=np.frombuffer(pixels, dtype).reshape(shape))

        return reread

    def close(self) -> None:
        self._file.close()
