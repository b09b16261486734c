"""Why a file shows no face: its depth may not be what its camera file says.

The detector measures in millimetres, so a wrong scale hides every face. Each common mistake is
undone in turn, and one whose undoing reveals a face is reported. The face itself is not: its
millimetres would rest on a guess.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.detectors import Detector, Model
from depthmark.stream.frame import Frame
from depthmark.stream.output import printable

_POSSIBLE_MM = (20.0, 60_000.0)  # no depth camera sees a scene that is all outside this
_FACE_RANGE_MM = (150.0, 2000.0)
_DISPARITY_DISTANCES_MM = np.geomspace(300, 1500, 8)
_SATURATED = 65535
_SAMPLE_STEP, _FEWEST_SAMPLES = 4, 30

_SURE = 0.98
_LEAST_MEASURED = 0.6

# An examination costs about ten detections, so a long run of empty frames is only sampled.
_PATIENCE, _STRIDE = 16, 64
_empty_in_a_row: Counter[tuple[Path, Camera]] = Counter()


class _Suspicion(NamedTuple):
    """`cause` holds if `depth` and `camera` show a face."""

    cause: str
    depth: np.ndarray
    camera: Camera


def explain_no_face(frame: Frame, model: Model, *, mounting_tried: bool = False) -> None:
    """Raise `InputError` if `frame`, which shows no face, is not depth at the stated scale.

    With `mounting_tried`, the caller has found no `better_mounting`.
    """
    samples = frame.depth[::_SAMPLE_STEP, ::_SAMPLE_STEP]
    samples = samples[(samples > 0) & (samples != _SATURATED)]
    if len(samples) < _FEWEST_SAMPLES:
        return
    if samples.dtype == np.uint16 and _has_only_8_bits(samples):
        cause = "an 8-bit picture stretched to 16 bits has too few levels to be depth"
        raise InputError(printable(f"{frame.source}: {cause}"))
    low, high = np.quantile(samples, [0.02, 0.98]).tolist()
    near_mm, far_mm = low * frame.camera.depth_unit_mm, high * frame.camera.depth_unit_mm
    impossible = far_mm < _POSSIBLE_MM[0] or near_mm > _POSSIBLE_MM[1]
    folder = Path(frame.source).parent
    if not _is_due(folder, frame.camera) and not impossible:
        return

    detector = Detector(model)  # the caller's may be the cascades alone, which are too credulous
    if not mounting_tried and (rotate := better_mounting(frame, model)):
        _advise_rotation(folder, rotate)
        return
    confidence, cause = max(
        [
            (_steady_confidence(detector, depth, camera), cause)
            for cause, depth, camera in (*_wrong_units(frame, near_mm), *_wrong_images(frame, high))
        ],
        default=(0, ""),
    )
    if confidence > _SURE:
        del _empty_in_a_row[folder, frame.camera]
        raise InputError(printable(f"{frame.source}: {cause}"))
    if impossible:
        cause = (
            f"the depth unit must be wrong: it puts the scene at {near_mm:.3g} to {far_mm:.3g} mm"
        )
        remedy = _remedy(frame, 1000 if near_mm < 1000 else 0.001)
        raise InputError(printable(f"{frame.source}: {cause}; {remedy}"))


def _has_only_8_bits(samples: np.ndarray) -> bool:
    """Whether many levels are all multiples of 256, or of 257, which takes 255 to 65,535."""
    return np.gcd.reduce(samples) in (256, 257) and len(np.unique(samples)) > 8


def _is_due(folder: Path, camera: Camera) -> bool:
    if len(_empty_in_a_row) > 1000:
        _empty_in_a_row.clear()
    _empty_in_a_row[folder, camera] += 1
    count = _empty_in_a_row[folder, camera]
    return count <= _PATIENCE or count % _STRIDE == 0


def _steady_confidence(detector: Detector, depth: np.ndarray, camera: Camera) -> float:
    """The best face's least confidence: as it is, mirrored, and a little smaller and larger.

    Stretching or inverting a scene makes chance likenesses of a face, which do not survive that.
    """
    depth, camera = camera.upright(depth)
    mirror = replace(camera, cx=depth.shape[1] - 1 - camera.centre(depth.shape)[0])
    resized = [replace(camera, fx=camera.fx * k, fy=camera.fy * k) for k in (0.96, 1.04)]
    least = 1.0
    for view in [(depth, camera), (depth[:, ::-1], mirror), *((depth, each) for each in resized)]:
        confidences = [
            face.confidence
            for face in detector.detect(*view)
            if np.mean([point.measured for point in face.landmarks.values()]) > _LEAST_MEASURED
        ]
        least = min(least, max(confidences, default=0))
        if least <= _SURE:
            break
    return least


def better_mounting(frame: Frame, model: Model) -> int | None:
    """The `rotate` that shows a face, for a camera that states none."""
    for rotate in () if frame.camera.rotate else (90, 270, 180):
        turned = replace(frame.camera, rotate=rotate)
        if _steady_confidence(Detector(model), frame.depth, turned) > _SURE:
            return rotate
    return None


@lru_cache(maxsize=64)  # once a folder
def _advise_rotation(folder: Path, rotate: int) -> None:
    """Not an error, since the depth is sound and a person may really be lying down."""
    advice = (
        f'{folder}: a face is not upright; to find it, add "rotate": {rotate} to the camera file'
    )
    logging.getLogger("depthmark").warning(printable(advice))


def _wrong_units(frame: Frame, near_mm: float) -> Iterator[_Suspicion]:
    """The powers of ten that bring the nearest things, at `near_mm`, to where faces are seen."""
    for factor in (0.001, 0.01, 0.1, 10, 100, 1000, 10_000):
        unit_mm = frame.camera.depth_unit_mm * factor
        if _FACE_RANGE_MM[0] < near_mm * factor < _FACE_RANGE_MM[1] and 1e-6 < unit_mm < 1e6:
            yield _Suspicion(
                f"the depth unit is off by {max(factor, 1 / factor):,g}: a face appears at "
                f"that scale; {_remedy(frame, factor)}",
                frame.depth,
                replace(frame.camera, depth_unit_mm=unit_mm),
            )


def _wrong_images(frame: Frame, high: float) -> Iterator[_Suspicion]:
    """Mistakes that a file of points cannot hold. `high` is about the frame's largest value."""
    camera = frame.camera
    if frame.scale_from != "camera file":
        return
    for factor in (0.5, 2) if camera.width is None else ():
        yield _Suspicion(
            "the camera file seems to be for another resolution: a face appears with "
            f"fx and fy about {factor:g} times as large",
            frame.depth,
            replace(camera, fx=camera.fx * factor, fy=camera.fy * factor, cx=None, cy=None),
        )
    # The nearest things have the largest disparity: put them at 10,000 counts, at any distance.
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        inverse = np.float32(10_000 * high) / frame.depth
    inverse = np.where(inverse < _SATURATED, inverse, 0).astype(np.uint16)
    for distance_mm in _DISPARITY_DISTANCES_MM:
        yield _Suspicion(
            "this is a disparity map, not depth: a face appears in its inverse; "
            "convert it with depth = fx * baseline / disparity",
            inverse,
            replace(camera, depth_unit_mm=distance_mm / 10_000),
        )


def _remedy(frame: Frame, factor: float) -> str:
    if frame.scale_from == "points":
        return f"multiply its coordinates by {factor:,g}"
    unit_mm = frame.camera.depth_unit_mm
    return f"the camera file's depth_unit_mm should probably be {unit_mm * factor:g}"
