"""Where fitted points lie against the measured surface."""

import numpy as np
from numpy import float32 as f32

from depthmark.detectors.compiled import entry, helper, kernel, three
from depthmark.detectors.face import LANDMARKS
from depthmark.detectors.fit.shape import Shape
from depthmark.detectors.fit.stage import Fit
from depthmark.detectors.range_image import RangeImage, pixel_index, read_mm

_DEFAULT_POINTS = len(LANDMARKS)
# Sensors see through the cornea, or lose their light in it. An alare lies on a cliff, and the
# nearest surface that a camera sees is the top of that.
_LEFT_ALONE = tuple(n for n, name in enumerate(LANDMARKS) if name.startswith(("pupil", "alare")))
_SETTLING = 0.25  # points are wholly on the surface from this share under `Thresholds.precise_mm`
_ON_SURFACE_MM = 6.0
_NEIGHBOUR_MM = 1.5
_SIDE, _SPACING_MM = 7, 0.9  # of the square of samples among which a point's foot is sought
_SPREAD = 0.7  # of the weights, in spacings


@kernel
def mark_measured(image: RangeImage, points_mm: np.ndarray, measured: np.ndarray) -> None:
    """Fill `measured` (n,) with whether there is depth at each of `points_mm` (n, 3), and near it.

    On a steep or noisy surface the pixel itself may miss, so its neighbours count too.
    """
    pixels, z_mm = np.empty((2, 9 * len(points_mm)), np.int32), np.empty(9 * len(points_mm), f32)
    for n in range(len(points_mm)):
        _square_around(
            image, three(points_mm, n), 3, _NEIGHBOUR_MM, pixels[0, 9 * n :], pixels[1, 9 * n :]
        )
    read_mm(image, pixels[0], pixels[1], len(z_mm), z_mm)
    for n in range(len(points_mm)):
        near = False
        for i in range(9 * n, 9 * n + 9):
            near |= abs(z_mm[i] - points_mm[n, 2]) < _ON_SURFACE_MM
        measured[n] = near and z_mm[9 * n + 4] > 0


@kernel
def usual_error_mm(errors_mm: np.ndarray) -> float:
    """The harmonic mean of the default points' expected errors, which hidden ones hardly raise."""
    total = 0.0
    for n in range(_DEFAULT_POINTS):
        total += 1 / errors_mm[n]
    return _DEFAULT_POINTS / total


def settled(image: RangeImage, fit: Fit, precise_mm: float) -> Fit:
    """`fit` with its points on the surface, as far as its errors are under `precise_mm`."""
    if (margin_mm := precise_mm - usual_error_mm(fit.errors_mm)) <= 0:
        return fit
    points_mm = fit.shape.points.copy()
    _settle(image, points_mm, fit.hidden, min(margin_mm / precise_mm / _SETTLING, 1.0))
    return fit.at(Shape(fit.shape.axes, points_mm))


@entry
def _settle(image: RangeImage, points_mm: np.ndarray, hidden: np.ndarray, share: float) -> None:
    """Move `points_mm` (n, 3) that `share` of the way to the nearest of the surface."""
    count = _SIDE**2
    pixels, samples = np.empty((2, count), np.int32), np.empty((4, count), f32)
    for n in range(len(points_mm)):
        if hidden[n] >= 0 or n in _LEFT_ALONE:
            continue
        x, y, z = three(points_mm, n)
        spacing_mm = max(_SPACING_MM, z / image.fx)
        _square_around(image, (x, y, z), _SIDE, spacing_mm, pixels[0], pixels[1])
        for i in range(count):
            samples[0, i] = (pixels[0, i] - image.cx) / image.fx
            samples[1, i] = (pixels[1, i] - image.cy) / image.fy
        read_mm(image, pixels[0], pixels[1], count, samples[2])
        nearest = f32(_ON_SURFACE_MM**2)
        for i in range(count):
            a, b = samples[0, i] * samples[2, i] - x, samples[1, i] * samples[2, i] - y
            c = samples[2, i] - z
            samples[0, i], samples[1, i], samples[2, i] = a, b, c
            samples[3, i] = a * a + b * b + c * c
            nearest = min(nearest, samples[3, i])
        # Under weights that fall with distance, the mean of a plane's samples is the foot on it.
        a = b = c = total = f32(0)
        for i in range(count):
            weight = np.exp((nearest - samples[3, i]) / f32(2 * (_SPREAD * spacing_mm) ** 2))
            a, b = a + weight * samples[0, i], b + weight * samples[1, i]
            c, total = c + weight * samples[2, i], total + weight
        if total >= 1:
            part = share / total
            points_mm[n, 0], points_mm[n, 1] = x + part * a, y + part * b
            points_mm[n, 2] = z + part * c


@helper
def _square_around(
    image: RangeImage,
    point_mm: tuple,
    side: int,
    spacing_mm: float,
    columns: np.ndarray,
    rows: np.ndarray,
) -> None:
    """The pixels of `side` by `side` samples about a point's line of sight."""
    x, y, z = point_mm
    across, down = image.fx / z, image.fy / z
    for i in range(side):
        row = pixel_index(f32((y + (i - side // 2) * spacing_mm) * down + image.cy + 0.5))
        for j in range(side):
            u = (x + (j - side // 2) * spacing_mm) * across + image.cx + 0.5
            columns[i * side + j], rows[i * side + j] = pixel_index(f32(u)), row
