"""Catching labels that cannot be right, before they are scored against or learnt from."""

import numpy as np

from depthmark.stream.frame import Frame
from depthmark.tools.labels.entry import Points

NEAR_MM = 15.0
NEAR_PIXELS = 10
# The others may be on the far side of a turned head, behind a hand, or in a hole.
MIN_SHARE_NEAR = 1 / 3
EYES = ("exocanthion", "pupil", "endocanthion")
BELOW_EYES = ("alare", "cheilion")


def on_surface(labels: Points, frame: Frame) -> bool:
    """Whether enough of the 3D labels, and of the 2D ones, are near something that was measured."""
    near_in_3d = [_near_point(label, frame) for label in labels.values() if len(label) == 3]
    near_in_2d = [
        len(_measured_around(label, NEAR_PIXELS, frame)) > 0
        for label in labels.values()
        if len(label) == 2
    ]
    return all(sum(near) >= MIN_SHARE_NEAR * len(near) for near in (near_in_3d, near_in_2d))


def sides_are_swapped(labels: Points, frame: Frame) -> bool:
    """Whether the labels name sides as a viewer sees them, however the head lies in the picture."""
    uv = {
        name: label if len(label) == 2 else frame.camera.project(label, frame.depth.shape)
        for name, label in labels.items()
        if len(label) == 2 or label[2] > 0
    }
    eyes, below = (
        [(uv[f"{name}_right"], uv[f"{name}_left"]) for name in names if _paired(name, uv)]
        for names in (EYES, BELOW_EYES)
    )
    if not (eyes and below):
        return False
    down = np.mean(below, axis=(0, 1)) - np.mean(eyes, axis=(0, 1))
    leftward = np.mean([left - right for right, left in eyes + below], axis=0)
    turn = (leftward[0] * down[1] - leftward[1] * down[0]) * (-1 if frame.camera.mirrored else 1)
    # Near a profile the two sides fall on each other, and either order may be right.
    return bool(turn < -0.3 * (down @ down))


def _paired(feature: str, points: Points) -> bool:
    return f"{feature}_right" in points and f"{feature}_left" in points


def _near_point(xyz: np.ndarray, frame: Frame) -> bool:
    if not xyz[2] > NEAR_MM:
        return False
    uv = frame.camera.project(xyz, frame.depth.shape)
    points = _measured_around(uv, NEAR_MM * frame.camera.fx / xyz[2], frame)
    return bool((np.linalg.norm(points - xyz, axis=1) < NEAR_MM).any())


def _measured_around(uv: np.ndarray, radius: float, frame: Frame) -> np.ndarray:
    """The points (n, 3) of the pixels within `radius` of `uv`, along each axis."""
    if not np.isfinite(uv).all():
        return np.empty((0, 3))
    corners = np.clip([uv - radius, uv + radius + 1], 0, frame.depth.shape[::-1]).astype(int)
    (left, top), (right, bottom) = corners
    window = frame.depth[top:bottom, left:right]
    rows, columns = np.nonzero(np.isfinite(window) & (window > 0))
    pixels = np.column_stack([columns + left, rows + top])
    rays = frame.camera.unproject(pixels, np.ones(len(pixels)), frame.depth.shape)
    if frame.camera.radial:
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    return rays * window[rows, columns, None] * frame.camera.depth_unit_mm
