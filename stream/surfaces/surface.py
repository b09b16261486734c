"""A mesh or cloud, and the range images that can be taken of it at any scale."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.detectors import Pose
from depthmark.stream.frame import UNKNOWN_UNIT, Frame, Placement
from depthmark.stream.surfaces.render import render_mesh
from depthmark.stream.surfaces.virtual_camera import bounds, render_whole

_SEARCH_MM_PER_PIXEL = 2.0
_STANDOFF_MM = (900.0, 1600.0)  # from the nearest point: the detector looks no further than 2.2 m
_PORTRAIT_MM = 1000.0
_PORTRAIT_CAMERA, _PORTRAIT_SHAPE = Camera(1000, 1000), (320, 320)  # 1 mm a pixel
_PORTRAIT_REACH_MM = 300.0  # from the nose; anything further could only hide the face
_MOST_LAYERS = 5000  # of triangles over one pixel; each takes time to draw
_SAMPLES = 5000


@dataclass(frozen=True)
class Surface:
    """`vertices` (n, 3) are in the file's unit. A view's `scale` is the millimetres in one unit."""

    vertices: np.ndarray
    triangles: np.ndarray
    source: str

    @classmethod
    def of(cls, vertices: np.ndarray, triangles: np.ndarray, path: Path) -> Self:
        """The sound part of a mesh, or a surface through a cloud, which has no `triangles`."""
        sound = (np.abs(vertices) < 1e12).all(axis=1)
        if len(triangles):
            triangles = triangles[sound[triangles].all(axis=1)]
        else:
            from depthmark.stream.surfaces.cloud import triangulate

            vertices, triangles = triangulate(vertices[sound & vertices.any(axis=1)].astype(float))
        used = np.bincount(triangles.ravel(), minlength=len(vertices)) > 0
        surface = cls(vertices[used], (np.cumsum(used) - 1).astype(np.int32)[triangles], str(path))
        if not len(triangles) or surface.size < 1e-12:
            raise InputError("it has too few valid points to make a surface")
        corners = surface.vertices[surface.triangles[:: len(triangles) // 10_000 + 1]]
        spans = np.ptp(corners, axis=1).max(axis=1).clip(max=surface.size)
        if np.mean(spans**2) * len(triangles) > _MOST_LAYERS * surface.size**2:
            raise InputError("damaged: its triangles criss-cross it, and do not make a surface")
        return surface

    @cached_property
    def size(self) -> float:
        """From corner to corner."""
        return float(np.linalg.norm(np.ptp(bounds(self.vertices), axis=0)))

    @cached_property
    def samples(self) -> np.ndarray:
        return self.vertices[:: len(self.vertices) // _SAMPLES + 1]

    def from_outside(self, rotation: np.ndarray, scale: float) -> Frame:
        """All of it, from a camera that looks along the third column of `rotation` (3, 3)."""
        low, high = bounds(self.samples @ rotation) * scale
        standoff_mm = float(np.clip(max(high[:2] - low[:2]), *_STANDOFF_MM))
        position_mm = rotation @ [*(low + high)[:2] / 2, low[2] - standoff_mm]
        return self.from_point(rotation, position_mm / scale, scale, standoff_mm)

    def from_point(
        self, rotation: np.ndarray, position: np.ndarray, scale: float, distance_mm: float
    ) -> Frame:
        """All of it, from a `position` (3,) that is `distance_mm` short of it."""
        placement = Placement(rotation, position * scale, UNKNOWN_UNIT, assumed_mm=scale)
        focal_px = distance_mm / _SEARCH_MM_PER_PIXEL
        depth, camera = render_whole(placement.to_camera(self.vertices), self.triangles, focal_px)
        return Frame(depth, camera, self.source, placement=placement)

    def portrait(self, head: Pose, scale: float) -> Frame:
        """From straight in front of a `head` whose pose is in the file's frame and unit."""
        position_mm = head.translation * scale - _PORTRAIT_MM * head.rotation[:, 2]
        placement = Placement(head.rotation, position_mm, UNKNOWN_UNIT, assumed_mm=scale)
        vertices_mm = placement.to_camera(self.vertices)
        near = np.linalg.norm(vertices_mm - (0, 0, _PORTRAIT_MM), axis=1) < _PORTRAIT_REACH_MM
        a, b, c = near.take(self.triangles).T
        triangles = self.triangles.compress(a | b | c, axis=0)
        depth = render_mesh(vertices_mm, triangles, _PORTRAIT_CAMERA, _PORTRAIT_SHAPE)
        return Frame(depth, _PORTRAIT_CAMERA, self.source, placement=placement)
