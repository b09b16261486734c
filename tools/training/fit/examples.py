"""What a stage learns from: views of scenes, the truth in each, and where the fit stands so far."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numba.typed import List

from depthmark.detectors import LANDMARKS
from depthmark.detectors.compiled import kernel
from depthmark.detectors.face import PRONASALE
from depthmark.detectors.fit.outputs import POSE_STEP, outputs_for
from depthmark.detectors.fit.probes import PATCH_FEATURES, Patches, read_features
from depthmark.detectors.fit.shape import LEVER_MM, Shape
from depthmark.detectors.fit.stage import Fit
from depthmark.detectors.proportions import Proportions
from depthmark.detectors.range_image import RangeImage
from depthmark.tools.simulation.scenes import Scene
from depthmark.tools.training.fit.shapes import Shapes

_OTHER_SIDE = {"right": "left", "left": "right"}
MIRRORED = [
    LANDMARKS.index("_".join(_OTHER_SIDE.get(word, word) for word in name.split("_")))
    for name in LANDMARKS
]

_NARROWEST = 0.7

Fitter = Callable[[RangeImage, Shape], Fit]


@dataclass(frozen=True, eq=False)
class Examples:
    """k examples, with their `truth` (NaN points where there is no face) and current `shapes`.

    Example i shows `pictures[shown[i]]` through `lenses[i]`: a RangeImage's intrinsics and unit,
    then its sensor. `covered` (k, n) marks the points that something lies on or before.
    """

    pictures: List
    shown: np.ndarray
    lenses: np.ndarray
    covered: np.ndarray
    truth: Shapes
    shapes: Shapes

    def __len__(self) -> int:
        return len(self.shown)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Examples":
        parts = (self.shown, self.lenses, self.covered, self.truth, self.shapes)
        return Examples(self.pictures, *(part[chosen] for part in parts))  # type: ignore[arg-type]

    def __add__(self, other: "Examples") -> "Examples":
        """Both sets, which must share their `pictures`."""
        return Examples(
            self.pictures,
            np.concatenate([self.shown, other.shown]),
            np.concatenate([self.lenses, other.lenses]),
            np.concatenate([self.covered, other.covered]),
            self.truth + other.truth,
            self.shapes + other.shapes,
        )

    def at(self, shapes: Shapes) -> "Examples":
        return replace(self, shapes=shapes)

    def images(self) -> Iterator[RangeImage]:
        for shown, (fx, fy, cx, cy, unit_mm, sensor) in zip(
            self.shown.tolist(), self.lenses.tolist(), strict=True
        ):
            yield RangeImage(self.pictures[shown], fx, fy, cx, cy, unit_mm, sensor=int(sensor))

    def features(self, patches: Patches) -> np.ndarray:
        """Each example's `read_features` (k, g + 1, PATCH_FEATURES)."""
        features = np.empty((len(self), len(patches.anchors) + 1, PATCH_FEATURES), np.float32)
        seen, shapes = (
            (self.pictures, self.shown, self.lenses),
            (self.shapes.axes, self.shapes.points),
        )
        _read_each(next(self[:1].images()), seen, patches, shapes, features.reshape(len(self), -1))
        return features

    def fits(self, stage: Fitter) -> Iterator[Fit]:
        return map(stage, self.images(), self.shapes)

    def judged(self, stage: Fitter) -> tuple["Examples", np.ndarray]:
        """These examples as `stage` leaves them, and its log odds (k,) for them."""
        axes, points = np.empty_like(self.shapes.axes), np.empty_like(self.shapes.points)
        log_odds = np.empty(len(self))
        for i, fit in enumerate(self.fits(stage)):
            (axes[i], points[i]), log_odds[i] = fit.shape, fit.log_odds
        return self.at(Shapes(axes, points)), log_odds

    def after(self, *stages: Fitter) -> "Examples":
        """These examples as the `stages`, in turn, leave them."""
        return reduce(lambda so_far, stage: so_far.judged(stage)[0], stages, self)

    def errors_mm(self) -> np.ndarray:
        """Each point's error (k, n)."""
        return np.linalg.norm(self.shapes.points - self.truth.points, axis=2)


