"""How well signatures tell people apart, and ids keep to one person."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import roc_curve
from sklearn.preprocessing import normalize

from depthmark.detectors import Detector, Tracker
from depthmark.tools.accuracy.surface.sightings import Group, Sightings
from depthmark.tools.training.surface.sittings import Studio

_ENROLLED, _FUSED = 3, 5
_RARELY = 0.001
_SAME_PLACE_MM = 30.0
_PROBING = ("laser", "time-of-flight", "stereo", "soft stereo")


def rates(likenesses: np.ndarray, genuine: np.ndarray) -> list[str]:
    """For probes by people (p, e): rank 1, equal error, acceptance at 0.1% false and its limit."""
    false, true, limits = roc_curve(genuine.ravel(), likenesses.ravel(), drop_intermediate=False)
    equal, strict = np.abs(false + true - 1).argmin(), np.flatnonzero(false <= _RARELY)[-1]
    rank_1 = np.mean(likenesses.argmax(axis=1) == genuine.argmax(axis=1))
    error = (false[equal] + 1 - true[equal]) / 2
    return [f"{rank_1:.1%}", f"{error:.1%}", f"{true[strict]:.1%}", f"{limits[strict]:.3f}"]


def real_rates(seen: Sightings, rng: np.random.Generator) -> Iterator[list[str]]:
    """Each person's most frontal frames are enrolled, and the others identified."""
    alone = _probes(seen)
    yield ["One frame", *rates(*_compared(seen, alone))]
    others = [seen.of(person)[_ENROLLED:] for person in seen.people]
    fused = [rng.choice(own, _FUSED, replace=False) for own in others for _ in range(100)]
    yield ["Five frames, fused", *rates(*_compared(seen, fused))]
    qualities = np.array([seen.faces[i].quality for (i,) in alone])
    for title, half in (("better", np.greater), ("worse", np.less_equal)):
        some = [alone[i] for i in np.flatnonzero(half(qualities, np.median(qualities)))]
        yield [f"One frame, of the {title} half by `quality`", *rates(*_compared(seen, some))]


def predictions(seen: Sightings) -> Iterator[tuple[str, str]]:
    """How well each of a view's figures ranks its likeness to the person's enrolment."""
    probes = _probes(seen)
    likenesses, genuine = _compared(seen, probes)
    for name in ("quality", "turn", "confidence"):
        figures = [getattr(seen.faces[i], name) for (i,) in probes]
        yield f"`{name}`", f"{spearmanr(figures, likenesses[genuine]).statistic:.2f}"


def _probes(seen: Sightings) -> list[Group]:
    return [[i] for person in seen.people for i in seen.of(person)[_ENROLLED:]]


def _compared(seen: Sightings, probes: Sequence[Group]) -> tuple[np.ndarray, np.ndarray]:
    """The likeness (p, e) of each probe to each person, and which pairs are of one person."""
    templates = {
        (person, other): normalize([sum(seen.signature([i], other) for i in enrolled)])[0]
        for person, other in product(seen.people, repeat=2)
        for enrolled in [seen.of(person)[:_ENROLLED]]
    }
    subjects = seen.subjects[[probe[0] for probe in probes]]
    likenesses = [
        [seen.signature(probe, person) @ templates[person, subject] for person in seen.people]
        for probe, subject in zip(probes, subjects, strict=True)
    ]
    return np.array(likenesses), subjects[:, None] == seen.people


def kept_ids(seen: Sightings, trials: int, rng: np.random.Generator) -> Iterator[list[str]]:
    """How often another frame of the same person, and a stranger's, takes over an id."""
    for before, (when, gap_s) in product((1, _FUSED), (("At once", 1 / 30), ("After 0.5 s", 0.5))):
        shares = [
            np.mean([_keeps_id(seen, before, gap_s, same, rng) for _ in range(trials)])
            for same in (True, False)
        ]
        yield [when, str(before), *(f"{share:.1%}" for share in shares)]


def _keeps_id(
    seen: Sightings, before: int, gap_s: float, same: bool, rng: np.random.Generator
) -> bool:
    """The later frame is one whose nose is in the same place as the last of those `before` it."""
    noses_mm = np.array([face.landmarks["pronasale"].xyz for face in seen.faces])
    choices = np.empty(0, int)
    while not len(choices):
        earlier = rng.choice(seen.of(person := rng.choice(seen.people)), before, replace=False)
        near = np.linalg.norm(noses_mm - noses_mm[earlier[-1]], axis=1) < _SAME_PLACE_MM
        choices = np.setdiff1d(np.flatnonzero(near & ((seen.subjects == person) == same)), earlier)
    later = rng.choice(choices)
    tracker = Tracker(seen.detector_for(person, seen.subjects[later]))
    times_s = [*np.arange(before) / 30, (before - 1) / 30 + gap_s]
    *_, old, new = (
        {face.id for face in tracker.update(seen.frames[i].depth, seen.frames[i].camera, time_s)}
        for i, time_s in zip([*earlier, later], times_s, strict=True)
    )
    return bool(old & new)


def simulated_rates(
    detector: Detector, studio: Studio, people: int, seed: int
) -> Iterator[list[str]]:
    """A laser scan is enrolled. Each view has any pose, expression, hair and glasses."""
    rng = np.random.default_rng(seed)
    kinds = ["laser", *_PROBING]
    signatures = np.full((len(kinds), people, detector.surface.metric.embedding.shape[1]), np.nan)
    for number in range(people):
        person = studio.population.person(rng, variety=0)
        for row, kind in enumerate(kinds):
            sitting = studio.sitting(person, rng, kind)
            for face in detector.detect(sitting.depth, sitting.camera)[:1]:
                signatures[row, number] = face.signature
    gallery, enrolled = signatures[0], np.isfinite(signatures[0, :, 0])
    for kind, probes in zip(_PROBING, signatures[1:], strict=True):
        found = enrolled & np.isfinite(probes[:, 0])
        likenesses, genuine = probes[found] @ gallery[enrolled].T, np.eye(people, dtype=bool)
        yield [kind, str(found.sum()), *rates(likenesses, genuine[found][:, enrolled])]


def simulated_ids(
    detector: Detector, studio: Studio, trials: int, seed: int
) -> Iterator[list[str]]:
    """As `kept_ids` after 0.5 s, by sensor. The stranger has the same hair and glasses."""
    rng = np.random.default_rng(seed)
    for kind in _PROBING:
        kept: tuple[list[bool], list[bool]] = [], []
        for occasion in range(seed, seed + trials):
            first, stranger = (studio.population.person(rng, variety=0) for _ in range(2))
            before, *later = (
                studio.sitting(p, rng, kind, occasion) for p in (first, first, stranger)
            )
            for outcomes, after in zip(kept, later, strict=True):
                tracker = Tracker(detector)
                old = tracker.update(before.depth, before.camera, 0)
                if old and (new := tracker.update(after.depth, after.camera, 0.5)):
                    outcomes.append(old[0].id == new[0].id)
        yield [kind, *(f"{np.mean(outcomes):.0%}" for outcomes in kept)]
