"""The one drawing of a face: its measured surface, large, from the front or the side."""

from typing import NamedTuple

import cv2
import numpy as np

from depthmark.calibration import Camera
from depthmark.detectors import Mesh, Pose
from depthmark.stream.surfaces.render import render_mesh
from depthmark.stream.viewer.shading import INFERRED_COLOUR, shade
from depthmark.stream.viewer.upright import Upright

SIDE_MM = 230.0
# Where each name is written: at the left (0) or right (1) edge, and how far down. On an ordinary
# face, no two lines from names to points cross.
NAME_PLACES = {
    "endocanthion_right": (0, 0.13),
    "pupil_right": (0, 0.25),
    "exocanthion_right": (0, 0.37),
    "alare_right": (0, 0.49),
    "subnasale": (0, 0.61),
    "cheilion_right": (0, 0.73),
    "pogonion": (0, 0.87),
    "nasion": (1, 0.06),
    "endocanthion_left": (1, 0.17),
    "pupil_left": (1, 0.29),
    "exocanthion_left": (1, 0.41),
    "pronasale": (1, 0.52),
    "alare_left": (1, 0.63),
    "cheilion_left": (1, 0.77),
}

_CENTRE_MM = np.array([0.0, 0, 50])  # of the picture, in the head's frame
_RADIUS_MM = 140.0  # around that: the head, but no wall
_FAR_MM = 5000.0  # at which it is rendered
_EDGE_MM = 6.0  # a step between neighbours is an edge if it is this more than twice their spacing
_MESH_COLOUR = (70, 90, 20)  # dark, under the landmarks
_LEAST_MESH_SIDE = 560  # in fewer pixels, its lines run together
_SUBPIXEL_BITS = 4


class Portrait(NamedTuple):
    """A square view without perspective, SIDE_MM across, of what is around `centre_mm` (3,).

    The columns of `axes` (3, 3) point across, down and into it. `depth_mm` (n, n) is how far the
    surface is behind the centre, or NaN. `picture` is BGR, and at least as large.
    """

    axes: np.ndarray
    centre_mm: np.ndarray
    depth_mm: np.ndarray
    picture: np.ndarray

    def shares(self, xyz_mm: np.ndarray) -> np.ndarray:
        """Where (..., 2) points (..., 3) lie, from 0 to 1 across and down the picture."""
        return (xyz_mm - self.centre_mm) @ self.axes[:, :2] / SIDE_MM + 0.5


def portrait(
    upright: Upright, pose: Pose, size: int, turn: float = 0.0, mesh: Mesh | None = None
) -> Portrait:
    """The head at `pose`, in `size` pixels, seen from `turn` degrees towards its left."""
    sine, cosine = np.sin(np.radians(turn)), np.cos(np.radians(turn))
    axes = pose.rotation @ [[cosine, 0, -sine], [0, 1, 0], [sine, 0, cosine]]
    centre_mm, mm_per_pixel = pose.rotation @ _CENTRE_MM + pose.translation, SIDE_MM / size
    offsets_mm, triangles, spacing_mm = _surface(upright, centre_mm, 1.5 * mm_per_pixel)
    vertices = offsets_mm @ axes.astype(np.float32)
    vertices[:, 2] += _FAR_MM
    if turn:  # or the inside of the far cheek would show through each hole in the near one
        (xa, xb, xc), (ya, yb, yc) = (vertices[:, axis][triangles.T] for axis in (0, 1))
        triangles = triangles[(xb - xa) * (yc - ya) > (xc - xa) * (yb - ya)]
    vertices[:, :2] *= vertices[:, 2:] / _FAR_MM  # which the camera's perspective undoes
    camera = Camera(_FAR_MM / mm_per_pixel, _FAR_MM / mm_per_pixel)
    far_mm = render_mesh(vertices, triangles, camera, (size, size))
    depth_mm = np.where(far_mm > 0, far_mm - _FAR_MM, np.nan)
    grey = _lit(depth_mm, camera, mm_per_pixel, spacing_mm)
    drawn = Portrait(axes, centre_mm, depth_mm, cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR))
    return drawn._replace(picture=_with_mesh(drawn, mesh)) if mesh else drawn


