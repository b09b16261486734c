"""Measures the example recogniser on a labelled folder, with and without alignment.

    uv run python -m depthmark.tools.benchmarks.recognition DIR

Each subject's most frontal frames are enrolled, and all the others are identified. A frame whose
face is not found counts as a miss.
"""

import runpy
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import typer
from scipy.interpolate import griddata

from depthmark.detectors import Crop, Detector, Face, aligned_face
from depthmark.detectors.surface.aligned import RADIUS_MM
from depthmark.stream import Frame
from depthmark.tools.evaluation.scoring import score_face
from depthmark.tools.labels import labelled_frames

EXAMPLE = Path(__file__).resolve().parents[2] / "docs" / "examples" / "recognise.py"
Sighting = tuple[Frame, Face]


def main(folder: Path, enrol: int = 3, model: Path | None = None) -> None:
    example, detector = runpy.run_path(str(EXAMPLE)), Detector(model)
    people: dict[str, list[Sighting]] = defaultdict(list)
    unfound = learnt_from = 0
    for labelled in labelled_frames(folder):
        faces = detector.detect(labelled.frame.depth, labelled.frame.camera)
        learnt_from += detector.model.has_learnt_from(labelled.frame.depth)
        if found := [face for face in faces if score_face(labelled, [face]).found]:
            people[labelled.subject].append((labelled.frame, found[0]))
        else:
            unfound += 1
    for sightings in people.values():
        sightings.sort(key=lambda sighting: example["turn_degrees"](sighting[1]))
    tested = unfound + sum(len(sightings[enrol:]) for sightings in people.values())
    print(f"{len(people)} people, {enrol} frames enrolled of each, {tested} tested")
    print(f"{'crops':20}  rank 1  named at {example['STRANGER_MM']} mm  strangers named")
    for title, cut in (("aligned", _aligned), ("centred on the nose", _centred)):
        rank_1, named, strangers = _rates(example, people, enrol, cut, unfound)
        print(f"{title:20}  {rank_1:6.1%}  {named:15.1%}  {strangers:15.1%}")
    if learnt_from:
        print(f"The model learnt its landmarks from {learnt_from} of these frames.")


def _rates(
    example: dict[str, Any],
    people: dict[str, list[Sighting]],
    enrol: int,
    cut: Callable[[Frame, Face], Crop],
    unfound: int,
) -> list[float]:
    """The share whose nearest is right; that also pass the limit; that pass it as someone else.

    For the last, the person is taken out of the gallery.
    """
    crops = {name: [cut(*sighting) for sighting in seen] for name, seen in people.items()}
    gallery = {name: [*map(example["describe"], own[:enrol])] for name, own in crops.items()}
    outcomes, limit_mm = [(False, False, False)] * unfound, example["STRANGER_MM"]
    for name, own in crops.items():
        others = {other: enrolled for other, enrolled in gallery.items() if other != name}
        for crop in own[enrol:]:
            best, distance_mm = example["nearest"](gallery, crop)
            mistaken = example["nearest"](others, crop)[1] < limit_mm
            outcomes.append((best == name, best == name and distance_mm < limit_mm, mistaken))
    return [fmean(column) for column in zip(*outcomes, strict=True)]


def _aligned(frame: Frame, face: Face) -> Crop:
    return aligned_face(frame.depth, frame.camera, face)


def _centred(frame: Frame, face: Face) -> Crop:
    """The same ball around the nose tip on the same grid, but not turned."""
    like = _aligned(frame, face)
    points = frame.points().reshape(-1, 3) - face.landmarks["pronasale"].xyz
    points = points[np.linalg.norm(points, axis=1) < RADIUS_MM]
    y, x = (np.indices(like.depth.shape) - (len(like.depth) - 1) / 2) * like.mm_per_pixel
    return like._replace(depth=griddata(points[:, :2], points[:, 2], (x, y)).astype(np.float16))


if __name__ == "__main__":
    typer.run(main)
