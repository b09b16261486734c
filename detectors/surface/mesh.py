"""One face's mesh: the fitted model, drawn to the landmarks, and then to the measured surface."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from depthmark.calibration import Camera
from depthmark.detectors.compiled import entry, helper, three
from depthmark.detectors.face import Mesh
from depthmark.detectors.fit.network import Network
from depthmark.detectors.fit.stage import Fit
from depthmark.detectors.range_image import RangeImage, read_only
from depthmark.detectors.surface import layout as at
from depthmark.detectors.surface.expression import following
from depthmark.detectors.surface.fitting import View, in_head_frame
from depthmark.detectors.surface.heights import Heights, read_heights
from depthmark.detectors.surface.model import SurfaceModel
from depthmark.detectors.surface.modes import by_axis, copy, matrix, product

_DETAIL_MM = 0.8  # how far real skin lies from the best that the model can do
_CHANGE_MM = 0.15  # and how much that changes between frames
_PRECISE_MM = 0.45  # depth with less error than this is read twice, to land on the surface
_TAP_SPACING_MM = 2.4  # for other depth
_ON_SURFACE_MM = 6.0
_STEEPEST = 0.15  # the cosine between a normal and the line of sight
_PULL_MM = 12.0  # the sigma of a landmark's pull on the vertices around it


class _Mesher(NamedTuple):
    """The model at all n vertices, with `normals` (3n,) by axis and `regions` (n,).

    `shape` takes an IDENTITY and EXPRESSION to the vertices, `faults` the SENSOR's weights to
    heights, and `pull` the landmarks' moves to the others'.
    """

    normals: np.ndarray
    regions: np.ndarray
    shape: Network
    faults: Network
    pull: Network


class _Detail(NamedTuple):
    """A Kalman filter on each vertex's height (n,) above the model."""

    heights_mm: np.ndarray
    variances: np.ndarray


class Skin:
    """Makes one face's meshes, and keeps what they show of it that the model lacks."""

    def __init__(self, model: SurfaceModel, smooth: bool, neutral: bool) -> None:
        self._mesher, self._gestures_mm, self._triangles = _prepared(model)
        self._smooth, self._neutral, self._count = bool(smooth), neutral, len(self._mesher.regions)
        self._detail = _Detail(np.zeros(self._count, f32), np.full(self._count, _DETAIL_MM**2, f32))
        self._last_mm = np.zeros(3 * self._count, f32)

    def __call__(self, image: RangeImage, camera: Camera, fit: Fit, view: View) -> Mesh:
        """The mesh, in the frame of `camera`'s results, for a `view` whose landmarks `fit` has."""
        points, vertices = np.empty(3 * self._count, f32), np.empty((self._count, 3), f32)
        measured = np.empty(self._count, bool)
        _shape(view, fit.shape.points, self._mesher, points)
        _draw_to_surface(image, view, fit.hidden, self._mesher, self._detail, points, measured)
        if self._neutral:
            points -= view.estimate[at.EXPRESSION] @ self._gestures_mm
        _place(view, points, self._smooth, self._last_mm, _from_upright(camera), vertices)
        return Mesh(vertices, measured, self._triangles)


@lru_cache(maxsize=2)
def _prepared(model: SurfaceModel) -> tuple[_Mesher, np.ndarray, np.ndarray]:
    """Its mesher, what (e, 3n) each of its EXPRESSION does, and its triangles."""
    modes = model.modes
    moves_mm = by_axis(modes.moves_mm[: at.CORRECTED])
    gaps_mm = np.linalg.norm(modes.mean_mm[: at.REGIONS, None] - modes.mean_mm, axis=2)
    pulls = np.exp(-((gaps_mm / _PULL_MM) ** 2) / 2)
    mesher = _Mesher(
        normals=by_axis(modes.normals),
        regions=modes.regions,
        shape=matrix(moves_mm[at.IDENTITY.start :], by_axis(modes.mean_mm)),
        faults=matrix(np.vecdot(modes.moves_mm[at.SENSOR], modes.normals)),
        pull=matrix(np.linalg.solve(pulls[:, : at.REGIONS], pulls)),
    )
    return mesher, moves_mm[at.EXPRESSION], read_only(modes.triangles)


@lru_cache(maxsize=8)
def _from_upright(camera: Camera) -> np.ndarray:
    """Where (4, 3) results have the upright camera's three axes, and its origin."""
    origin_mm = camera.in_world(np.zeros(3))
    axes = camera.in_world(camera.from_upright.T) - origin_mm
    return np.array([*axes, origin_mm], f32)


@entry
def _shape(view: View, landmarks_mm: np.ndarray, mesher: _Mesher, points: np.ndarray) -> None:
    """Fill `points` (3n,) with the model's vertices in the head's frame, by axis.

    They slide along the surface until the first ones lie under the landmarks.
    """
    count, normals = len(mesher.regions), mesher.normals
    values = np.empty(at.MODES + len(points), f32)
    copy(product(mesher.shape, view.estimate[at.IDENTITY.start : at.CORRECTED], values), points)
    wanted_mm, slides_mm = np.empty(at.COORDINATES, f32), np.empty((3, at.REGIONS), f32)
    in_head_frame(landmarks_mm, view.pose, wanted_mm)
    for k in range(at.REGIONS):
        rise_mm = f32(0)
        for axis in range(3):
            slides_mm[axis, k] = wanted_mm[3 * k + axis] - points[axis * count + k]
            rise_mm += slides_mm[axis, k] * normals[axis * count + k]
        for axis in range(3):
            slides_mm[axis, k] -= rise_mm * normals[axis * count + k]
    rises_mm = np.zeros(count, f32)
    for axis in range(3):
        moves_mm = product(mesher.pull, slides_mm[axis], values)
        some, along = points[axis * count :], normals[axis * count :]
        for i in range(count):
            some[i] += moves_mm[i]
            rises_mm[i] -= moves_mm[i] * along[i]
    _raise(points, normals, rises_mm)


