"""One face's mesh: the fitted model, drawn to the landmarks, and then to the measured surface."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from depthmark.calibration import Camera
from depthmark.detectors.compiled import entry, helper, kernel, three
from depthmark.detectors.face import Mesh
from depthmark.detectors.fit.network import Network
from depthmark.detectors.fit.shape import Shape
from depthmark.detectors.fit.stage import Fit
from depthmark.detectors.range_image import RangeImage, read_only
from depthmark.detectors.surface import layout as at
from depthmark.detectors.surface.expression import following
from depthmark.detectors.surface.fitting import View, in_head_frame
from depthmark.detectors.surface.heights import Heights, read_heights
from depthmark.detectors.surface.model import SurfaceModel
from depthmark.detectors.surface.modes import by_axis, matrix, product

_DETAIL_MM = 0.8  # how far real skin lies from the best that the model can do
_CHANGE_MM = 0.15  # and how much that changes between frames
_PRECISE_MM = 0.45  # depth with less error than this is read twice, to land on the surface
_ON_SURFACE_MM = 6.0
_STEEPEST = 0.15  # the cosine between a normal and the line of sight
_PULL_MM = 12.0  # the sigma of a landmark's pull on the vertices around it


class _Mesher(NamedTuple):
    """The model at all n vertices, with `normals` (3n,) by axis and `regions` (n,).

    `shape` takes an IDENTITY and EXPRESSION to the vertices, `gesture` an EXPRESSION alone to their
    moves, `faults` the SENSOR's weights to heights, and `pull` the landmarks' moves to the others'.
    """

    normals: np.ndarray
    regions: np.ndarray
    shape: Network
    gesture: Network
    faults: Network
    pull: Network


class _Memory(NamedTuple):
    """A Kalman filter on each vertex's height above the model, and the last `vertices` (3n,)."""

    heights_mm: np.ndarray
    variances: np.ndarray
    vertices: np.ndarray


class Skin:
    """Makes one face's meshes, and keeps what they show of it that the model lacks."""

    def __init__(self, model: SurfaceModel, smooth: bool, neutral: bool) -> None:
        self._mesher, self._triangles = _prepared(model)
        self._smooth, self._neutral, self._first = smooth, neutral, True
        count = len(self._mesher.regions)
        self._memory = _Memory(np.empty(count, f32), np.empty(count, f32), np.empty(3 * count, f32))

    def __call__(self, image: RangeImage, camera: Camera, fit: Fit, view: View) -> Mesh:
        """The mesh, in the frame of `camera`'s results, for a `view` whose landmarks `fit` has."""
        count = len(self._mesher.regions)
        vertices, measured = np.empty((count, 3), f32), np.empty(count, bool)
        landmarks, options = (fit.shape.points, fit.hidden), (self._first, self._neutral)
        _draw(image, view, landmarks, self._mesher, options, self._memory, measured, vertices)
        jitter = 0.0 if self._first or not self._smooth else 0.5
        _place(view, jitter, _from_upright(camera), self._memory, vertices)
        self._first = False
        return Mesh(vertices, measured, self._triangles)


@lru_cache(maxsize=2)
def _prepared(model: SurfaceModel) -> tuple[_Mesher, np.ndarray]:
    modes = model.modes
    moves_mm = by_axis(modes.moves_mm[: at.CORRECTED])
    gaps_mm = np.linalg.norm(modes.mean_mm[: at.REGIONS, None] - modes.mean_mm, axis=2)
    pulls = np.exp(-((gaps_mm / _PULL_MM) ** 2) / 2)
    return _Mesher(
        normals=by_axis(modes.normals),
        regions=modes.regions,
        shape=matrix(moves_mm[at.IDENTITY.start :], by_axis(modes.mean_mm)),
        gesture=matrix(moves_mm[at.EXPRESSION]),
        faults=matrix(np.vecdot(modes.moves_mm[at.SENSOR], modes.normals)),
        pull=matrix(np.linalg.solve(pulls[:, : at.REGIONS], pulls)),
    ), read_only(modes.triangles)


@lru_cache(maxsize=8)
def _from_upright(camera: Camera) -> np.ndarray:
    """Where (4, 3) results have the upright camera's three axes, and its origin."""
    origin_mm = camera.in_world(np.zeros(3))
    axes = camera.in_world(camera.from_upright.T) - origin_mm
    return np.array([*axes, origin_mm], f32)


