"""Enrols and identifies the people in front of `depthmark run SOURCE --crops`."""

import math
import re
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import typer
from scipy.ndimage import gaussian_filter
from sklearn.metrics.pairwise import nan_euclidean_distances

from depthmark.detectors import Crop, Face
from depthmark.stream import Result, subscribe

GALLERY = Path("gallery")
STRANGER_MM = 2.0  # a face that differs by more from everyone enrolled is nobody's
app = typer.Typer(help=__doc__, add_completion=False)


def describe(crop: Crop) -> np.ndarray:
    """Depths (n,) of the nose, eyes and brow, which expressions hardly move. NaN where unseen."""
    y_mm, x_mm = (np.indices(crop.depth.shape) - (len(crop.depth) - 1) / 2) * crop.mm_per_pixel
    rigid = (np.abs(x_mm) < 50) & (y_mm > -65) & (y_mm < 15)
    total = gaussian_filter(np.nan_to_num(crop.depth.astype(float)), 1)
    weight = np.where(crop.measured, gaussian_filter(crop.measured.astype(float), 1), np.nan)
    depths_mm = (total / weight)[rigid]
    if np.isnan(depths_mm).mean() > 0.6:  # too little to go by
        return np.full_like(depths_mm, np.nan)
    return depths_mm - np.nanmedian(depths_mm)


def nearest(gallery: dict[str, np.ndarray], crop: Crop) -> tuple[str | None, float]:
    """Who is most like `crop`, and the RMS difference in mm where both faces were seen."""
    probe, best = describe(crop), (None, math.inf)
    for name, descriptions in gallery.items():
        distance_mm = np.fmin.reduce(nan_euclidean_distances([probe], descriptions)[0])
        best = min(best, (name, distance_mm / math.sqrt(len(probe))), key=lambda match: match[1])
    return best


def turn_degrees(face: Face) -> float:
    return math.hypot(face.pose.yaw, face.pose.pitch)


def results(endpoint: str) -> Iterator[Result]:
    for result in subscribe(endpoint or None):
        if any(face.crop is None for face in result.faces):
            sys.exit("The stream has no aligned faces: start `depthmark run` with --crops.")
        yield result


@app.command()
def enrol(name: str, frames: int = 10, endpoint: str = "", gallery: Path = GALLERY) -> None:
    """Remember NAME, who is alone in view and looks at the camera."""
    path = gallery / f"{name}.npy"
    if not re.fullmatch(r"\w[\w -]*", name) or path.exists():
        sys.exit(f"Choose a name of letters and digits that is not yet in {gallery}.")
    alone = (result.faces[0] for result in results(endpoint) if len(result.faces) == 1)
    frontal = (describe(face.crop) for face in alone if turn_degrees(face) < 20)
    descriptions = list(islice((each for each in frontal if not np.isnan(each).all()), frames))
    if not descriptions:
        sys.exit("The stream ended before anyone looked at the camera.")
    gallery.mkdir(mode=0o700, exist_ok=True)  # faces are biometric data
    np.save(path, descriptions)


@app.command()
def identify(endpoint: str = "", gallery: Path = GALLERY) -> None:
    """Print the record's number, the face's id, its name and the difference, for each face."""
    people = {path.stem: np.load(path) for path in gallery.glob("*.npy")}
    if not people:
        sys.exit(f"Nobody is enrolled in {gallery}.")
    for result in results(endpoint):
        for face in result.faces:
            name, distance_mm = nearest(people, face.crop)
            name = name if distance_mm < STRANGER_MM else "?"
            print(result.seq, face.id, name, f"{distance_mm:.2f} mm", sep="\t", flush=True)


if __name__ == "__main__":
    app()
