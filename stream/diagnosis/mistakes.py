"""The mistakes that are looked for. Each frame is judged alone, so no order of files matters."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.detectors import Detector, Model
from depthmark.stream.diagnosis.scale import unit_remedy, wrong_scale
from depthmark.stream.diagnosis.witness import shows_a_face
from depthmark.stream.frame import Frame

_POSSIBLE_MM = (20.0, 60_000.0)  # no depth camera sees a scene that is all outside this
_DISPARITY_DISTANCES_MM = np.geomspace(300, 1500, 5).tolist()
_SATURATED = 65535
_SAMPLE_STEP, _FEWEST_SAMPLES = 4, 30


def explain_no_face(frame: Frame, model: Model) -> None:
    """Raise `InputError` if `frame`, which shows no face, is not depth at the stated scale."""
    samples = frame.depth[::_SAMPLE_STEP, ::_SAMPLE_STEP]
    samples = samples[(samples > 0) & (samples != _SATURATED)]
    if len(samples) >= _FEWEST_SAMPLES and (cause := _mistake(frame, samples, _witness(model))):
        raise InputError(f"{frame.source}: {cause}")


def better_mounting(frame: Frame, model: Model) -> int | None:
    """The `rotate` that shows a face, for a camera that states none."""
    for rotate in () if frame.camera.rotate else (90, 270, 180):
        if shows_a_face(_witness(model), frame.depth, replace(frame.camera, rotate=rotate)):
            return rotate
    return None


@lru_cache(maxsize=64)  # once a folder
def advise_rotation(folder: Path, rotate: int) -> None:
    """Not an error, since the depth is sound and a person may really be lying down."""
    how = f'pass --rotate {rotate}, or add "rotate": {rotate} to the camera file'
    logging.getLogger("depthmark").warning("%s: a face is not upright; to find it, %s", folder, how)


def _witness(model: Model) -> Detector:
    """The caller's own may be the cascades alone, which are too credulous."""
    return Detector(replace(model, default_sets=()))


def _mistake(frame: Frame, samples: np.ndarray, detector: Detector) -> str | None:
    if samples.dtype == np.uint16 and _has_only_8_bits(samples):
        return "an 8-bit picture stretched to 16 bits has too few levels to be depth"
    low, high = np.quantile(samples, [0.02, 0.98]).tolist()
    near_mm, far_mm = low * frame.camera.depth_unit_mm, high * frame.camera.depth_unit_mm
    if cause := wrong_scale(frame, detector, near_mm):
        return cause
    for cause, depth, camera in _other_encodings(frame, high):
        if shows_a_face(detector, depth, camera):
            return cause
    if far_mm < _POSSIBLE_MM[0] or near_mm > _POSSIBLE_MM[1]:
        remedy = unit_remedy(frame, [(1000 if near_mm < 1000 else 0.001, "")])
        scene = f"it puts the scene at {near_mm:.3g} to {far_mm:.3g} mm"
        return f"the depth unit must be wrong: {scene}; {remedy}"
    return None


def _has_only_8_bits(samples: np.ndarray) -> bool:
    """Whether many levels are all multiples of 256, or of 257, which takes 255 to 65,535."""
    return np.gcd.reduce(samples) in (256, 257) and len(np.unique(samples)) > 8


def _other_encodings(frame: Frame, high: float) -> Iterator[tuple[str, np.ndarray, Camera]]:
    """Causes, each with the depth and camera that undo it. `high` is about the largest value."""
    if frame.scale_from != "camera file":
        return
    if frame.depth.dtype == np.uint16:
        cause = (
            "its bytes are swapped: a face appears when each pixel's two change places; "
            "save it again in the other byte order"
        )
        yield cause, frame.depth.byteswap(), frame.camera
    # The nearest things have the largest disparity: put them at a depth of 1, at any distance.
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        inverse = np.float32(high) / frame.depth
    cause = (
        "this is a disparity map, not depth: a face appears in its inverse; "
        "convert it with depth = fx * baseline / disparity"
    )
    for distance_mm in _DISPARITY_DISTANCES_MM:
        yield cause, inverse, replace(frame.camera, depth_unit_mm=distance_mm)
