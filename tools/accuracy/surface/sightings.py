"""Real people's frames, as models that have not seen those people describe them."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from depthmark.detectors import Detector, Model
from depthmark.detectors.model import shipped_model
from depthmark.detectors.range_image import range_image
from depthmark.detectors.surface import layout as at
from depthmark.detectors.surface.fitting import fit_view
from depthmark.detectors.surface.model import Metric
from depthmark.detectors.surface.portrait import Portrait
from depthmark.tools.accuracy.outcomes import unadapted
from depthmark.tools.labels import labelled_frames
from depthmark.tools.training.surface.metric import adapted

Group = Sequence[int] | np.ndarray  # some sightings of one person


class Sightings:
    """The nearest face in each frame of a labelled folder, with its `subjects` (v,) and `turns`.

    Where the shipped models `learnt` from the folder, the landmarks are those from simulation
    alone, and any two people are compared by a metric that was adapted to the others alone.
    """

    def __init__(self, folder: Path, model: Model) -> None:
        labelled = list(labelled_frames(folder))
        self.learnt = any(shipped_model().has_learnt_from(one.frame.depth) for one in labelled)
        self.detector = detector = Detector(unadapted(model) if self.learnt else model)
        self.frames, self.faces, self._views, subjects = [], [], [], []
        for one in labelled:
            image = range_image(one.frame.depth, one.frame.camera)
            for fit in detector.fits(image)[:1]:
                self.frames.append(one.frame)
                self.faces.append(detector.report(1, fit, image, one.frame.camera))
                self._views.append(fit_view(image, fit, detector.surface.fitter))
                subjects.append(one.subject)
        self.subjects, self.people = np.array(subjects), sorted(set(subjects))
        self.turns = np.array([face.turn for face in self.faces])
        self.unfound = len(labelled) - len(subjects)
        self._metric_without = cache(self._adapted_without)

    def of(self, person: str) -> np.ndarray:
        """That person's sightings, the most frontal first."""
        own = np.flatnonzero(self.subjects == person)
        return own[np.argsort(self.turns[own])]

    def signature(self, group: Group, against: str) -> np.ndarray:
        """That of a `group`, fused as a tracker would, for comparing with another person's."""
        metric = self._metric_for(self.subjects[group[0]], against)
        portrait = Portrait(metric, self._views[group[0]])
        for sighting in group[1:]:
            portrait.add(self._views[sighting])
        return portrait.signature

    def detector_for(self, person: str, other: str) -> Detector:
        """One that knows neither."""
        surface = self.detector.surface.with_metric(self._metric_for(person, other))
        return Detector(self.detector.model, surface=surface)

    def _metric_for(self, person: str, other: str) -> Metric:
        """Two people are always left out, so that each metric has learnt as much."""
        other = other if other != person else self.people[self.people.index(person) - 1]
        return self._metric_without(frozenset((person, other)))

    def _adapted_without(self, people: frozenset[str]) -> Metric:
        metric, others = self.detector.surface.metric, ~np.isin(self.subjects, list(people))
        if not self.learnt:
            return metric
        identities = np.array([view.estimate[at.IDENTITY] for view in self._views])
        return adapted(metric, identities[others], self.subjects[others])
