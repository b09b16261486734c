"""Measures the example recogniser, with its own defaults, on a labelled folder.

    uv run python -m depthmark.tools.benchmarks.recognition DIR

Each subject's first frames that face the camera are enrolled, and all the others are identified. A
frame whose face is not found counts as a miss.
"""

import runpy
from itertools import product
from pathlib import Path

import numpy as np
import typer

from depthmark.detectors import Detector
from depthmark.tools.accuracy.surface.sightings import Sightings
from depthmark.tools.accuracy.tables import print_table
from depthmark.tools.commands.options import ModelOption

EXAMPLE = Path(__file__).resolve().parents[2] / "docs" / "examples" / "recognise.py"


def main(folder: Path, enrol: int | None = None, model: ModelOption = None) -> None:
    example, seen = runpy.run_path(str(EXAMPLE)), Sightings(folder, Detector(model).model)
    frontal = seen.turns < example["FRONTAL_DEGREES"]
    enrolled = {
        person: np.flatnonzero(frontal & (seen.subjects == person))[: enrol or example["FRAMES"]]
        for person in seen.people
    }
    gallery = {person: own for person, own in enrolled.items() if len(own)}
    if len(gallery) < 2:
        raise typer.BadParameter("it needs two subjects who face the camera")
    templates = {
        (person, other): example["template"]([seen.signature([i], other) for i in gallery[person]])
        for person, other in product(gallery, seen.people)
    }

    def shares(views: int) -> list[str]:
        """Named rightly; named wrongly; and named when the person is not in the gallery."""
        outcomes, tracked = [(False, False, False)] * seen.unfound, views > 1
        for person, own in enrolled.items():
            others = np.setdiff1d(seen.of(person), own)
            for last in range(len(others)):
                group = np.roll(others, -last - 1)[-views:]
                likenesses = {p: seen.signature(group, p) @ templates[p, person] for p in gallery}
                name = example["name_for"](likenesses, tracked)
                likenesses.pop(person, None)
                as_stranger = example["name_for"](likenesses, tracked)
                outcomes.append((name == person, name not in (person, "?"), as_stranger != "?"))
        return [str(len(outcomes)), *(f"{share:.1%}" for share in np.mean(outcomes, axis=0))]

    print_table(
        ("Frames seen", "Tests", "Named rightly", "Named wrongly", "Named when not enrolled"),
        ([str(views), *shares(views)] for views in (1, 5, 30)),
    )
    if seen.learnt:
        print("The shipped models learnt from these people, so each was left out in turn.")


if __name__ == "__main__":
    typer.run(main)
