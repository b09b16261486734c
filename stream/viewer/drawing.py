"""The picture that `detect --draw` saves: the frame, and beside it each face, large and named."""

from collections.abc import Iterable

import cv2
import numpy as np

from depthmark.detectors import Face
from depthmark.stream.frame import Frame
from depthmark.stream.viewer.portrait import NAME_PLACES, portrait
from depthmark.stream.viewer.shading import INFERRED_COLOUR, MEASURED_COLOUR, shade
from depthmark.stream.viewer.upright import Upright, pose_of

MIN_FRAME_SIDE = 480
PORTRAIT_SIDE = 560
_NAME_MARGIN = 70  # on each side of a portrait
_LEADER_COLOUR = (170, 115, 20)
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.45
_SUBPIXEL_BITS = 4


def draw_faces(frame: Frame, faces: Iterable[Face]) -> np.ndarray:
    """A BGR picture for OpenCV. Measured points are blue dots, and inferred ones orange rings.

    The frame is at the top left, pixel for pixel, or enlarged a whole number of times if small.
    """
    zoom = -(-MIN_FRAME_SIDE // max(frame.depth.shape))
    grey = cv2.resize(shade(frame.depth, frame.camera), None, fx=zoom, fy=zoom)
    parts, upright = [cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)], Upright(frame)
    for face in faces:
        if face.landmarks:
            uv = frame.pixels(np.array([point.xyz for point in face.landmarks.values()]))
            _mark_in_frame(parts[0], face, np.clip((uv + 0.5) * zoom - 0.5, -1e6, 1e6))
            parts.append(_named_portrait(upright, upright.face(face)))
    height = max(map(len, parts))
    return np.hstack([np.pad(part, ((0, height - len(part)), (0, 0), (0, 0))) for part in parts])


def _mark_in_frame(picture: np.ndarray, face: Face, centres: np.ndarray) -> None:
    radius = max(2.0, np.ptp(centres, axis=0).max() / 60)
    _draw_points(picture, face, centres, radius)
    left, top = (centres.min(axis=0) - (0, 8 * radius)).clip(14).astype(int).tolist()
    _write(picture, f"#{face.id}", (left, top), MEASURED_COLOUR)


def _named_portrait(upright: Upright, face: Face) -> np.ndarray:
    front = portrait(upright, pose_of(face), PORTRAIT_SIDE, mesh=face.mesh)
    picture = np.pad(front.picture, ((0, 0), (_NAME_MARGIN, _NAME_MARGIN), (0, 0)))
    shares = front.shares(np.array([point.xyz for point in face.landmarks.values()])).clip(0, 1)
    centres = shares * PORTRAIT_SIDE + (_NAME_MARGIN - 0.5, -0.5)
    for (name, point), centre in zip(face.landmarks.items(), centres, strict=True):
        if name in NAME_PLACES:
            on_right, down = NAME_PLACES[name]
            width, y = cv2.getTextSize(name, _FONT, _FONT_SCALE, 1)[0][0], int(down * PORTRAIT_SIDE)
            x = picture.shape[1] - 8 - width if on_right else 8
            start = x - 4 if on_right else x + width + 4, y
            cv2.line(picture, start, centre.round().astype(int), _LEADER_COLOUR, 1, cv2.LINE_AA)
            _write(picture, name, (x, y + 4), (240,) * 3 if point.measured else INFERRED_COLOUR)
    _draw_points(picture, face, centres, 4.0 if len(centres) < 30 else 2.5)
    _write(picture, f"#{face.id}", (8, 20), MEASURED_COLOUR)
    return picture


def _draw_points(picture: np.ndarray, face: Face, centres: np.ndarray, radius: float) -> None:
    unit = 1 << _SUBPIXEL_BITS
    for (x, y), point in zip(centres, face.landmarks.values(), strict=True):
        colour, thickness = (MEASURED_COLOUR, -1) if point.measured else (INFERRED_COLOUR, 1)
        centre, size = (round(x * unit), round(y * unit)), round(radius * unit)
        cv2.circle(picture, centre, size, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def _write(picture: np.ndarray, text: str, at: tuple[int, int], colour: tuple[int, ...]) -> None:
    cv2.putText(picture, text, at, _FONT, _FONT_SCALE, colour, 1, cv2.LINE_AA)