@entry
def _draw(
    image: RangeImage,
    view: View,
    landmarks: tuple[np.ndarray, np.ndarray],
    mesher: _Mesher,
    options: tuple[bool, bool],
    memory: _Memory,
    measured: np.ndarray,
    vertices: np.ndarray,
) -> None:
    """Fill `measured`, and the room of `vertices` with those (3n,) in the head's frame, by axis."""
    (pose, estimate), (landmarks_mm, hidden), (first, neutral) = view, landmarks, options
    count, points, normals = len(measured), vertices.reshape(-1), mesher.normals
    values = np.empty(at.MODES + len(points), f32)
    shaped = product(mesher.shape, estimate[at.IDENTITY.start : at.CORRECTED], values)
    for i in range(len(points)):
        points[i] = shaped[i]
    _pull_to(landmarks_mm, pose, mesher, points, values)

    noise_mm, bias_mm = np.exp(estimate[at.LOG_NOISE]), np.exp(estimate[at.LOG_BIAS])
    precise = noise_mm * noise_mm + bias_mm * bias_mm < _PRECISE_MM**2
    believed = f32(_DETAIL_MM**2) / (f32(_DETAIL_MM**2) + bias_mm * bias_mm)
    faults_mm = product(mesher.faults, estimate[at.SENSOR.start : at.SENSOR.stop], values)
    known_mm, variances, rises_mm = memory.heights_mm, memory.variances, np.empty(count, f32)
    for i in range(count):
        known_mm[i] = f32(0) if first else known_mm[i]
        variances[i] = f32(_DETAIL_MM**2) if first else variances[i] + f32(_CHANGE_MM**2)
        variances[i] = min(variances[i], f32(_DETAIL_MM**2))
    spacing_mm = f32(0 if precise else 2.4)
    heights = read_heights(image, pose, points, normals, spacing_mm)
    _mark(heights, noise_mm, mesher.regions, hidden, measured)
    above_mm, facing = heights.mm, heights.facing
    for i in range(count):
        doubt = noise_mm * noise_mm * (f32(0.3) + facing[i] * facing[i])
        gain = variances[i] / (variances[i] + doubt) if measured[i] else f32(0)
        known_mm[i] += gain * (above_mm[i] - (f32(0) if precise else faults_mm[i]) - known_mm[i])
        variances[i] -= gain * variances[i]
        rises_mm[i] = believed * known_mm[i]
    _raise(points, normals, rises_mm)
    if precise:  # the true normals are not quite the mean's, so the first step was a little out
        heights = read_heights(image, pose, points, normals, spacing_mm)
        for i in range(count):
            rise_mm = min(max(heights.mm[i], f32(-1.5)), f32(1.5))
            rises_mm[i] = f32(0.8) * rise_mm if measured[i] else f32(0)
        _raise(points, normals, rises_mm)
    if neutral:
        moves_mm = product(mesher.gesture, estimate[at.EXPRESSION.start : at.CORRECTED], values)
        for i in range(len(points)):
            points[i] -= moves_mm[i]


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


@kernel
def _pull_to(
    landmarks_mm: np.ndarray, pose: Shape, mesher: _Mesher, points: np.ndarray, values: np.ndarray
) -> None:
    """Slide `points` (3n,) along the surface, until the first ones lie under the landmarks."""
    count, normals = len(mesher.regions), mesher.normals
    wanted_mm, slides_mm = np.empty(3 * at.REGIONS, f32), np.empty((3, at.REGIONS), f32)
    in_head_frame(landmarks_mm, pose, wanted_mm)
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
def _place(
    view: View, jitter: float, frame: np.ndarray, memory: _Memory, vertices: np.ndarray
) -> None:
    """Turn what `_draw` left into `vertices` (n, 3) in `frame`, less `jitter` times the noise."""
    (axes, origin), count, points = view.pose, len(vertices), vertices.reshape(-1)
    jitter_mm = f32(jitter) * np.exp(view.estimate[at.LOG_NOISE])
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = three(axes, 0), three(axes, 1), three(axes, 2)
    ox, oy, oz = three(origin, 0)
    pxs, pys, pzs = points[:count], points[count:], points[2 * count :]
    xs, ys, zs = memory.vertices[:count], memory.vertices[count:], memory.vertices[2 * count :]
    for i in range(count):
        x = ox + xx * pxs[i] + xy * pys[i] + xz * pzs[i]
        y = oy + yx * pxs[i] + yy * pys[i] + yz * pzs[i]
        z = oz + zx * pxs[i] + zy * pys[i] + zz * pzs[i]
        if jitter:
            gain = following((x - xs[i]) ** 2 + (y - ys[i]) ** 2 + (z - zs[i]) ** 2, jitter_mm)
            x, y, z = (
                xs[i] + gain * (x - xs[i]),
                ys[i] + gain * (y - ys[i]),
                zs[i] + gain * (z - zs[i]),
            )
        xs[i], ys[i], zs[i] = x, y, z
    for axis in range(3):
        a, b, c, offset_mm = frame[0, axis], frame[1, axis], frame[2, axis], frame[3, axis]
        for i in range(count):
            points[3 * i + axis] = offset_mm + a * xs[i] + b * ys[i] + c * zs[i]
