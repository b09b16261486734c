"""Enrols and identifies the people in front of `depthmark run SOURCE --signature`."""

import os
import re
import sys
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import typer

from depthmark.detectors import Face
from depthmark.stream import Result, subscribe

GALLERY = Path("gallery")
FRAMES = 10
FRONTAL_DEGREES = 20
# A face that is less like everyone enrolled is nobody's. Tracking takes the noise out of a
# signature, which makes it more like everyone's, so a tracked face has to be nearer.
LEAST_ALONE, LEAST_TRACKED = 0.93, 0.96
app = typer.Typer(help=__doc__, add_completion=False)


def template(signatures: list[np.ndarray]) -> np.ndarray:
    """One unit vector for several of one person's."""
    total = np.sum(signatures, axis=0)
    return total / np.linalg.norm(total)


def name_for(likenesses: dict[str, float], tracked: bool) -> str:
    name = max(likenesses, key=likenesses.__getitem__)
    return name if likenesses[name] >= (LEAST_TRACKED if tracked else LEAST_ALONE) else "?"


def signed_faces(endpoint: str) -> Iterator[tuple[Result, Face]]:
    for result in subscribe(endpoint or None):
        for face in result.faces:
            if face.signature is not None:
                yield result, face
            elif not result.over_budget:
                sys.exit("The stream has no signatures: start `depthmark run` with --signature.")


@app.command()
def enrol(name: str, frames: int = FRAMES, endpoint: str = "", gallery: Path = GALLERY) -> None:
    """Remember NAME, who is alone in view and looks at the camera."""
    path = gallery / f"{name}.npz"
    if not re.fullmatch(r"\w[\w -]*", name) or path.exists():
        sys.exit(f"Choose a name of letters and digits that is not yet in {gallery}.")
    alone = (face for result, face in signed_faces(endpoint) if len(result.faces) == 1)
    frontal, views = (face for face in alone if face.turn < FRONTAL_DEGREES), []
    for _, of_one_id in groupby(frontal, key=lambda face: face.id):  # never a mix of two people
        if len(views := list(islice(of_one_id, frames))) == frames:
            break
    if not views:
        sys.exit("The stream ended before anyone looked at the camera.")
    os.umask(0o077)  # signatures are biometric data
    gallery.mkdir(exist_ok=True)
    signature = template([face.signature for face in views])
    np.savez(path, signature=signature, model=views[0].signature_model)


@app.command()
def identify(endpoint: str = "", gallery: Path = GALLERY) -> None:
    """Print the record's number, the face's id, its name and the likeness, for each face."""
    people = {path.stem: dict(np.load(path)) for path in gallery.glob("*.npz")}
    if not people:
        sys.exit(f"Nobody is enrolled in {gallery}.")
    for result, face in signed_faces(endpoint):
        if any(person["model"] != face.signature_model for person in people.values()):
            sys.exit(f"{gallery} has signatures of another model: enrol everyone again.")
        likenesses = {name: one["signature"] @ face.signature for name, one in people.items()}
        name = name_for(likenesses, tracked=not result.replay or result.sequence is not None)
        print(result.seq, face.id, name, f"{max(likenesses.values()):.3f}", sep="\t", flush=True)


if __name__ == "__main__":
    app()
