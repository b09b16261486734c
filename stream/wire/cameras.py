"""Cameras as a status describes them, and the way from a point to its colour pixel."""

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.stream.wire.messages import Map


def lens_map(camera: Camera, shape: tuple[int, ...]) -> Map:
    """The intrinsics of `camera`, whose images have `shape` (h, w), as `Camera` takes them."""
    cx, cy = camera.centre(shape)
    return {
        "width": shape[1],
        "height": shape[0],
        "fx": camera.fx,
        "fy": camera.fy,
        "cx": cx,
        "cy": cy,
        "distortion": list(camera.distortion),
    }


def camera_map(camera: Camera, shape: tuple[int, ...]) -> Map:
    return lens_map(camera, shape) | {
        "depth_unit_mm": camera.depth_unit_mm,
        "rotate": camera.rotate,
        "sensor": camera.sensor,
        "mirrored": camera.mirrored,
        "radial": camera.radial,
        "to_world": camera.to_world and [list(row) for row in camera.to_world],
    }


def colour_pixel(camera: Map, xyz: np.ndarray, size: tuple[int, int] | None) -> np.ndarray:
    """Where (..., 2) a result's points (..., 3) lie in the colour image of a status's `camera`."""
    lenses = {(lens["width"], lens["height"]): lens for lens in camera.get("colour") or ()}
    if not lenses or not (extrinsics := camera.get("depth_to_colour")):
        raise InputError("this stream describes no colour camera")
    if (lens := lenses.get(size or next(iter(lenses)))) is None:
        sizes = ", ".join(f"{width}x{height}" for width, height in lenses)
        raise InputError(f"the colour camera has no size of {size}; it has {sizes}")
    intrinsics = {key: lens[key] for key in ("fx", "fy", "cx", "cy", "distortion")}
    colour = Camera(**intrinsics, to_world=camera.get("to_world"))
    # A result's points are taken back by the depth camera's `to_world`, which `colour` only holds.
    xyz = colour.from_world(xyz) @ np.transpose(extrinsics["rotation"]) + extrinsics["translation"]
    return colour.project(xyz, (lens["height"], lens["width"]))
