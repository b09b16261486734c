"""The paper's method alone, from a frame to faces."""

import math
from typing import NamedTuple

import numpy as np

from depthmark.detectors.cascades.landmarks import frame_tiles, search_around_nose, search_tiles
from depthmark.detectors.cascades.model import PAPER_LANDMARKS, Cascades
from depthmark.detectors.cascades.noses import find_noses, head_places
from depthmark.detectors.face import APART_MM, PRONASALE
from depthmark.detectors.range_image import RangeImage

LEAST_NOSE = 0.45  # stricter than for the shape fit, which rejects a false nose sooner
LEAST_CONFIDENCE = 0.5
MOST_HEADS = 12
LEAST_AGREEMENT = 0.3  # the share of a face's other landmarks that a point must fit

# An average adult's right-hand landmarks from the nose tip, in mm, in the order of PAPER_LANDMARKS.
_RIGHT = np.array([(-44, -30, 44), (-32, -32, 34), (-18, -28, 38), (-18, 7, 20), (-26, 39, 30)])
_TYPICAL = np.vstack([np.hstack([_RIGHT, _RIGHT * (-1, 1, 1)]).reshape(-1, 3), (0, 0, 0)])
_TYPICAL_GAPS_MM = np.linalg.norm(_TYPICAL[:, None] - _TYPICAL, axis=2)
_SIZES = np.array([0.78, 0.88, 1.0, 1.1])[:, None, None]
_FULL_SCORE = 1.25
_ALARES = slice(PAPER_LANDMARKS.index("alare_right"), PAPER_LANDMARKS.index("alare_left") + 1)
_HIDING_SLOPE = 0.2  # of the face from side to side, as the camera sees it: a turn of 11°


class CascadeFace(NamedTuple):
    """`points` (n, 3) follows `Cascades.names`, with NaN for the landmarks that were not found."""

    points: np.ndarray
    confidence: float


def find_faces(
    image: RangeImage, cascades: Cascades, extras: bool = False, sub_regions: bool = True
) -> list[CascadeFace]:
    """The faces in `image`, best first, with the paper's 11 points and the `extras` if asked for.

    Where no nose leads to a face, every surface like a head is searched for one. Without
    `sub_regions` the whole frame is, and each landmark is its cascade's best cluster anywhere: the
    paper's baseline.
    """
    noses = find_noses(image, cascades)
    noses = noses[noses[:, 3] >= LEAST_NOSE]
    if not sub_regions:
        found = search_tiles(image, cascades, frame_tiles(image), narrow=False)
        found[PRONASALE] = noses[0] if len(noses) else np.nan
        return _if_convincing(found, cascades, extras)
    faces: list[CascadeFace] = []
    for nose in noses:
        if all(math.dist(nose[:3], np.nanmean(face.points, axis=0)) > APART_MM for face in faces):
            found = search_around_nose(image, cascades, nose, extras)
            found[PRONASALE] = nose
            faces += _if_convincing(found, cascades, extras)
    if faces:
        return sorted(faces, key=lambda face: -face.confidence)
    heads_mm = head_places(image, cascades, MOST_HEADS)[:, :3]
    return _if_convincing(search_tiles(image, cascades, heads_mm), cascades, extras)


def _if_convincing(found: np.ndarray, cascades: Cascades, extras: bool) -> list[CascadeFace]:
    """The face made of `found` (n, 4), if its points score well and lie as a face's do.

    Every cascade fires somewhere in a cluttered room, so scores alone would not do.
    """
    paper = found[: len(PAPER_LANDMARKS)]
    gaps_mm = np.linalg.norm(paper[:, None, :3] - paper[:, :3], axis=2)
    fits = abs(gaps_mm - _SIZES * _TYPICAL_GAPS_MM) < 3 + 0.13 * _SIZES * _TYPICAL_GAPS_MM
    weights = np.nan_to_num(paper[:, 3] / _FULL_SCORE).clip(0, 1)
    weights[PRONASALE] *= 3
    support = fits @ weights
    size = (support @ weights).argmax()
    confidence = float(np.sqrt(support[size] @ weights)) / (2 * len(cascades.pairs) + 3)
    if confidence < LEAST_CONFIDENCE:
        return []
    points = np.full((len(cascades.names) if extras else len(found), 3), np.nan)
    points[: len(found)] = found[:, :3]
    points[: len(paper)][support[size] < LEAST_AGREEMENT * weights.sum()] = np.nan
    _place_far_alare(points)
    return [CascadeFace(points, min(confidence, 1.0))]


def _place_far_alare(points: np.ndarray) -> None:
    """In a turned face the nose hides one alare, so the surface there does not give its depth.

    That alare in `points` (n, 3) moves along its line of sight, until the pair lies as others do.
    """
    across_mm = np.nansum(points[1:PRONASALE:2] - points[:PRONASALE:2], axis=0)
    right, left = points[_ALARES]
    if not (across_mm[0] > 0 and left[0] > right[0]):
        return
    slope = across_mm[2] / across_mm[0]
    turn = slope + right[0] / right[2]
    far, near = (left, right) if turn > 0 else (right, left)
    step_mm = near[2] + slope * (far[0] - near[0]) - far[2]
    far *= 1 + min(abs(turn) / _HIDING_SLOPE, 1) * min(max(step_mm, -12), 12) / far[2]