@kernel
def _read_each(
    like: RangeImage,
    seen: tuple[List, np.ndarray, np.ndarray],
    patches: Patches,
    shapes: tuple[np.ndarray, np.ndarray],
    features: np.ndarray,
) -> None:
    (pictures, shown, lenses), (axes, points) = seen, shapes
    for i in range(len(shown)):
        fx, fy, cx, cy, unit_mm, _ = lenses[i]
        image = RangeImage(pictures[shown[i]], fx, fy, cx, cy, unit_mm, *like[6:])
        read_features(image, patches, Shape(axes[i], points[i]), features[i])


def views(
    scenes: Sequence[Scene], each: int, rng: np.random.Generator, further: Sequence[int] = ()
) -> Examples:
    """`each` views of every scene, all stretched a little, with the shapes at the truth.

    Only the intrinsics change, so a view costs no pixels. Every other view is mirrored, unless
    there are `further` rows of the scenes' points to keep, whose twins are not known.
    """
    shown, rows = np.repeat(np.arange(len(scenes)), each), [*range(len(LANDMARKS)), *further]
    lenses = np.array([(*scene.image[1:6], scene.image.sensor) for scene in scenes])[shown]
    axes = np.array([scene.rotation * scene.size for scene in scenes], np.float32)[shown]
    points = np.array([scene.points[rows] for scene in scenes], np.float32)[shown]
    covered = np.array([scene.covered[rows] for scene in scenes])[shown]
    mirrored = (np.arange(len(shown)) % each % 2 == 1) & (not further)
    for each_point in (points, covered):
        each_point[mirrored, : len(LANDMARKS)] = each_point[mirrored][:, MIRRORED]
    truth, pictures = Shapes(axes, points), List(scene.image.depth for scene in scenes)
    stretch = np.exp(rng.normal(0, 0.025, (len(shown), 1)) + rng.normal(0, 0.012, (len(shown), 3)))
    stretch[mirrored, 0] *= -1
    return _stretched(Examples(pictures, shown, lenses, covered, truth, truth), stretch)


def _stretched(examples: Examples, stretch: np.ndarray) -> Examples:
    """Each scene scaled by its `stretch` (k, 3) along the camera's axes, and its truth too."""
    lenses, mirror = examples.lenses.copy(), np.sign(stretch)
    lenses[:, :2] *= stretch[:, 2:] / stretch[:, :2]
    lenses[:, 4] *= stretch[:, 2]
    growth = mirror[:, :, None] * mirror[:, None] * np.abs(stretch).mean(axis=1)[:, None, None]
    axes, points = examples.truth.axes * growth, examples.truth.points * stretch[:, None]
    truth = Shapes(axes.astype(np.float32), np.ascontiguousarray(points, np.float32))
    return replace(examples, lenses=lenses, truth=truth, shapes=truth)


def impossible(faces: Examples, mean_points: np.ndarray, rng: np.random.Generator) -> Examples:
    """`faces` under a wrong depth unit or focal length, where that makes them plainly no person's.

    They start near their noses, and count as no face.
    """
    factors = np.exp(rng.uniform(0.2, 0.9, len(faces)) * rng.choice((-1, 1), len(faces)))
    depths = np.where(rng.random(len(faces)) < 0.4, factors, 1)
    wrong = _stretched(faces, np.column_stack([factors, factors, depths]))
    chosen = []
    for true, factor, depth in zip(faces.truth, factors.tolist(), depths.tolist(), strict=True):
        span_mm, relief = Proportions.of(true.points.tolist(), true.axes[:, 2].tolist())
        # Nine tenths of the mistake must be enough, since the fit cannot measure more finely.
        seeming = Proportions(span_mm * factor**0.9, relief * (depth / factor) ** 0.9)
        squeezed = factor / depth < _NARROWEST  # a child is small in depth too
        chosen.append(squeezed or not seeming.human)
    started = near_noses(wrong[np.array(chosen, bool)], mean_points, rng)
    return replace(started, truth=Shapes(started.truth.axes, started.truth.points * np.nan))


