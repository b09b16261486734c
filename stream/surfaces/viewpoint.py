"""Finding the side of a mesh that shows a face, and the unit in which it is as large as one.

The best face in a round of views gives a pose, and the frame is rendered from straight in front of
it. That a face was found says little of the scale, so the unit is judged by the span of its eyes.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from depthmark.calibration import InputError
from depthmark.detectors import Detector, Face, Pose
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.frame import MM_PER_UNIT, UNKNOWN_UNIT, Frame
from depthmark.stream.surfaces import views
from depthmark.stream.surfaces.surface import Surface

log = logging.getLogger("depthmark")

# Between the outer corners of the eyes.
_NEWBORN_MM, _GROWN_MM, _TYPICAL_MM, _WIDEST_MM = 55.0, 78.0, 95.0, 120.0
_WELL_MEASURED_MM = (82.0, 108.0)  # beyond, a fit leans towards the usual sizes
_SCANNERS_UNITS = ("mm", "m")  # in any other, a child's face is likelier to be a chance
_OFFER = "if its scale is arbitrary, as photogrammetry's is, pass --unit unknown"


class _Sighting(NamedTuple):
    """The `faces` in a `frame`, the surest first."""

    frame: Frame
    faces: list[Face]

    @property
    def eye_span_mm(self) -> float:
        left, right = (self.faces[0].landmarks[f"exocanthion_{s}"] for s in ("left", "right"))
        return float(np.linalg.norm(left.xyz - right.xyz))

    @property
    def well_measured(self) -> bool:
        return _WELL_MEASURED_MM[0] < self.eye_span_mm < _WELL_MEASURED_MM[1]

    @property
    def head(self) -> Pose:
        """In the file's frame and unit."""
        pose, placement = self.faces[0].pose, self.frame.placement
        assert pose is not None and placement is not None
        return Pose(placement.rotation @ pose.rotation, placement.to_input(pose.translation))

    @property
    def frontality(self) -> float:
        """Larger for a surer face that is more nearly upright and frontal."""
        face = self.faces[0]
        assert face.pose is not None
        return face.confidence * np.trace(self.frame.camera.from_upright.T @ face.pose.rotation)


def surface_frame(
    vertices: np.ndarray,
    triangles: np.ndarray,
    path: Path,
    options: ReadOptions,
    viewpoint: np.ndarray | None = None,
) -> Frame:
    """A range image of the face on a mesh, or on a cloud, which has no `triangles`.

    `viewpoint` (3,) is where the file says that its sensor stood.
    """
    surface, unknown = Surface.of(vertices, triangles, path), options.unit == UNKNOWN_UNIT
    units = [] if unknown else [options.unit] if options.unit else list(MM_PER_UNIT)
    sensors = (
        [np.zeros(3)] if viewpoint is None or not viewpoint.any() else [viewpoint, np.zeros(3)]
    )
    rounds = chain(
        views.at_scales(surface, [MM_PER_UNIT[unit] for unit in units], sensors),
        views.at_any_scale(surface),  # if only to say what is wrong
    )
    search = _Search(surface, Detector(options.model), rescale=unknown)
    if (found := search.first_face(rounds)) is None:
        frame, unit = _without_a_face(surface, search.first_view, units)
    elif unknown:
        log.warning(
            "With --unit unknown, positions are in each file's own coordinates, not millimetres; "
            "error_mm and crops are for a face of typical size."
        )
        frame, unit = found.frame, UNKNOWN_UNIT
    else:
        unit = _unit(found.eye_span_mm / found.frame.mm_per_unit, units, path)
        frame = search.at_scale(found, MM_PER_UNIT[unit])
    assert frame.placement is not None
    camera = replace(frame.camera, sensor=options.camera.sensor if options.camera else None)
    return replace(frame, camera=camera, placement=replace(frame.placement, mesh_unit=unit))


