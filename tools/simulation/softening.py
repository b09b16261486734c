"""The ways in which sensors lose a face's detail. Each is about as strong as a Gaussian blur."""

from collections.abc import Callable

import cv2
import numpy as np

from depthmark.tools.simulation.surface import noise_field

Softening = Callable[[np.ndarray, np.ndarray, float, np.random.Generator], np.ndarray]
"""Takes depth (h, w) in mm, which pixels (h, w) to soften, and that Gaussian's sigma in pixels."""


def blurred(depth_mm: np.ndarray, weights: np.ndarray, sigma_px: float) -> np.ndarray:
    """The mean (h, w) of `depth_mm` around each pixel, by `weights` (h, w) and a Gaussian."""
    weights = weights.astype(np.float32)
    total, weight = (
        cv2.GaussianBlur(each, (0, 0), sigma_px) for each in (depth_mm * weights, weights)
    )
    return np.divide(total, weight, out=depth_mm.copy(), where=weights > 0)


def _gaussian(depth_mm: np.ndarray, inside: np.ndarray, sigma_px: float, _: object) -> np.ndarray:
    return blurred(depth_mm, inside, sigma_px)


def _dots(
    depth_mm: np.ndarray, inside: np.ndarray, sigma_px: float, rng: np.random.Generator
) -> np.ndarray:
    """A matcher learns depth only where its window holds texture, such as a projector's dots."""
    texture = np.exp(rng.uniform(1, 2) * noise_field(depth_mm.shape, 0.45 * sigma_px, rng))
    return blurred(depth_mm, inside * texture, sigma_px)


def _fattening(
    depth_mm: np.ndarray, inside: np.ndarray, sigma_px: float, rng: np.random.Generator
) -> np.ndarray:
    """What is near wins a window that holds two depths, so a nose widens."""
    window = _disc(rng.uniform(0.3, 0.8) * sigma_px)
    nearest_mm = cv2.erode(np.where(inside, depth_mm, np.float32(1e6)), window)
    share = rng.uniform(0.4, 0.9)
    return blurred(
        np.where(inside, depth_mm + share * (nearest_mm - depth_mm), depth_mm),
        inside,
        0.9 * sigma_px,
    )


def _filling(
    depth_mm: np.ndarray, inside: np.ndarray, sigma_px: float, rng: np.random.Generator
) -> np.ndarray:
    """A matcher's penalty on changes of depth bridges hollows, such as the eyes' and the lips'."""
    side = 2 * round(rng.uniform(1, 2) * sigma_px) + 1
    bridged_mm = cv2.morphologyEx(
        np.where(inside, depth_mm, np.float32(1e6)), cv2.MORPH_OPEN, np.ones((side, side), np.uint8)
    )
    return blurred(np.where(inside, bridged_mm, depth_mm), inside, 0.8 * sigma_px)


def _median(depth_mm: np.ndarray, inside: np.ndarray, sigma_px: float, _: object) -> np.ndarray:
    """As the SDK's decimation does. It cuts peaks flat, and keeps slopes and edges."""
    coarse_mm = _shrunk(_walled(depth_mm, inside), 0.6 * sigma_px)
    return _enlarged(cv2.medianBlur(cv2.medianBlur(coarse_mm, 5), 3), depth_mm, inside)


def _edge_aware(
    depth_mm: np.ndarray, inside: np.ndarray, sigma_px: float, rng: np.random.Generator
) -> np.ndarray:
    """As the SDK's spatial filter does: it smooths all but the larger steps."""
    coarse_mm = _shrunk(_walled(depth_mm, inside), 0.5 * sigma_px)
    return _enlarged(cv2.bilateralFilter(coarse_mm, 9, rng.uniform(6, 20), 2.2), depth_mm, inside)


def _matching(
    depth_mm: np.ndarray, inside: np.ndarray, sigma_px: float, rng: np.random.Generator
) -> np.ndarray:
    """A real matcher, on two pictures of random dots. Training never sees it, so it is a test."""
    walled_mm, disparities, mm_per_px = _walled(depth_mm, inside), 96, 4.0
    farthest_mm = walled_mm.max() + 4 * mm_per_px
    shifts_px = np.pad((farthest_mm - walled_mm) / mm_per_px, ((0, 0), (disparities, 0)), "edge")
    rows, columns = map(np.asarray, np.indices(shifts_px.shape, np.float32))
    right = np.clip(60 + 70 * noise_field(shifts_px.shape, 1.2, rng), 0, 255)
    left = cv2.remap(right, columns - shifts_px, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)
    pair = (
        np.clip(each + rng.normal(0, 8, each.shape), 0, 255).astype(np.uint8)
        for each in (left, right)
    )
    side = min(2 * round(1.5 * sigma_px) + 1, 21)
    matcher = cv2.StereoSGBM.create(0, disparities, side, 4 * side**2, 16 * side**2)
    found_px = matcher.compute(*pair)[:, disparities:].astype(np.float32) / 16
    return blurred(
        np.where(inside, farthest_mm - found_px * mm_per_px, depth_mm), inside, 0.6 * sigma_px
    )


def _disc(radius_px: float) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius_px) + 1,) * 2)


def _walled(depth_mm: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """`depth_mm` with a wall just behind what is `inside`."""
    return np.where(inside, depth_mm, (depth_mm * inside).max())


def _shrunk(depth_mm: np.ndarray, factor: float) -> np.ndarray:
    size = [max(round(side / max(factor, 1)), 1) for side in depth_mm.shape[::-1]]
    return cv2.resize(depth_mm, size, interpolation=cv2.INTER_AREA)


def _enlarged(coarse_mm: np.ndarray, depth_mm: np.ndarray, inside: np.ndarray) -> np.ndarray:
    return np.where(inside, cv2.resize(coarse_mm, depth_mm.shape[::-1]), depth_mm)


SOFTENINGS: dict[str, Softening] = {
    "gaussian": _gaussian,
    "dots": _dots,
    "fattening": _fattening,
    "filling": _filling,
    "median": _median,
    "edge-aware": _edge_aware,
    "matching": _matching,
}
UNSEEN = "matching"
