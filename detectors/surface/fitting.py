"""The head model, fitted to the depth of one view.

Gauss-Newton steps lay it on the surface, along the mean face's normals so that their matrix is
fixed. A trained readout then corrects what such a fit gets wrong on real sensors.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from depthmark.detectors.compiled import entry, helper, kernel, three
from depthmark.detectors.fit.network import Layer, Network
from depthmark.detectors.fit.shape import Shape, move
from depthmark.detectors.fit.stage import Fit
from depthmark.detectors.range_image import RangeImage
from depthmark.detectors.surface import layout as at
from depthmark.detectors.surface.heights import Heights, read_heights
from depthmark.detectors.surface.modes import Modes, by_axis, copy, matrix, product

TAP_SPACING_MM = 5.0
SAMPLE_WEIGHT = 0.3  # per square millimetre. Neighbours share their noise, so it is low.
LANDMARK_WEIGHT = 0.5

_STEPS, _GRADIENTS = 3, 3
_OUTLIER = 3.0  # in units of the usual misfit, where a sample's weight has fallen to a quarter
_USUAL_ERROR_MM = 1.5
_LEAST_MISFIT_MM = 0.3
_READOUT_ROOM = at.CLUES + at.HIDDEN + at.READOUTS


class Fitter(NamedTuple):
    """The model at its s samples, whose `normals` (3s,) and `regions` (s,) are given.

    Each network but the `readout` is one matrix. `start` takes landmarks to weights, and `place`
    those to the samples and landmarks. `rise` takes them to the rows of the least squares: heights,
    then landmarks. `fall` is its transpose, and `steer` the inverse of its usual normal matrix.
    `trend` is the linear part of the readout.
    """

    normals: np.ndarray
    regions: np.ndarray
    start: Network
    place: Network
    rise: Network
    fall: Network
    steer: Network
    trend: Network
    readout: Network


def fitter_for(modes: Modes, trend: Layer, *readout: Layer) -> Fitter:
    samples, landmarks_mm = modes.samples, modes.mean_mm[: at.REGIONS].ravel()
    places = np.hstack([by_axis(modes.moves_mm[:, samples]), modes.rows[:, len(samples) :]])
    return Fitter(
        normals=by_axis(modes.normals[samples]),
        regions=modes.regions[samples],
        start=matrix(modes.start[:-1], modes.start[-1]),
        place=matrix(places, np.append(by_axis(modes.mean_mm[samples]), landmarks_mm)),
        rise=matrix(modes.rows),
        fall=matrix(modes.rows.T),
        steer=matrix(modes.steer),
        trend=Network.of((trend,)),
        readout=Network.of(readout),
    )


class View(NamedTuple):
    """One frame's fit: a `pose` whose one point is the head's origin, and an `estimate`.

    `layout` says what the estimate's numbers are.
    """

    pose: Shape
    estimate: np.ndarray


def fit_view(image: RangeImage, fit: Fit, fitter: Fitter) -> View:
    """The surface of the face whose landmarks `fit` has.

    It ignores their adaptation to a sensor or a labeller, which must not change a signature.
    """
    view = View(Shape(fit.shape.axes.copy(), np.empty((1, 3), f32)), np.empty(at.ESTIMATE, f32))
    _fit(image, fit.unadapted_mm, fit.errors_mm, fit.hidden, fitter, view)
    return view


@entry
def _fit(
    image: RangeImage,
    landmarks_mm: np.ndarray,
    errors_mm: np.ndarray,
    hidden: np.ndarray,
    fitter: Fitter,
    view: View,
) -> None:
    (pose, estimate), samples = view, len(fitter.regions)
    misses, trust = np.empty(samples + at.COORDINATES, f32), np.empty(samples + at.COORDINATES, f32)
    weights, values = estimate[: at.MODES], np.empty(4 * samples + 2 * _READOUT_ROOM, f32)
    for axis in range(3):
        pose.points[0, axis] = landmarks_mm[0, axis]
    in_head_frame(landmarks_mm, pose, misses)
    copy(product(fitter.start, misses[: at.COORDINATES], values), weights)
    for i in range(at.COORDINATES):
        error_mm = errors_mm[i // 3] / f32(_USUAL_ERROR_MM)
        trust[samples + i] = f32(2 * LANDMARK_WEIGHT) / (f32(1) + error_mm * error_mm)

    for _ in range(_STEPS):
        take_step(pose, weights)
        weights[at.SIZE] = 0
        places = product(fitter.place, weights, values)
        heights = read_heights(image, pose, places, fitter.normals, f32(TAP_SPACING_MM))
        copy(heights.mm, misses[:samples])
        in_head_frame(landmarks_mm, pose, misses[samples:])
        for i in range(at.COORDINATES):
            misses[samples + i] -= places[3 * samples + i]
        full_trust = _weigh(heights, fitter.regions, hidden, trust)
        _solve(fitter, trust, misses, weights, values)

    take_step(pose, weights)
    for i in range(samples):
        trust[i] /= full_trust
    _describe(image, pose, heights, fitter.regions, trust, misses, estimate)
    trend = product(fitter.trend, estimate[: at.CLUES], values[-_READOUT_ROOM:])
    rest = product(fitter.readout, estimate[: at.CLUES], values)
    for i in range(at.CORRECTED):
        estimate[i] += trend[i] + rest[i]
    for i in range(at.CORRECTED, at.READOUTS):
        estimate[i - at.CORRECTED + at.CLUES] = trend[i] + rest[i]
    take_step(pose, weights)


@helper
def size_of(pose: Shape) -> f32:
    x, y, z = three(pose.axes, 0)
    return np.sqrt(x * x + y * y + z * z)


@kernel
def take_step(pose: Shape, weights: np.ndarray) -> None:
    """Move `pose` by the POSE of `weights`, which then hold none, and its size."""
    for i in range(at.POSE.stop):
        weights[i] *= f32(at.POSE_MM)
    move(pose.axes, pose.points, weights)
    for i in range(at.POSE.stop):
        weights[i] = 0
    weights[at.SIZE] = np.log(size_of(pose)) / at.SIZE_SPREAD


@kernel
def in_head_frame(landmarks_mm: np.ndarray, pose: Shape, flat: np.ndarray) -> None:
    """Fill the start of `flat` with the default ones of `landmarks_mm` (n, 3), row by row."""
    (axes, origin), per_area = pose, f32(1) / size_of(pose) ** 2
    for i in range(at.COORDINATES):
        along = f32(0)
        for row in range(3):
            along += axes[row, i % 3] * (landmarks_mm[i // 3, row] - origin[0, row])
        flat[i] = along * per_area


@helper
def visibility(facing: f32) -> f32:
    """A slanted surface has less noise along its normal, until it is too steep to measure."""
    seen = min(max(f32(2.5) * (facing - f32(0.15)), f32(0)), f32(1))
    return seen * f32(0.8) / (f32(0.3) + facing * facing)


@helper
def _weigh(heights: Heights, regions: np.ndarray, hidden: np.ndarray, trust: np.ndarray) -> f32:
    """Trust each sample as far as it is seen, and is no outlier. Returns a perfect one's trust."""
    misses, facing, found, _ = heights
    for i in range(len(misses)):
        trust[i] = f32(hidden[np.uint32(regions[i])] < 0)
    for i in range(len(misses)):
        trust[i] *= found[i] * visibility(facing[i])
    usual_mm = f32(3)
    for _ in range(3):
        total = weight = f32(1e-3)
        for i in range(len(misses)):
            total += trust[i] * min(abs(misses[i]), f32(1.3) * usual_mm)
            weight += trust[i]
        usual_mm = f32(1.4) * total / weight
    per_square = f32(1) / (usual_mm * usual_mm + f32(_LEAST_MISFIT_MM**2))
    for i in range(len(misses)):
        doubt = f32(1) + misses[i] * misses[i] * per_square * f32(1 / _OUTLIER**2)
        trust[i] *= f32(SAMPLE_WEIGHT) * per_square / (doubt * doubt)
    return f32(SAMPLE_WEIGHT) * per_square


