"""Who is in the folder of scans, and reading what a command made of it."""

import numpy as np

from depthmark.calibration import Camera

CAMERA, SHAPE = Camera(fx=450, fy=450), (240, 320)
SITTERS = {
    "2.png": [(0, (0, 0, 600), (0, 0, 0))],
    "10.png": [(1, (10, 0, 620), (20, -8, 10))],
    "empty.png": [],
    "pair/two.png": [(2, (-120, 0, 700), (0, 0, 0)), (3, (130, 0, 800), (0, 0, 0))],
    "scan.abs.gz": [(4, (0, 10, 650), (-15, 0, 0))],
}


def noses(record):
    return np.array([face["landmarks"]["pronasale"]["xyz"] for face in record["faces"]])


def written(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())
