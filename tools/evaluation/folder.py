"""Running a detector over a labelled folder."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from depthmark.calibration import InputError
from depthmark.stream.faces import find_faces
from depthmark.stream.formats import ReadOptions
from depthmark.tools.batch.input_files import DetectorChoice
from depthmark.tools.batch.workers import Workers
from depthmark.tools.evaluation.scoring import Score, score_face
from depthmark.tools.labels import Axes, LabelledFile, Review, open_labelled, read_labels
from depthmark.tools.labels.names import landmark_name

log = logging.getLogger("depthmark")


def score_folder(
    folder: Path,
    choice: DetectorChoice,
    workers: Workers,
    options: ReadOptions | None = None,
    axes: Axes = Axes.CAMERA,
) -> list[Score]:
    """A score for each labelled face. Each frame is detected afresh, in recordings too."""
    files = read_labels(workers.reachable(folder))
    files = _with_known_labels(files, choice.detector().landmark_names, folder)
    return list(workers.map(_ScoreFile(choice, options, axes), files))


@dataclass(frozen=True)
class _ScoreFile:
    choice: DetectorChoice
    options: ReadOptions | None
    axes: Axes

    def __call__(self, file: LabelledFile) -> Iterator[Score]:
        detector = self.choice.detector()
        for labelled, entry in open_labelled(file, self.options, self.axes):
            score = score_face(labelled, find_faces(labelled.frame, detector))
            yield score._replace(
                learnt_from=detector.model.has_learnt_from(labelled.frame.depth),
                accepted=sum(entry.reviews.get(name) == Review.ACCEPTED for name in entry.points),
            )


def _with_known_labels(
    files: list[LabelledFile], names: Sequence[str], folder: Path
) -> list[LabelledFile]:
    """`files` without the labels of points that the detector does not give."""
    known = {landmark_name(name): name for name in names}
    labelled = {name for file in files for entry in file.entries for name in entry.points}
    if unknown := sorted(labelled - known.keys()):
        listed = ", ".join(unknown[:6]) + (f" and {len(unknown) - 6} more" * (len(unknown) > 6))
        if labelled.isdisjoint(known):
            raise InputError(
                f"{folder}: the labels are of {listed}, but the detector gives "
                f"{', '.join(names[:14])}; rename them, or add a set with --points"
            )
        log.warning("Not scored, since the detector does not give them: %s", listed)
    kept = [
        LabelledFile(path, [e.renamed(known) for e in entries if known.keys() & e.points.keys()])
        for path, entries in files
    ]
    return [file for file in kept if file.entries]
