"""Pictures of depth for people to look at: a lit surface, with landmarks on it."""

from collections.abc import Iterable

import cv2
import numpy as np

from depthmark.calibration import Camera
from depthmark.detectors import Face

LIGHT = (-0.25, -0.35, 0.9)  # from a little above and to the left of the camera
DARKEST = 40  # any measured surface is brighter than a hole
# Blue, green, red. Both read well on grey, also to the colour-blind.
MEASURED_COLOUR = (255, 170, 0)
INFERRED_COLOUR = (0, 130, 255)
MIN_PICTURE_SIDE = 480
_SUBPIXEL_BITS = 4


def shade(depth: np.ndarray, camera: Camera) -> np.ndarray:
    """`depth` (h, w) as a lit grey surface (h, w) of uint8, pixel for pixel. Holes are black."""
    with np.errstate(all="ignore"):
        # The gradient of log depth, times the focal length, is the slope in mm per mm.
        log_depth = np.log(depth, dtype=np.float32)
    measured = np.isfinite(log_depth)
    log_depth[~measured] = np.nan
    slope_x = cv2.Sobel(log_depth, cv2.CV_32F, 1, 0, scale=camera.fx / 8)
    slope_y = cv2.Sobel(log_depth, cv2.CV_32F, 0, 1, scale=camera.fy / 8)
    light_x, light_y, light_z = map(float, camera.from_upright @ LIGHT)
    lit = (light_x * slope_x + light_y * slope_y + light_z) / np.sqrt(1 + slope_x**2 + slope_y**2)
    grey = DARKEST + (255 - DARKEST) * np.fmax(lit, 0)  # beside a hole there is no slope
    return grey.astype(np.uint8) * measured


def draw_faces(depth: np.ndarray, camera: Camera, faces: Iterable[Face]) -> np.ndarray:
    """Shaded `depth` (h, w) with each face's landmarks and id, as a BGR picture for OpenCV.

    Measured points are blue dots, and inferred ones orange rings. A small frame is enlarged a whole
    number of times.
    """
    zoom = -(-MIN_PICTURE_SIDE // max(depth.shape))
    grey = cv2.resize(shade(depth, camera), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_LINEAR)
    picture = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    for face in faces:
        if face.landmarks:
            _draw_face(picture, face, zoom)
    return picture


def _draw_face(picture: np.ndarray, face: Face, zoom: int) -> None:
    uv = np.array([point.uv for point in face.landmarks.values()])
    centres = np.clip((uv + 0.5) * zoom - 0.5, -1e6, 1e6)
    radius = max(2.0, np.ptp(centres, axis=0).max() / 60)
    unit = 1 << _SUBPIXEL_BITS
    for (x, y), point in zip(centres, face.landmarks.values(), strict=True):
        colour, thickness = (MEASURED_COLOUR, -1) if point.measured else (INFERRED_COLOUR, 1)
        centre, size = (round(x * unit), round(y * unit)), round(radius * unit)
        cv2.circle(picture, centre, size, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
    left, top = (centres.min(axis=0) - (0, 8 * radius)).clip(14).astype(int).tolist()
    font = cv2.FONT_HERSHEY_SIMPLEX
    cv2.putText(picture, f"#{face.id}", (left, top), font, 0.5, MEASURED_COLOUR, 1, cv2.LINE_AA)
