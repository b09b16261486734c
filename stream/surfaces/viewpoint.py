"""Finding the side of a mesh that shows a face, and the unit in which it is as large as one.

Views along the mesh's axes are tried first, then slanting ones. The best face among them gives a
pose, and the frame is rendered from straight in front of it.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.detectors import Detector, Face, Pose
from depthmark.stream.formats.options import ReadOptions
from depthmark.stream.frame import MM_PER_UNIT, Frame, Placement
from depthmark.stream.surfaces.render import render_mesh
from depthmark.stream.surfaces.virtual_camera import bounds, render_whole

log = logging.getLogger("depthmark")

_HEAD_MM = 350.0  # corner to corner, as are the next two
_SMALLEST_MM, _LARGEST_MM = 110.0, 2400.0  # a child's face alone; a whole person
_SENSOR_RANGE_MM = (150.0, 6000.0)
_SEARCH_MM_PER_PIXEL = 2.0
_DISTANCE_MM = 1000.0
_PORTRAIT_CAMERA, _PORTRAIT_SHAPE = Camera(1000, 1000), (320, 320)  # 1 mm a pixel
_PORTRAIT_REACH_MM = 300.0  # from the nose; anything further could only hide the face
_MOST_LAYERS = 5000  # of triangles over one pixel; each takes time to draw
_Y_UP = np.diag([1.0, -1, -1])


class _Sighting(NamedTuple):
    frame: Frame
    faces: list[Face]


@dataclass(frozen=True)
class _Surface:
    """`box` (2, 3) holds the corners of `vertices` (n, 3), in the file's unit."""

    vertices: np.ndarray
    triangles: np.ndarray
    box: np.ndarray
    source: str

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.box[1] - self.box[0]))

    def from_outside(self, rotation: np.ndarray, unit: str) -> Frame:
        """All of it, from a camera that looks along the third column of `rotation`."""
        radius_mm = self.size / 2 * MM_PER_UNIT[unit]
        distance_mm = max(_DISTANCE_MM, 2.5 * radius_mm)
        position_mm = self.box.mean(axis=0) * MM_PER_UNIT[unit] - distance_mm * rotation[:, 2]
        return self._whole(Placement(rotation, position_mm, unit), distance_mm)

    def from_origin(self, unit: str) -> Frame:
        """As the sensor saw it, if these are a sensor's points: z is ahead, or y is up."""
        rotation = np.eye(3) if self.box[0, 2] > 0 else _Y_UP
        return self._whole(Placement(rotation, np.zeros(3), unit), self.range_mm(unit))

    def range_mm(self, unit: str) -> float:
        """How far from the origin it starts along z; 0 if it lies on both sides."""
        return max(self.box[0, 2], -self.box[1, 2], 0) * MM_PER_UNIT[unit]

    def portrait(self, seen_from: Placement, pose: Pose) -> Frame:
        """From straight in front of a face that has `pose` in another view."""
        rotation = seen_from.rotation @ pose.rotation
        nose_mm = seen_from.rotation @ pose.translation + seen_from.position_mm
        placement = Placement(
            rotation, nose_mm - _DISTANCE_MM * rotation[:, 2], seen_from.mesh_unit
        )
        vertices_mm = placement.to_camera(self.vertices)
        near = np.linalg.norm(vertices_mm - (0, 0, _DISTANCE_MM), axis=1) < _PORTRAIT_REACH_MM
        a, b, c = near.take(self.triangles).T
        triangles = self.triangles.compress(a | b | c, axis=0)
        depth = render_mesh(vertices_mm, triangles, _PORTRAIT_CAMERA, _PORTRAIT_SHAPE)
        return Frame(depth, _PORTRAIT_CAMERA, self.source, placement=placement)

    def _whole(self, placement: Placement, distance_mm: float) -> Frame:
        vertices_mm = placement.to_camera(self.vertices)
        depth, camera = render_whole(
            vertices_mm, self.triangles, distance_mm / _SEARCH_MM_PER_PIXEL
        )
        return Frame(depth, camera, self.source, placement=placement)


def surface_frame(
    vertices: np.ndarray, triangles: np.ndarray, path: Path, options: ReadOptions
) -> Frame:
    """A range image of the face on a mesh, or on a cloud, which has no `triangles`."""
    surface = _surface(vertices, triangles, path)
    detector, first = Detector(options.model), None
    for views in _rounds(surface):
        sightings: list[_Sighting] = []
        for frame in views:
            first = first or frame
            sightings += _sightings(frame, detector)
        for sighting in sorted(sightings, key=_frontality, reverse=True):
            if closer := _closer_look(surface, sighting, detector):
                return closer
    doubt = f"it measures {surface.size:.4g} from corner to corner"
    if first is None:
        raise InputError(f"its unit is in doubt: {doubt}, which is no head in mm, cm, m or inches")
    log.warning(f"{path}: no face from any side, in mm, cm, m or inches; {doubt}")
    return first


