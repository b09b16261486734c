"""The search for faces that are not known yet, in steps that can be spread over frames."""

import math
from collections.abc import Generator, Iterable, Iterator
from itertools import pairwise

from depthmark.detectors.budget import Budget
from depthmark.detectors.cascades import find_heads, find_noses, rough_landmarks, support_for
from depthmark.detectors.face import APART_MM, PRONASALE
from depthmark.detectors.fit.model import KNOWN_FACE
from depthmark.detectors.fit.shape import drawn_to
from depthmark.detectors.fit.stage import Fit
from depthmark.detectors.model import Model
from depthmark.detectors.proportions import Proportions
from depthmark.detectors.range_image import RangeImage

MOST_FACES = 16

_BANDS = 4
_MOST_IDLE_FRAMES = 3
_GLANCES_A_STEP = 6
_ROUGH_START = 1.0  # in log odds: what a glance may lose by starting far from the nose

Point = list[float]
Step = tuple[str, int]  # its name in the budget, and how many candidates it is for


class Search:
    """One sweep of the frame: noses first, then the fallback to any other head-like surface."""

    def __init__(self, model: Model, image: RangeImage, in_bands: bool) -> None:
        self._model, self._image = model, image
        self._noses_mm: list[Point] = []
        self._found: list[Fit] = []
        self.falling_back = False
        self._idle_frames = 0
        self._steps = self._sweep(_BANDS if in_bands else 1)
        self._next: Step | None = next(self._steps)

    @property
    def done(self) -> bool:
        return self._next is None

    def resume(
        self, image: RangeImage, noses_mm: Iterable[Point], budget: Budget, *, fallback: bool
    ) -> list[Fit]:
        """Go on in `image`, away from the known `noses_mm`, and return the new faces.

        It stops when the `budget` does or, unless `fallback` is true, after the noses.
        """
        self._image, self._noses_mm, self._found = image, list(noses_mm), []
        if self.falling_back and not fallback:
            return []
        # However small the budget, the search must creep on, or nobody would ever be found.
        self._idle_frames += 1
        while self._next and (fallback or not self.falling_back):
            starved = self._idle_frames > (_MOST_IDLE_FRAMES if self._noses_mm else 0)
            if not budget.allows(*self._next, reporting=len(self._noses_mm), essential=starved):
                break
            self._next, self._idle_frames = next(self._steps, None), 0
        return self._found

    def _sweep(self, bands: int) -> Iterator[Step]:
        """Yields each step before it does it."""
        for start, stop in pairwise(range(bands + 1)):
            yield f"noses in band {start}", 1  # a band costs by what is in it
            if bands == 1:
                self._image.prefetch()
            height = self._image.shape[0]
            rows = height * start // bands, height * stop // bands
            noses = find_noses(self._image, self._model.cascades, rows)
            yield from self._examine(noses[:, :3].tolist())
        self.falling_back = True
        yield "heads", 1
        if heads_mm := self._new(find_heads(self._image, self._model.cascades).tolist()):
            # A head's middle can be far from its nose, so a first glance only moves closer.
            yield "glance", len(heads_mm)
            least = self._model.fit.thresholds.on_the_way[0] - _ROUGH_START
            likely = (fit for fit in self._glance(heads_mm) if fit.log_odds > least)
            yield from self._examine([fit.shape.nose_mm for fit in likely])

    def _examine(self, candidates_mm: list[Point]) -> Iterator[Step]:
        while candidates_mm := self._new(candidates_mm):
            some_mm = candidates_mm[:_GLANCES_A_STEP]
            del candidates_mm[:_GLANCES_A_STEP]
            yield "glance", len(some_mm)
            for glance in sorted(self._glance(some_mm), key=lambda fit: -fit.log_odds):
                if self._is_new(glance.shape.nose_mm):
                    fit = yield from self._fit(glance)
                    if fit and self._is_new(fit.shape.nose_mm):
                        self._found.append(fit)
                        self._noses_mm.append(fit.shape.nose_mm)

    def _glance(self, noses_mm: list[Point]) -> list[Fit]:
        stages = self._model.fit
        return [stages.advance(self._image, stages.start_at(nose_mm)) for nose_mm in noses_mm]

    def _fit(self, fit: Fit) -> Generator[Step, None, Fit | None]:
        """The rest of the stages, and then the sub-region search. None if it is no face."""
        stages, cascades = self._model.fit, self._model.cascades
        thresholds = stages.thresholds
        while fit.remaining:
            if not thresholds.let_on(fit):
                return None
            if thresholds.steered and fit.remaining == KNOWN_FACE:
                yield "sub-regions", 1
                hits_mm = rough_landmarks(self._image, cascades, fit.shape.points[PRONASALE])
                fit.shape = drawn_to(fit.shape, hits_mm)
            yield fit.remaining[0], 1
            fit = stages.advance(self._image, fit)
        points_mm, inward = fit.shape.points.tolist(), fit.shape.axes[:, 2].tolist()
        hopeful = fit.log_odds + thresholds.credit(support=1) > thresholds.face
        if not (hopeful and Proportions.of(points_mm, inward).human):
            return None
        if not thresholds.steered:
            yield "sub-regions", 1
            fit.log_odds += thresholds.credit(support_for(self._image, cascades, fit.shape.points))
        return fit if fit.log_odds > thresholds.face else None

    def _is_new(self, nose_mm: Point) -> bool:
        """Whether a candidate could be on a further face."""
        apart = all(math.dist(nose_mm, known_mm) > APART_MM for known_mm in self._noses_mm)
        return apart and nose_mm[2] > 0 and len(self._noses_mm) < MOST_FACES

    def _new(self, candidates_mm: list[Point]) -> list[Point]:
        return list(filter(self._is_new, candidates_mm))