def _unit(eye_span: float, units: list[str], path: Path) -> str:
    """The one of `units` in which a person has that span. A lone one is the user's word."""
    for unit in units:
        span_mm, stated = eye_span * MM_PER_UNIT[unit], len(units) == 1
        if _GROWN_MM <= span_mm <= _WIDEST_MM or (stated and _NEWBORN_MM <= span_mm < _GROWN_MM):
            return unit
        if _NEWBORN_MM <= span_mm < _GROWN_MM:
            child = f"the face is a small child's, with an eye span of {span_mm:.0f} mm"
            if unit not in _SCANNERS_UNITS:
                raise InputError(f"its unit is in doubt: with --unit {unit}, {child}; {_OFFER}")
            log.warning("%s: taken to be in %s, so %s; %s", path, unit, child, _OFFER)
            return unit
    fitting = [u for u, mm in MM_PER_UNIT.items() if _NEWBORN_MM <= eye_span * mm <= _WIDEST_MM]
    raise InputError(
        f"its unit is in doubt: its face has an eye span of {eye_span:.3g}, which no person has in "
        f"{_listed(units)}; {f'it fits --unit {fitting[0]}, or ' if fitting else ''}{_OFFER}"
    )


def _without_a_face(surface: Surface, view: Frame, units: list[str]) -> tuple[Frame, str]:
    """The first `view` that was tried, and its unit."""
    size = f"it measures {surface.size:.4g} from corner to corner"
    if not units:
        log.warning("%s: no face from any side, at any scale", surface.source)
        return view, UNKNOWN_UNIT
    tried = _listed(units)
    unit = next((unit for unit in units if MM_PER_UNIT[unit] == view.mm_per_unit), None)
    if unit is None:
        raise InputError(f"its unit is in doubt: {size}, which is no head in {tried}; {_OFFER}")
    log.warning("%s: no face from any side, in %s; %s; %s", surface.source, tried, size, _OFFER)
    return view, unit


def _listed(units: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(units[:-1]), units[-1]]))


class _Search:
    """With `rescale`, a face is always brought to the typical size, so that no scale matters."""

    def __init__(self, surface: Surface, detector: Detector, rescale: bool) -> None:
        self._surface, self._detector, self._rescale = surface, detector, rescale
        self._first_views: list[Frame] = []

    @property
    def first_view(self) -> Frame:
        return self._first_views[0]

    def first_face(self, rounds: Iterable[views.Round]) -> _Sighting | None:
        for frames in rounds:
            sightings = [sighting for frame in frames for sighting in self._in_each_turn(frame)]
            for sighting in sorted(sightings, key=lambda each: each.frontality, reverse=True):
                if closer := self._closer_look(sighting):
                    return closer
        return None

    def at_scale(self, sighting: _Sighting, scale: float) -> Frame:
        if sighting.frame.mm_per_unit == scale:
            return sighting.frame
        return self._surface.portrait(sighting.head, scale)

    def _in_each_turn(self, frame: Frame) -> Iterator[_Sighting]:
        self._first_views = self._first_views or [frame]
        for rotate in (0, 90, 180, 270):
            if sighting := self._look(replace(frame, camera=replace(frame.camera, rotate=rotate))):
                yield sighting

    def _closer_look(self, sighting: _Sighting) -> _Sighting | None:
        """From the front, at a size that is measured well. None if that shows no face."""
        if len(sighting.faces) > 1 and _GROWN_MM < sighting.eye_span_mm < _WIDEST_MM:
            return sighting  # a portrait would leave the others out
        for look in range(4):
            scale, resize = sighting.frame.mm_per_unit, self._rescale or not sighting.well_measured
            if look >= 2 and not resize:
                break
            scale *= _TYPICAL_MM / sighting.eye_span_mm if resize else 1
            closer = self._look(self._surface.portrait(sighting.head, scale))
            if closer is None:
                return None
            sighting = closer
        return sighting if sighting.well_measured else None

    def _look(self, frame: Frame) -> _Sighting | None:
        faces = self._detector.detect(frame.depth, frame.camera)
        faces.sort(key=lambda face: face.confidence, reverse=True)
        return _Sighting(frame, faces) if faces else None
