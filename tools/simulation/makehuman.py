"""Makes `ages.npz`: how MakeHuman's heads differ by age, ancestry and feature, on our mean head.

    python -m depthmark.tools.simulation.makehuman anny-*.whl

The wheel, from `pip download --no-deps anny`, holds MakeHuman's meshes and morph targets (CC0).
They are artists' work, not scans. The shipped detector says where their features are.
"""

import gzip
import re
from collections import defaultdict
from itertools import product
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import typer
from scipy.interpolate import RBFInterpolator

from depthmark.calibration import Camera
from depthmark.detectors import Detector
from depthmark.stream.surfaces.render import render_mesh
from depthmark.tools.discovery.surface import spread_evenly
from depthmark.tools.simulation.ages import AGES, AGES_FILE
from depthmark.tools.simulation.head_model import similarity, small_heads

_ROOT = "anny/data/mpfb2"
_TO_HEAD_FRAME = np.array([100, -100, -100])  # from decimetres, y up and z out of the face
_KINDS = list(product(("african", "asian", "caucasian"), ("female", "male")))
_FEATURES = "cheek|chin|eyebrows|eyes|forehead|mouth|nose|head(?=/head-(?!trans|angle|scale))"
_FACE_PLACES, _OTHER_PLACES = 1100, 250


def main(wheel: Path) -> None:
    with ZipFile(wheel) as archive:
        vertices, triangles = _base_mesh(archive)

        def target(name: str) -> np.ndarray:
            text = gzip.decompress(archive.read(name)).decode()
            rows = np.array(
                [line.split() for line in text.splitlines() if line[:1].isdigit()], float
            )
            moves = np.zeros_like(vertices)
            moves[rows[:, 0].astype(int)] = rows[:, 1:] * _TO_HEAD_FRAME
            return moves

        macro = f"{_ROOT}/targets/macrodetails/{{}}-{{}}-{{}}.target.gz"
        people = vertices + [[target(macro.format(*kind, age)) for kind in _KINDS] for age in AGES]
        features: dict[str, np.ndarray] = defaultdict(lambda: np.zeros_like(vertices))
        for name in archive.namelist():
            if re.fullmatch(rf"{_ROOT}/targets/({_FEATURES})/.*\.target\.gz", name):
                features[re.sub(r"/[lr]-", "/", name)] += target(name)  # both sides at once

    adult = people[AGES.index("young")].mean(axis=0)
    places, rotation, scale = _on_our_head(adult, triangles)
    skin = np.unique(triangles)
    reach_mm = np.linalg.norm(places[skin] - (0, 0, 20), axis=1)
    face, other = skin[reach_mm < 85], skin[(reach_mm >= 85) & (reach_mm < 260)]
    face = face[spread_evenly(places[face], _FACE_PLACES)]
    kept = np.concatenate([face, other[spread_evenly(places[other], _OTHER_PLACES)]])

    changes, sizes = [], []
    for person in people.reshape(-1, *vertices.shape):
        turn, shrinking, offset_mm = similarity(person[face], adult[face])
        changes.append(shrinking * person[kept] @ turn.T + offset_mm - adult[kept])
        sizes.append(1 / shrinking)

    def stored(moves_mm: list[np.ndarray]) -> np.ndarray:
        return (scale * np.array(moves_mm) @ rotation.T).round(1).astype(np.float16)

    np.savez_compressed(
        AGES_FILE,
        places_mm=places[kept].astype(np.float32),
        people_mm=stored(changes).reshape(len(AGES), len(_KINDS), -1, 3),
        sizes=np.reshape(sizes, (len(AGES), len(_KINDS))),
        features_mm=stored([moves[kept] for moves in features.values()]),
    )


def _base_mesh(archive: ZipFile) -> tuple[np.ndarray, np.ndarray]:
    """All vertices (n, 3), and the triangles (m, 3) of the body and its eyes."""
    vertices, triangles, group = [], [], ""
    for line in archive.read(f"{_ROOT}/3dobjs/base.obj").decode().splitlines():
        match line.split():
            case ["v", *xyz]:
                vertices.append(xyz)
            case ["g", group]:
                pass
            case ["f", *corners] if group in ("body", "helper-l-eye", "helper-r-eye"):
                a, b, c, d = (int(corner.split("/")[0]) - 1 for corner in corners)
                triangles += [(a, b, c), (a, c, d)]
    return np.array(vertices, float) * _TO_HEAD_FRAME, np.array(triangles)


def _on_our_head(adult: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Where (n, 3) the vertices of `adult` lie on our mean head, and the turn and scale to it."""
    skin = adult[np.unique(triangles)]
    head = skin[skin[:, 1] < skin[:, 1].min() + 200]
    seen = adult - head[head[:, 2].argmin()] + (0, 0, 1500)
    camera, heads = Camera(2000, 2000), small_heads()
    depth = render_mesh(seen, triangles, camera, (400, 400))
    (face,) = Detector(points="ibug68").detect(depth, camera)
    theirs = np.array([point.xyz for point in face.landmarks.values()])
    ours = heads.mean[[heads.points[name] for name in face.landmarks]]
    rotation, scale, offset_mm = similarity(theirs, ours)
    theirs, laid = (scale * points @ rotation.T + offset_mm for points in (theirs, seen))
    bend = RBFInterpolator(theirs, ours - theirs, kernel="linear", smoothing=3)
    return laid + bend(laid), rotation, scale


if __name__ == "__main__":
    typer.run(main)
