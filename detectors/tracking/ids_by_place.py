"""Ids for the cascade method, whose faces have no shape to follow or to compare."""

import math
from collections.abc import Iterator

import numpy as np

from depthmark.detectors.face import Face

_SAME_PLACE_MM = 70.0
_REMEMBER_S = 0.25


class IdsByPlace:
    """An id stays with a place, briefly."""

    def __init__(self, ids: Iterator[int]) -> None:
        self._ids = ids
        self._seen: dict[int, tuple[np.ndarray, float]] = {}

    def identified(self, faces: list[Face], time_s: float) -> list[Face]:
        """`faces` with lasting ids, and in their order."""
        free = {i: seen for i, seen in self._seen.items() if abs(time_s - seen[1]) <= _REMEMBER_S}
        taken = {}
        for face in faces:
            centre_mm = np.mean([point.xyz for point in face.landmarks.values()], axis=0)
            near = (i for i, (xyz, _) in free.items() if math.dist(xyz, centre_mm) < _SAME_PLACE_MM)
            face.id = next(near, None) or next(self._ids)
            free.pop(face.id, None)
            taken[face.id] = centre_mm, time_s
        self._seen = free | taken
        return sorted(faces, key=lambda face: face.id)
