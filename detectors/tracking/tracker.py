"""Faces from frame to frame."""

import math
from dataclasses import dataclass
from itertools import count

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.detectors.budget import Budget
from depthmark.detectors.detector import Detector
from depthmark.detectors.face import APART_MM, Face
from depthmark.detectors.fit.stage import STILL, Fit, Vector
from depthmark.detectors.range_image import RangeImage, range_image
from depthmark.detectors.search import Search
from depthmark.detectors.tracking.ids_by_place import IdsByPlace
from depthmark.detectors.tracking.likeness import Likeness
from depthmark.detectors.tracking.smoothing import Smoother

SEARCH_EVERY_S = 0.12  # so that a newcomer is found within 200 ms
REMEMBER_S = 0.8  # half a second of occlusion, and the frames in which the face is half hidden

_LONGEST_STEP_S = 0.25  # after a longer gap between frames, someone else may be standing there
_SAME_PLACE_MM = 150.0
_MOMENTUM = 0.7  # the share of its last speed that a face is expected to keep


@dataclass(slots=True, eq=False)
class _Track:
    id: int
    fit: Fit
    seen_s: float
    likeness: Likeness
    likeness_s: float = -math.inf
    smoother: Smoother | None = None
    velocity_mm_s: Vector = STILL

    @property
    def nose_mm(self) -> list[float]:
        return self.fit.shape.nose_mm

    def drift_mm(self, elapsed_s: float) -> Vector:
        x, y, z = self.velocity_mm_s
        return x * elapsed_s, y * elapsed_s, z * elapsed_s

    def move_to(self, fit: Fit, time_s: float, elapsed_s: float) -> None:
        (x, y, z), (old_x, old_y, old_z) = fit.shape.nose_mm, self.nose_mm
        rate = _MOMENTUM / elapsed_s
        self.velocity_mm_s = (x - old_x) * rate, (y - old_y) * rate, (z - old_z) * rate
        self.fit, self.seen_s = fit, time_s