def near_noses(examples: Examples, mean_points: np.ndarray, rng: np.random.Generator) -> Examples:
    """Start each example where a nose cascade, or at times a search for heads, might leave it."""
    count = len(examples)
    spread_mm = rng.choice((5, 10, 24), (count, 1), p=(0.4, 0.35, 0.25))
    noses_mm = examples.truth.points[:, PRONASALE] + spread_mm * rng.standard_normal((count, 3))
    for image, nose in zip(examples.images(), noses_mm, strict=True):
        u, v = nose[0] / nose[2] * image.fx + image.cx, nose[1] / nose[2] * image.fy + image.cy
        row, column = np.clip((round(v), round(u)), 0, np.subtract(image.depth.shape, 1))
        surface_mm = image.depth[row, column] * image.unit_mm
        if abs(surface_mm - nose[2]) < 60 and rng.random() < 0.7:
            nose *= surface_mm / nose[2]
    return examples.at(Shapes.facing_camera(noses_mm, mean_points))


def on_bumps(examples: Examples, mean_points: np.ndarray, rng: np.random.Generator) -> Examples:
    """Start each example on a random bump, such as a knuckle, an ear or a chin.

    A scene with no face is as good at any scale and any way up, which makes many scenes of one.
    """
    empty, lenses = np.isnan(examples.truth.points[:, 0, 0]), examples.lenses.copy()
    lenses[empty, 4] *= np.exp(rng.normal(0.05, 0.2, empty.sum()))
    examples = replace(examples, lenses=lenses)
    bumps_mm = np.array([_random_bump_mm(image, rng) for image in examples.images()])
    kept = np.isfinite(bumps_mm[:, 2])
    rolls_mm = np.zeros((kept.sum(), outputs_for(len(mean_points)).step.stop), np.float32)
    rolls_mm[:, 2] = rng.uniform(-np.pi, np.pi, kept.sum()) * LEVER_MM * empty[kept]
    upright = Shapes.facing_camera(bumps_mm[kept], mean_points)
    return examples[kept].at(upright.moved(rolls_mm))


def _random_bump_mm(image: RangeImage, rng: np.random.Generator) -> tuple[float, float, float]:
    """The nearest point of a random window, or NaN if the window is empty."""
    height, width = image.depth.shape
    side = max(1, int(min(height, width) * rng.uniform(0.02, 0.3)))
    top, left = rng.integers(height - side + 1), rng.integers(width - side + 1)
    # Holes wrap round to the far end.
    window = image.depth[top : top + side, left : left + side] - np.uint16(1)
    row, column = np.add(divmod(window.argmin(), side), (top, left))
    z = image.depth[row, column] * image.unit_mm or np.nan
    return (column - image.cx) / image.fx * z, (row - image.cy) / image.fy * z, z


def jittered(shapes: Shapes, jitter_mm: float, rng: np.random.Generator) -> Shapes:
    """Each shape turned, scaled, shifted and bent, by `jitter_mm` on average."""
    count, points = shapes.points.shape[:2]
    steps_mm = rng.standard_normal((count, outputs_for(points).step.stop), np.float32)
    growth_mm, shifts_mm = steps_mm[:, POSE_STEP - 1], steps_mm[:, POSE_STEP:]
    growth_mm *= 0.6
    shifts_mm[:] = 0.7 * (shifts_mm + np.tile(rng.standard_normal((count, 3)), points))
    steps_mm *= rng.exponential(jitter_mm, (count, 1))
    return shapes.moved(steps_mm)
