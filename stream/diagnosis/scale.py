"""Working out a wrong depth unit or focal length, with a face for a ruler.

A wrong unit makes a face too large or too small all over. A wrong focal length changes its width
and not its depth.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from depthmark.calibration import Camera
from depthmark.detectors import Detector
from depthmark.detectors.proportions import TYPICAL, Proportions
from depthmark.stream.diagnosis.witness import best_face, shows_a_face
from depthmark.stream.frame import Frame

# Besides powers of ten: the SR300, the TUM data sets, the L515, and KITTI and VOID.
_UNITS_MM = (0.001, 0.01, 0.1, 0.125, 0.2, 0.25, 1, 1000 / 256, 10, 100, 1000)
_POINTS_FACTORS = (0.001, 0.01, 0.1, 10, 25.4, 100, 1000)
_NEAREST_MM = [130 * 1.45**rung for rung in range(8)]  # a face is found within a rung of its size
_WIDENINGS = [1.45**rung for rung in (1, -1, 2, -2, 3, -3, 4, -4)]
_FOCAL_WIDTHS = (0.25, 6.0)  # lenses from 127° to 10°
_MISTAKEN = 1.35  # beyond this factor, a lens is wrong even if somebody's face could look so
_ADULT_SPAN_MM = 84.0
_CLEARLY = 0.12  # nearer to the typical relief by this much, in logarithms, settles which it is


class _Finding(NamedTuple):
    """A face of these `proportions` appears when the scene is made `factor` times as wide."""

    factor: float
    proportions: Proportions

    @property
    def oddness(self) -> float:
        """Soft sensors flatten a face and none deepens it, so a flat one is less odd."""
        excess = math.log(self.proportions.relief / TYPICAL.relief)
        return max(excess, -0.6 * excess)


def wrong_scale(frame: Frame, detector: Detector, near_mm: float) -> str | None:
    """What to change, if the face in `frame` is nobody's. Its nearest things are at `near_mm`."""
    camera, advice = frame.camera, []
    rungs = [rung_mm / near_mm for rung_mm in _NEAREST_MM]
    unit = _measure(frame, detector, partial(_with_unit, camera), rungs)
    if unit and not Proportions(TYPICAL.span_mm / unit.factor, unit.proportions.relief).human:
        text, usual = _unit_advice(frame, detector, unit.factor)
        advice.append((unit.oddness + (0 if usual else 2 * _CLEARLY), text))
    if frame.scale_from == "camera file":
        least, most = (width * frame.depth.shape[1] for width in _FOCAL_WIDTHS)
        widenings = [factor for factor in _WIDENINGS if least < camera.fx / factor < most]
        lens = _measure(frame, detector, partial(_with_lens, frame), widenings)
        if lens and not 1 / _MISTAKEN < lens.factor < _MISTAKEN:
            advice.append((lens.oddness, _lens_advice(camera, lens.factor)))
    least_odd = min((oddness for oddness, _ in advice), default=0)
    return (
        ". Or else ".join(text for odd, text in sorted(advice) if odd < least_odd + _CLEARLY)
        or None
    )


def unit_remedy(frame: Frame, offers: Iterable[tuple[float, str]]) -> str:
    """How to make the depth of `frame` larger by one of the `offers`: a factor, and its remark."""
    stated_mm, how = (
        frame.camera.depth_unit_mm,
        "the camera file's depth_unit_mm should probably be",
    )
    if frame.scale_from == "points":
        stated_mm, how = 1, "multiply its coordinates by"
    return f"{how} {', or '.join(f'{factor * stated_mm:g}{remark}' for factor, remark in offers)}"


def _measure(
    frame: Frame, detector: Detector, widened: Callable[[float], Camera], factors: Iterable[float]
) -> _Finding | None:
    """From the first of `factors` that shows a face, the one that gives it the typical span."""
    for factor in factors:
        for _ in range(3):
            if not (seen := best_face(detector, frame.depth, widened(factor))):
                break
            factor *= TYPICAL.span_mm / seen.span_mm
        if seen and shows_a_face(detector, frame.depth, widened(factor)):
            return _Finding(factor, seen)
    return None


def _with_unit(camera: Camera, factor: float) -> Camera:
    return replace(camera, depth_unit_mm=min(max(camera.depth_unit_mm * factor, 1e-6), 1e6))


def _with_lens(frame: Frame, factor: float) -> Camera:
    """Another stream's principal point is wrong too, so this has its own in the middle."""
    fx, fy = frame.camera.fx / factor, frame.camera.fy / factor
    return replace(frame.camera, fx=fx, fy=fy, cx=None, cy=None, distortion=())


def _unit_advice(frame: Frame, detector: Detector, factor: float) -> tuple[str, bool]:
    """The real units that give a possible face, the likeliest first, and whether there are any."""
    stated_mm, is_points = frame.camera.depth_unit_mm, frame.scale_from == "points"
    real = _POINTS_FACTORS if is_points else [unit_mm / stated_mm for unit_mm in _UNITS_MM]
    near = sorted(
        (f for f in real if 0.5 < f / factor < 1.5), key=lambda f: abs(math.log(f / factor))
    )
    tried = ((f, best_face(detector, frame.depth, _with_unit(frame.camera, f))) for f in near)
    fitting = [(f, seen.span_mm) for f, seen in tried if seen]
    cause = (
        f"the depth unit is wrong: it makes the face far too {'large' if factor < 1 else 'small'}"
    )
    offers = [(f, " for a child" * (span_mm < _ADULT_SPAN_MM)) for f, span_mm in fitting]
    unusual = (
        float(f"{factor * stated_mm:.2g}") / stated_mm,
        " for an adult, which is no usual unit",
    )
    return f"{cause}; {unit_remedy(frame, offers or [unusual])}", bool(offers)


def _lens_advice(camera: Camera, factor: float) -> str:
    return (
        f"the focal length is wrong, as if for another resolution or stream: it makes the face too "
        f"{'wide' if factor < 1 else 'narrow'} for its depth; for an adult, fx is about "
        f"{camera.fx / factor:.0f}"
    )
