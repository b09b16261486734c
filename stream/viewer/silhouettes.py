"""People whose faces cannot be found, by their outline: a head on a neck, with space around it."""

import numpy as np

from depthmark.stream.viewer.upright import Upright

# Millimetres across and down from the middle of a head.
_AROUND = [(-135, 0), (135, 0), (-115, -110), (115, -110), (0, -170), (-135, 80), (135, 80)]
_HEAD = [(-50, 0), (50, 0), (0, -60), (-35, -40), (35, -40), (-35, 55), (35, 55), (0, 90)]
_NECK = [(0, 130), (0, 170)]
_BESIDE = (330, 200)  # where a thing on a table has the table, on both sides
_HEAD_DEPTH_MM, _BODY_DEPTH_MM = 80.0, 200.0
_SAMPLES_ACROSS = 160
_FEWEST_HITS = 2


def nearest_person_mm(upright: Upright) -> float | None:
    """How far away the nearest such outline is."""
    depth_mm, camera = upright.depth_mm, upright.camera
    step = -(-max(depth_mm.shape) // _SAMPLES_ACROSS)
    heads = step * np.argwhere(depth_mm[::step, ::step])  # the row and column of each candidate

    def behind_mm(across_mm: float, down_mm: float) -> np.ndarray:
        """How far the surface there is behind each head: inf in a hole, NaN out of the frame."""
        z_mm = depth_mm[*heads.T]
        shifts = np.outer(1 / np.maximum(z_mm, 1), (down_mm * camera.fy, across_mm * camera.fx))
        pixels = np.rint(heads + shifts).astype(int)
        inside = ((pixels >= 0) & (pixels < depth_mm.shape)).all(axis=1)
        there_mm = depth_mm[*(pixels.T * inside)]
        return np.where(inside, np.where(there_mm > 0, there_mm - z_mm, np.inf), np.nan)

    for offset in _AROUND:
        heads = heads[behind_mm(*offset) > _BODY_DEPTH_MM]
    for offset in _HEAD:
        heads = heads[abs(behind_mm(*offset)) < _HEAD_DEPTH_MM]
    for offset in _NECK:
        heads = heads[abs(behind_mm(*offset)) < _BODY_DEPTH_MM]
    left, right = (abs(behind_mm(side * _BESIDE[0], _BESIDE[1])) for side in (-1, 1))
    heads = heads[~(np.maximum(left, right) < _BODY_DEPTH_MM)]
    distances_mm = np.sort(depth_mm[*heads.T])
    return float(distances_mm[_FEWEST_HITS - 1]) if len(heads) >= _FEWEST_HITS else None