@entry
def _draw_to_surface(
    image: RangeImage,
    view: View,
    hidden: np.ndarray,
    mesher: _Mesher,
    detail: _Detail,
    points: np.ndarray,
    measured: np.ndarray,
) -> None:
    """Move `points` (3n,) along their normals as far as the depth is believed. Fills `measured`."""
    (pose, estimate), count, normals = view, len(measured), mesher.normals
    noise_mm, bias_mm = np.exp(estimate[at.LOG_NOISE]), np.exp(estimate[at.LOG_BIAS])
    precise = noise_mm * noise_mm + bias_mm * bias_mm < _PRECISE_MM**2
    spacing_mm = f32(0 if precise else _TAP_SPACING_MM)
    heights = read_heights(image, pose, points, normals, spacing_mm)
    _mark(heights, noise_mm, mesher.regions, hidden, measured)

    values, rises_mm = np.empty(at.MODES + count, f32), np.empty(count, f32)
    faults_mm = product(mesher.faults, estimate[at.SENSOR.start : at.SENSOR.stop], values)
    believed = f32(_DETAIL_MM**2) / (f32(_DETAIL_MM**2) + bias_mm * bias_mm)
    (known_mm, variances), above_mm, facing = detail, heights.mm, heights.facing
    for i in range(count):
        variance = min(variances[i] + f32(_CHANGE_MM**2), f32(_DETAIL_MM**2))
        doubt = noise_mm * noise_mm * (f32(0.3) + facing[i] * facing[i])
        gain = variance / (variance + doubt) if measured[i] else f32(0)
        known_mm[i] += gain * (above_mm[i] - (f32(0) if precise else faults_mm[i]) - known_mm[i])
        variances[i], rises_mm[i] = variance - gain * variance, believed * known_mm[i]
    _raise(points, normals, rises_mm)

    if precise:  # the true normals are not quite the mean's, so the first step was a little out
        above_mm = read_heights(image, pose, points, normals, spacing_mm).mm
        for i in range(count):
            rise_mm = min(max(above_mm[i], f32(-1.5)), f32(1.5))
            rises_mm[i] = f32(0.8) * rise_mm if measured[i] else f32(0)
        _raise(points, normals, rises_mm)


@helper
def _mark(
    heights: Heights, noise_mm: f32, regions: np.ndarray, hidden: np.ndarray, measured: np.ndarray
) -> None:
    """Mark the vertices that face the camera and have depth near them that is no spike or mask."""
    above_mm, facing, found, rough_mm = heights
    for i in range(len(measured)):
        measured[i] = hidden[np.uint32(regions[i])] < 0
    for i in range(len(measured)):
        near = abs(above_mm[i]) < f32(_ON_SURFACE_MM) * min(f32(2) * facing[i], f32(1))
        even = rough_mm[i] * facing[i] < f32(_ON_SURFACE_MM) + f32(5) * noise_mm
        measured[i] &= near & even & (facing[i] > f32(_STEEPEST)) & (found[i] > f32(0.7))


@helper
def _raise(points: np.ndarray, normals: np.ndarray, rises_mm: np.ndarray) -> None:
    for axis in range(3):
        some, along = points[axis * len(rises_mm) :], normals[axis * len(rises_mm) :]
        for i in range(len(rises_mm)):
            some[i] += rises_mm[i] * along[i]


@entry
def _place(
    view: View,
    points: np.ndarray,
    smooth: bool,
    last_mm: np.ndarray,
    frame: np.ndarray,
    vertices: np.ndarray,
) -> None:
    """Pose `points` (3n,), by way of `last_mm` (3n,), and fill `vertices` (n, 3) in the `frame`."""
    (axes, origin), count, flat = view.pose, len(vertices), vertices.reshape(-1)
    jitter_mm = np.exp(view.estimate[at.LOG_NOISE]) / f32(2)
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = three(axes, 0), three(axes, 1), three(axes, 2)
    ox, oy, oz = three(origin, 0)
    pxs, pys, pzs = points[:count], points[count:], points[2 * count :]
    xs, ys, zs = last_mm[:count], last_mm[count:], last_mm[2 * count :]
    for i in range(count):
        x = ox + xx * pxs[i] + xy * pys[i] + xz * pzs[i] - xs[i]
        y = oy + yx * pxs[i] + yy * pys[i] + yz * pzs[i] - ys[i]
        z = oz + zx * pxs[i] + zy * pys[i] + zz * pzs[i] - zs[i]
        gain = following(x * x + y * y + z * z, jitter_mm) if smooth else f32(1)
        xs[i], ys[i], zs[i] = xs[i] + gain * x, ys[i] + gain * y, zs[i] + gain * z
    for axis in range(3):
        a, b, c, offset_mm = frame[0, axis], frame[1, axis], frame[2, axis], frame[3, axis]
        for i in range(count):
            flat[3 * i + axis] = offset_mm + a * xs[i] + b * ys[i] + c * zs[i]
