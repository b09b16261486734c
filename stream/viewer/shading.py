"""Depth as a lit surface, for people to look at."""

import base64

import cv2
import numpy as np

from depthmark.calibration import Camera

LIGHT = (-0.25, -0.35, 0.9)  # from a little above and to the left of the camera
DARKEST = 40  # any measured surface is brighter than a hole
# Blue, green, red. Both read well on grey, also to the colour-blind.
MEASURED_COLOUR = (255, 170, 0)
INFERRED_COLOUR = (0, 130, 255)

_LONGEST_SIDE = 1280
_BRIGHTNESS, _DIMMEST = 0.85, 0.22  # of the subject, under marks that must stand out, and the room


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


def shade_scene(depth_mm: np.ndarray, camera: Camera, subject_mm: float) -> np.ndarray:
    """As `shade`, but no larger than a screen needs, and fading behind `subject_mm`."""
    step = -(-max(depth_mm.shape) // _LONGEST_SIDE)
    depth_mm = depth_mm[::step, ::step]
    grey = shade(depth_mm, Camera(camera.fx / step, camera.fy / step))
    nearness = (subject_mm + 120) / np.maximum(depth_mm, 1)
    return (grey * np.clip(nearness * nearness * nearness, _DIMMEST, _BRIGHTNESS)).astype(np.uint8)


def data_url(picture: np.ndarray, kind: str = "jpeg") -> str:
    encoded = cv2.imencode(f".{kind}", picture)[1].tobytes()
    return f"data:image/{kind};base64,{base64.b64encode(encoded).decode()}"