def _surface(vertices: np.ndarray, triangles: np.ndarray, path: Path) -> _Surface:
    sound = (np.abs(vertices) < 1e12).all(axis=1)
    if len(triangles):
        triangles = triangles[sound[triangles].all(axis=1)]
        vertices = np.where(sound[:, None], vertices, np.nan)
    else:
        from depthmark.stream.surfaces.cloud import triangulate

        vertices, triangles = triangulate(vertices[sound & vertices.any(axis=1)].astype(float))
    if not len(triangles):
        raise InputError("it has too few valid points to make a surface")
    used = np.bincount(triangles.ravel(), minlength=len(vertices)) > 0
    triangles = (np.cumsum(used) - 1).astype(np.int32)[triangles]
    surface = _Surface(vertices[used], triangles, bounds(vertices[used]), str(path))
    corners = surface.vertices[triangles[:: len(triangles) // 10_000 + 1]]
    spans = np.ptp(corners, axis=1).max(axis=1).clip(max=surface.size)
    if np.mean(spans**2) * len(triangles) > _MOST_LAYERS * surface.size**2:
        raise InputError("damaged: its triangles criss-cross it, and do not make a surface")
    return surface


def _rounds(surface: _Surface) -> Iterator[Iterable[Frame]]:
    """Sets of views, the likeliest first."""
    sizes_mm = {unit: surface.size * mm for unit, mm in MM_PER_UNIT.items()}
    units = [unit for unit, mm in sizes_mm.items() if _SMALLEST_MM < mm < _LARGEST_MM]
    units.sort(key=lambda unit: abs(np.log(sizes_mm[unit] / _HEAD_MM)))
    square, slanting = _rotations()
    for unit in units:
        yield (surface.from_outside(rotation, unit) for rotation in square)
    nearest_mm, furthest_mm = _SENSOR_RANGE_MM
    for unit in ("mm", "m", "cm"):
        if nearest_mm < surface.range_mm(unit) < furthest_mm and sizes_mm[unit] > _SMALLEST_MM:
            yield [surface.from_origin(unit)]
    for unit in units:
        yield (surface.from_outside(rotation, unit) for rotation in slanting)


@cache
def _rotations() -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Cameras along the 6 axes; and in a cube's 26 directions, also rolled by 45 degrees."""
    square: list[np.ndarray] = []
    slanting: list[np.ndarray] = []
    for line in product((0, -1, 1), repeat=3):
        if any(line):
            ahead = np.array(line) / np.linalg.norm(line)
            right = np.cross((0, -1, 0) if line[0] or line[2] else (0, 0, 1), ahead)
            right /= np.linalg.norm(right)
            down = np.cross(ahead, right)
            on_axis = np.count_nonzero(line) == 1
            (square if on_axis else slanting).append(np.column_stack([right, down, ahead]))
            rolled = np.array([right + down, down - right]) / np.sqrt(2)
            slanting.append(np.column_stack([*rolled, ahead]))
    return square, slanting


def _sightings(frame: Frame, detector: Detector) -> Iterator[_Sighting]:
    """What the view shows in each of its four quarter turns."""
    for rotate in (0, 90, 180, 270):
        turned = replace(frame, camera=replace(frame.camera, rotate=rotate))
        if faces := _faces(turned, detector):
            yield _Sighting(turned, faces)


def _frontality(sighting: _Sighting) -> float:
    """Larger for a surer face that is more nearly upright and frontal."""
    face = sighting.faces[0]
    assert face.pose is not None
    return face.confidence * np.trace(sighting.frame.camera.from_upright.T @ face.pose.rotation)


def _closer_look(surface: _Surface, sighting: _Sighting, detector: Detector) -> Frame | None:
    """The frame to use, or None if what was sighted is no face from the front."""
    frame, faces = sighting
    if len(faces) > 1:  # a portrait would leave the others out
        return frame
    for _ in range(2):
        assert frame.placement is not None and faces[0].pose is not None
        frame = surface.portrait(frame.placement, faces[0].pose)
        if not (faces := _faces(frame, detector)):
            return None
    return frame


def _faces(frame: Frame, detector: Detector) -> list[Face]:
    faces = detector.detect(frame.depth, frame.camera)
    return sorted(faces, key=lambda face: face.confidence, reverse=True)
