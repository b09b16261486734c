"""Who is in view, who was a moment ago, and which id each has."""

import math
from collections.abc import Iterator

from depthmark.detectors.budget import Budget
from depthmark.detectors.detector import Detector
from depthmark.detectors.face import APART_MM
from depthmark.detectors.fit.stage import Fit
from depthmark.detectors.on_surface import usual_error_mm
from depthmark.detectors.range_image import RangeImage
from depthmark.detectors.surface.fitting import View, fit_view
from depthmark.detectors.tracking.identity import Identity, change_mm
from depthmark.detectors.tracking.track import Track

REMEMBER_S = 0.8  # half a second of occlusion, and the frames in which the face is half hidden
CHECK_EVERY_S = 0.2

_CHECK_OVERDUE_S = 0.5  # then it is done whatever the budget
_SAME_PLACE_MM = 150.0


class Roster:
    """The tracks that are `present`, in order of id, and those that were `lost` lately."""

    def __init__(
        self, detector: Detector, budget: Budget, ids: Iterator[int], smooth: bool
    ) -> None:
        self.present: list[Track] = []
        self.lost: list[Track] = []
        self._detector, self._budget, self._ids, self._smooth = detector, budget, ids, smooth
        self._thresholds = detector.model.fit.thresholds
        self._always_view = any(detector.extras)

    def move_on(
        self, image: RangeImage, fits: list[Fit], time_s: float, elapsed_s: float | None
    ) -> list[Fit]:
        """Move each track to its new fit, or lose it. Returns the faces that must earn their id.

        After a gap, for which `elapsed_s` is None, that is all of them.
        """
        tracks, self.present, unproven = self.present, [], []
        for track, fit in zip(tracks, fits, strict=True):
            held = fit.log_odds > self._thresholds.keep and not self._is_taken(fit)
            if held and elapsed_s and self._is_same_person(image, track, fit, time_s, elapsed_s):
                track.move_to(fit, time_s, elapsed_s)
                self.present.append(track)
                continue
            self.lost.append(track)
            if fit.log_odds > self._thresholds.face:
                unproven.append(fit)
        if self.lost:
            self.lost = [track for track in self.lost if abs(time_s - track.seen_s) <= REMEMBER_S]
        return unproven

    def admit(self, image: RangeImage, fits: list[Fit], time_s: float) -> None:
        """Track new faces. Each takes the id of a lost one if place and shape agree."""
        for fit in fits:
            if self._is_taken(fit):
                continue
            self._budget.allows("surface", essential=True)
            view, nose_mm = self._view(image, fit), fit.shape.nose_mm
            near = [old for old in self.lost if math.dist(nose_mm, old.nose_mm) < _SAME_PLACE_MM]
            old = min(near, key=lambda old: old.identity.distance_to(view), default=None)
            is_back = old.identity.is_back(view) if old else False
            if is_back is None:
                continue  # it may be them, still half hidden: a later frame will tell
            if old and is_back:
                self.lost.remove(old)
                old.identity.add(view)
                known = old.id, old.identity, old.whole_face
            else:
                identity = Identity(self._detector.surface.metric, view)
                known = next(self._ids), identity, self._detector.whole_face(self._smooth)
            self.present.append(Track(*known, fit, view, time_s, time_s))
            self.present.sort(key=lambda track: track.id)

    def check_in_spare_time(self, image: RangeImage, time_s: float) -> None:
        """Check each face that has not been for a while. A doubt is left to the next frame."""
        for track in self.present:
            due = time_s - track.viewed_s >= CHECK_EVERY_S and not self._budget.exceeded
            if due and self._budget.allows("surface", reporting=len(self.present)):
                track.identity.holds_for(self._view(image, track.fit))
                track.viewed_s = time_s

    def _is_same_person(
        self, image: RangeImage, track: Track, fit: Fit, time_s: float, elapsed_s: float
    ) -> bool:
        """It fits the surface if an id depends on that, and otherwise as the budget allows."""
        changed_mm, track.view = change_mm(track.fit, fit, track.drift_mm(elapsed_s)), None
        overdue = time_s - track.viewed_s > _CHECK_OVERDUE_S
        urgent = changed_mm > track.identity.abrupt_mm or track.identity.doubted or overdue
        if not (urgent or self._always_view or track.identity.sketchy):
            return True
        if not self._budget.allows("surface", reporting=len(self.present) + 1, essential=urgent):
            return True
        track.view, track.viewed_s = self._view(image, fit), time_s
        return track.identity.holds_for(track.view, changed_mm / usual_error_mm(fit.errors_mm))

    def _view(self, image: RangeImage, fit: Fit) -> View:
        return fit_view(image, fit, self._detector.surface.fitter)

    def _is_taken(self, fit: Fit) -> bool:
        return any(math.dist(fit.shape.nose_mm, track.nose_mm) < APART_MM for track in self.present)