def blurred(depth_mm: np.ndarray, sigma_px: float) -> np.ndarray:
    """`depth_mm` (h, w), smoothed, and spread about two sigmas into its NaN."""
    known = np.isfinite(depth_mm)
    parts = np.where(known, depth_mm, np.float32(0)), known.astype(np.float32)
    total, weight = (cv2.GaussianBlur(part, (0, 0), sigma_px) for part in parts)
    return np.divide(total, weight, out=np.full_like(total, np.nan), where=weight > 0.02)


def _surface(
    upright: Upright, centre_mm: np.ndarray, finest_mm: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Points (n, 3) from `centre_mm`, triangles (m, 3) of those near it, and their spacing."""
    camera, shape = upright.camera, upright.depth_mm.shape
    pixel_mm = max(centre_mm[2], 1) / min(camera.fx, camera.fy)
    step = max(1, round(finest_mm / pixel_mm))
    corners_mm = centre_mm + _RADIUS_MM * np.array([[-1, -1, 0], [1, 1, 0]])
    (left, top), (right, bottom) = upright.pixels(corners_mm).clip(0, shape[::-1]).astype(int)
    z = upright.depth_mm[top:bottom:step, left:right:step]
    (cx, cy), (rows, columns) = camera.centre(shape), np.ogrid[top:bottom:step, left:right:step]
    x, y = z * np.float32((columns - cx) / camera.fx), z * np.float32((rows - cy) / camera.fy)
    offsets_mm = np.dstack([x, y, z]) - centre_mm.astype(np.float32)
    near = (z > 0) & (np.einsum("ijk,ijk->ij", offsets_mm, offsets_mm) < _RADIUS_MM**2)
    z, index = np.where(near, z, np.nan), np.arange(z.size, dtype=np.int32).reshape(z.shape)
    triangles, right_of, below = [], np.s_[:-1, 1:], np.s_[1:, :-1]
    # Each half of each cell, clockwise.
    for a, b, c in (np.s_[:-1, :-1], right_of, below), (np.s_[1:, 1:], below, right_of):
        rise_mm = np.maximum(abs(z[b] - z[a]), abs(z[c] - z[a]))
        whole = rise_mm < _EDGE_MM + 2 * step * pixel_mm
        triangles.append(np.column_stack([index[part][whole] for part in (a, b, c)]))
    return offsets_mm.reshape(-1, 3), np.concatenate(triangles), step * pixel_mm


def _lit(depth_mm: np.ndarray, camera: Camera, pixel_mm: float, spacing_mm: float) -> np.ndarray:
    """Grey (n, n), without the triangles' facets, and darker in creases, where landmarks lie."""
    smooth_mm = blurred(depth_mm, max(0.75 * spacing_mm / pixel_mm, 0.5))
    hollow_mm = smooth_mm - blurred(depth_mm, max(3, 2 * spacing_mm) / pixel_mm)
    light = np.clip(0.76 - 0.14 * hollow_mm, 0.45, 0.9) * np.clip(1 - depth_mm / 110, 0.3, 1)
    return (shade(smooth_mm + _FAR_MM, camera) * np.nan_to_num(light)).astype(np.uint8)


def _with_mesh(drawn: Portrait, mesh: Mesh) -> np.ndarray:
    side = max(len(drawn.picture), _LEAST_MESH_SIDE)
    plain, pixels = cv2.resize(drawn.picture, (side, side)), drawn.shares(mesh.vertices) * side
    corners = ((pixels.clip(-side, 2 * side) - 0.5) * (1 << _SUBPIXEL_BITS)).astype(np.int32)
    measured, wired = mesh.measured[mesh.triangles].all(axis=1), plain.copy()
    for some, colour in ((~measured, INFERRED_COLOUR), (measured, _MESH_COLOUR)):
        outlines = list(corners[mesh.triangles[some]])
        cv2.polylines(wired, outlines, True, colour, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
    return cv2.addWeighted(wired, 0.4, plain, 0.6, 0)