class Tracker:
    """Follows the faces that one camera sees, and gives each a lasting id.

    With a `budget_ms`, each frame's work goes to tracked faces, then to new ones, then to finer
    landmarks, and stops when the time is up.
    """

    def __init__(
        self,
        detector: Detector | None = None,
        *,
        smooth: bool = True,
        budget_ms: float | None = None,
    ) -> None:
        self.detector = detector or Detector()
        self._smooth, self._budget_ms, self._budget = smooth, budget_ms, Budget()
        self._thresholds = self.detector.model.fit.thresholds
        self._ids = count(1)
        self._tracks: list[_Track] = []
        self._lost: list[_Track] = []
        self._search: Search | None = None
        self._deferred: RangeImage | None = None
        self._time_s = self._searched_s = -math.inf
        self._ids_by_place = IdsByPlace(self._ids)

    @property
    def over_budget(self) -> bool:
        """Whether the last update ran out of time."""
        return self._budget.exceeded

    def update(
        self, depth: np.ndarray, camera: Camera, time_s: float, *, defer: bool = False
    ) -> list[Face]:
        """The faces in `depth` (h, w), which was taken at `time_s` on any clock, in order of id.

        With `defer`, routine work that the known faces need not wait for is left to `catch_up`.
        """
        if not math.isfinite(time_s):
            raise InputError(f"time_s must be a number of seconds, not {time_s}")
        if self.detector.method == "cascade":
            return self._ids_by_place.identified(self.detector.detect(depth, camera), time_s)
        self._budget.start(self._budget_ms)
        image = range_image(depth, camera)
        elapsed_s, self._time_s = time_s - self._time_s, float(time_s)
        continuous = 0 <= elapsed_s <= _LONGEST_STEP_S
        elapsed_s = float(elapsed_s) if continuous and elapsed_s > 1e-4 else 1 / 30

        followed = self._follow(image, elapsed_s)
        held = [fit for fit in followed if fit.log_odds > self._thresholds.keep]
        missing = not held or len(held) < len(followed) or bool(self._lost)
        defer = defer and not missing and (self._search is None or self._search.done)
        newcomers = [] if defer else self._look_for_noses(image, held, missing)
        newcomers += self._accept(self._refined(image, followed), elapsed_s, continuous)
        self._lost = [track for track in self._lost if abs(time_s - track.seen_s) <= REMEMBER_S]
        self._admit(image, newcomers)
        self._deferred = image if defer else None
        if not defer:
            self._use_spare_time(image)
        self._budget.allows("report", len(self._tracks), essential=True)
        faces = [self._report(track, image, camera, elapsed_s) for track in self._tracks]
        self._budget.finish()
        return faces

    def catch_up(self) -> None:
        """Do what the last update deferred, in the rest of its budget. Its `depth` must be intact.

        Newcomers that this finds are reported by the next update.
        """
        image, self._deferred = self._deferred, None
        if image is not None:
            self._budget.resume()
            held = [track.fit for track in self._tracks]
            self._admit(image, self._look_for_noses(image, held, missing=False))
            self._use_spare_time(image)
            self._budget.finish()

    def _follow(self, image: RangeImage, elapsed_s: float) -> list[Fit]:
        """The coarse fit of every tracked face, from where it was heading."""
        if not self._tracks:
            return []
        stages, budget, faces = self.detector.model.fit, self._budget, len(self._tracks)
        budget.allows("pose", faces, essential=True)
        fits = [
            stages.advance(image, stages.resume_from(track.fit.shape), track.drift_mm(elapsed_s))
            for track in self._tracks
        ]
        return self._refined(image, fits, leaving=1)

    def _refined(self, image: RangeImage, fits: list[Fit], leaving: int = 0) -> list[Fit]:
        """Take `fits` on together, as far as the budget allows, `leaving` their last stages."""
        stages = self.detector.model.fit
        while (most := max((len(fit.remaining) for fit in fits), default=0)) > leaving:
            behind = [i for i, fit in enumerate(fits) if len(fit.remaining) == most]
            name = fits[behind[0]].remaining[0]
            if not self._budget.allows(name, len(behind), reporting=len(fits)):
                break
            for i in behind:
                fits[i] = stages.advance(image, fits[i])
        return fits

    def _look_for_noses(self, image: RangeImage, held: list[Fit], missing: bool) -> list[Fit]:
        """Go on with the search, or start one if it is time or a face is `missing`."""
        if not self._search or self._search.done:
            if not missing and abs(self._time_s - self._searched_s) < SEARCH_EVERY_S:
                self._search = None
                return []
            self._search = Search(self.detector.model, image, in_bands=self._budget.limited)
            self._searched_s = self._time_s
        noses_mm = (fit.shape.nose_mm for fit in held)
        return self._search.resume(image, noses_mm, self._budget, fallback=False)

    def _accept(self, fits: list[Fit], elapsed_s: float, continuous: bool) -> list[Fit]:
        """Move each track to its new fit, or lose it. Returns the faces that must earn their id."""
        tracks, self._tracks, unproven = self._tracks, [], []
        for track, fit in zip(tracks, fits, strict=True):
            if (
                continuous
                and fit.log_odds > self._thresholds.keep
                and not self._is_taken(fit.shape.nose_mm)
            ):
                track.move_to(fit, self._time_s, elapsed_s)
                self._tracks.append(track)
                continue
            self._lost.append(track)
            if fit.log_odds > self._thresholds.face:
                unproven.append(fit)
        return unproven

    def _is_taken(self, nose_mm: list[float]) -> bool:
        return any(math.dist(nose_mm, track.nose_mm) < APART_MM for track in self._tracks)

    def _admit(self, image: RangeImage, fits: list[Fit]) -> None:
        for fit in fits:
            if not self._is_taken(fit.shape.nose_mm):
                self._tracks.append(self._new_track(image, fit))
                self._tracks.sort(key=lambda track: track.id)

    def _new_track(self, image: RangeImage, fit: Fit) -> _Track:
        """It takes the id of a lost face if place and shape agree."""
        nose_mm = fit.shape.nose_mm
        likeness = Likeness(self.detector.model.fit.pose.patches)
        likeness.add(image, fit)
        differences = {
            track: track.likeness.difference(likeness)
            for track in self._lost
            if math.dist(nose_mm, track.nose_mm) < _SAME_PLACE_MM
        }
        alike = min(differences, key=differences.__getitem__, default=None)
        if alike and differences[alike] < 1:
            self._lost.remove(alike)
            face_id, likeness = alike.id, alike.likeness
        else:
            face_id = next(self._ids)
        return _Track(face_id, fit, self._time_s, likeness, self._time_s)

    def _use_spare_time(self, image: RangeImage) -> None:
        """Search for faces that show no nose, then refresh what is known of each face's surface."""
        if self._search and self._search.falling_back:
            noses_mm = (track.nose_mm for track in self._tracks)
            self._admit(image, self._search.resume(image, noses_mm, self._budget, fallback=True))
        for track in self._tracks:
            due = self._time_s - track.likeness_s >= SEARCH_EVERY_S and not self._budget.exceeded
            if due and self._budget.allows("likeness", reporting=len(self._tracks)):
                track.likeness.add(image, track.fit)
                track.likeness_s = self._time_s

    def _report(self, track: _Track, image: RangeImage, camera: Camera, elapsed_s: float) -> Face:
        fit = self.detector.with_point_sets(image, track.fit, new=track.smoother is None)
        if track.smoother is None:
            track.smoother = Smoother(fit.shape)
        elif self._smooth:
            shape = track.smoother(fit.shape, fit.errors_mm, elapsed_s)
            fit = Fit(
                shape, (), fit.log_odds, fit.errors_mm, fit.hidden, error_terms=fit.error_terms
            )
        return self.detector.report(track.id, fit, image, camera)