@kernel
def _solve(
    fitter: Fitter, trust: np.ndarray, misses: np.ndarray, weights: np.ndarray, values: np.ndarray
) -> None:
    """Move `weights` to lessen the `misses`, and those with them, by conjugate gradients."""
    direction, slope = np.zeros(at.MODES, f32), np.empty(at.MODES, f32)
    pulls, before = np.empty(len(misses), f32), f32(np.inf)
    for _ in range(_GRADIENTS):
        for i in range(len(misses)):
            pulls[i] = trust[i] * misses[i]
        pulled = product(fitter.fall, pulls, values)
        for i in range(at.MODES):
            slope[i] = pulled[i] - weights[i]
        steered, gain, curvature = product(fitter.steer, slope, values), f32(1e-12), f32(1e-12)
        for i in range(at.MODES):
            gain += slope[i] * steered[i]
        for i in range(at.MODES):
            direction[i] = steered[i] + gain / before * direction[i]
            curvature += direction[i] * direction[i]
        rises = product(fitter.rise, direction, values)
        for i in range(len(misses)):
            curvature += trust[i] * rises[i] * rises[i]
        length, before = gain / curvature, gain
        for i in range(at.MODES):
            weights[i] += length * direction[i]
        for i in range(len(misses)):
            misses[i] -= length * rises[i]


@helper
def _describe(
    image: RangeImage,
    pose: Shape,
    heights: Heights,
    regions: np.ndarray,
    trust: np.ndarray,
    misses: np.ndarray,
    estimate: np.ndarray,
) -> None:
    """Fill in the clues of `estimate`."""
    for i in range(at.MODES, at.CLUES):
        estimate[i] = 0
    seen, misfits = estimate[at.SEEN_BY_REGION.start :], estimate[at.MISFIT_BY_REGION.start :]
    total = misfit = roughness = could = f32(1e-3)
    for i in range(len(regions)):
        total, misfit = total + trust[i], misfit + trust[i] * abs(misses[i])
        roughness += trust[i] * min(heights.rough_mm[i], f32(6))
        could += visibility(heights.facing[i])
    for i in range(len(regions)):
        seen[regions[i]] += trust[i]
        misfits[regions[i]] += trust[i] * abs(misses[i])
    for region in range(at.REGIONS):
        misfits[region] /= seen[region] + f32(1)
        seen[region] *= f32(at.REGIONS) / f32(len(regions))
    (x, y, z), size = three(pose.points, 0), size_of(pose)
    for axis in range(3):
        along = pose.axes[0, axis] * x + pose.axes[1, axis] * y + pose.axes[2, axis] * z
        estimate[at.SIGHT.start + axis] = along / (size * np.sqrt(x * x + y * y + z * z))
    estimate[at.LOG_PIXEL] = np.log(min(max(z / image.fx / size, 0.7), 4.0))
    estimate[at.LOG_MISFIT] = np.log(misfit / total + 0.1)
    estimate[at.LOG_ROUGHNESS] = np.log(roughness / total + 0.1)
    estimate[at.UNCOVERED] = total / could
