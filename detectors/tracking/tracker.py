"""Faces from frame to frame."""

import math
from itertools import count

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.detectors.budget import Budget
from depthmark.detectors.detector import Detector
from depthmark.detectors.face import Face
from depthmark.detectors.fit.stage import Fit
from depthmark.detectors.range_image import RangeImage, range_image
from depthmark.detectors.search import Search
from depthmark.detectors.tracking.ids_by_place import IdsByPlace
from depthmark.detectors.tracking.roster import Roster
from depthmark.detectors.tracking.smoothing import Smoother
from depthmark.detectors.tracking.track import Track

SEARCH_EVERY_S = 0.15  # so that a newcomer is found within 200 ms

_LONGEST_STEP_S = 0.25  # after a longer gap between frames, someone else may be standing there
_USUAL_STEP_S = 1 / 30


class Tracker:
    """Follows the faces that one camera sees, and gives each person a lasting id.

    With a `budget_ms`, each frame's work goes to tracked faces, then to new ones, then to finer
    landmarks, then to the detector's extras, and stops when the time is up.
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
        ids = count(1)
        self._roster = Roster(self.detector, self._budget, ids, smooth)
        self._ids_by_place = IdsByPlace(ids)
        self._search: Search | None = None
        self._deferred: RangeImage | None = None
        self._time_s = self._searched_s = -math.inf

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
        image, roster = range_image(depth, camera), self._roster
        elapsed_s, continuous = self._advance_clock(float(time_s))

        coarse = self._follow(image, elapsed_s)
        held = [fit for fit in coarse if fit.log_odds > self.detector.model.fit.thresholds.keep]
        missing = not held or len(held) < len(coarse) or bool(roster.lost)
        defer = defer and not missing and (self._search is None or self._search.done)
        newcomers = [] if defer else self._look_for_noses(image, held, missing)
        fine = self._refined(image, coarse)

        unproven = roster.move_on(image, fine, self._time_s, elapsed_s if continuous else None)
        roster.admit(image, newcomers + unproven, self._time_s)
        self._deferred = image if defer else None
        if not defer:
            self._use_spare_time(image)
        return self._report(image, camera, elapsed_s)

    def catch_up(self) -> None:
        """Do what the last update deferred, in the rest of its budget. Its `depth` must be intact.

        Newcomers that this finds are reported by the next update.
        """
        image, self._deferred = self._deferred, None
        if image is not None:
            self._budget.resume()
            held = [track.fit for track in self._roster.present]
            newcomers = self._look_for_noses(image, held, missing=False)
            self._roster.admit(image, newcomers, self._time_s)
            self._use_spare_time(image)
            self._budget.finish()

    def _advance_clock(self, time_s: float) -> tuple[float, bool]:
        """The time since the last frame, or a usual one's, and whether this frame follows it."""
        elapsed_s, self._time_s = time_s - self._time_s, time_s
        continuous = 0 <= elapsed_s <= _LONGEST_STEP_S
        return elapsed_s if continuous and elapsed_s > 1e-4 else _USUAL_STEP_S, continuous

    def _follow(self, image: RangeImage, elapsed_s: float) -> list[Fit]:
        """The coarse fit of every tracked face, from where it was heading."""
        stages, tracks = self.detector.model.fit, self._roster.present
        if not tracks:
            return []
        self._budget.allows("pose", len(tracks), essential=True)
        fits = [
            stages.advance(image, stages.resume_from(track.fit.shape), track.drift_mm(elapsed_s))
            for track in tracks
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

    def _use_spare_time(self, image: RangeImage) -> None:
        """Search for faces that show no nose, then check that each face is who it was."""
        if not self._search:  # so that most frames do nothing but follow
            return
        if self._search.falling_back:
            noses_mm = (track.nose_mm for track in self._roster.present)
            newcomers = self._search.resume(image, noses_mm, self._budget, fallback=True)
            self._roster.admit(image, newcomers, self._time_s)
        self._roster.check_in_spare_time(image, self._time_s)

    def _report(self, image: RangeImage, camera: Camera, elapsed_s: float) -> list[Face]:
        """Every face's landmarks, and then as much of the extras as there is time for."""
        tracks = self._roster.present
        self._budget.allows("report", len(tracks), essential=True)
        faces = [self._landmarks(track, image, camera, elapsed_s) for track in tracks]
        for face, track in zip(faces, tracks, strict=True):
            track.add_extras(face, image, camera, self._budget)
        self._budget.finish()
        return faces

    def _landmarks(self, track: Track, image: RangeImage, camera: Camera, elapsed_s: float) -> Face:
        fit = self.detector.completed(image, track.fit, new=track.smoother is None)
        if track.smoother is None:
            track.smoother = Smoother(fit.shape)
        elif self._smooth:
            fit = fit.at(track.smoother(fit.shape, fit.errors_mm, elapsed_s))
        return self.detector.report(track.id, fit, image, camera)
