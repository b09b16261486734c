"""How well signatures tell people apart, and ids keep to one person."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import roc_curve
from sklearn.preprocessing import normalize

from depthmark.calibration import Camera
from depthmark.detectors import Detector, Tracker
from depthmark.tools.accuracy.surface.expressions import SENSORS
from depthmark.tools.accuracy.surface.sightings import Group, Sightings
from depthmark.tools.training.surface.sittings import Studio

_ENROLLED, _FUSED = 3, 5
_RARELY = 0.001
_PLACE_MM = 870.0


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
    """How often another frame of the same person takes over an id, a stranger's, and the likest's.

    There are `trials` for each pair of people, in each order.
    """
    for before, (when, gap_s) in product((1, _FUSED), (("At once", 1 / 30), ("After 0.5 s", 0.5))):
        shares = np.zeros((len(seen.people),) * 2)
        for (i, first), (j, second) in product(enumerate(seen.people), repeat=2):
            detector, count = seen.detector_for(first, second), trials * (4 if i == j else 1)
            for _ in range(count):
                earlier = rng.choice(seen.of(first), before, replace=False)
                later = rng.choice(np.setdiff1d(seen.of(second), earlier))
                shares[i, j] += _keeps_id(Tracker(detector), seen, [*earlier, later], gap_s) / count
        strangers = (shares + shares.T)[np.triu_indices(len(shares), 1)] / 2
        figures = shares.diagonal().mean(), strangers.mean(), strangers.max()
        yield [when, str(before), *(f"{share:.1%}" for share in figures)]


def _keeps_id(tracker: Tracker, seen: Sightings, sightings: list[int], gap_s: float) -> bool:
    """Whether the last of `sightings`, `gap_s` late, has the id of the one before."""
    times_s = np.arange(len(sightings)) / 30
    times_s[-1] = times_s[-2] + gap_s
    *_, old, new = (
        {face.id for face in tracker.update(*_in_one_place(seen, sighting), time_s)}
        for sighting, time_s in zip(sightings, times_s, strict=True)
    )
    return bool(old & new)


def _in_one_place(seen: Sightings, sighting: int) -> tuple[np.ndarray, Camera]:
    """That frame with its nose straight ahead at one distance, by a camera that keeps its size."""
    frame, nose = seen.frames[sighting], seen.faces[sighting].landmarks["pronasale"]
    depth_mm, zoom = frame.depth * frame.camera.depth_unit_mm, _PLACE_MM / nose.xyz[2]
    moved_mm = np.where(depth_mm > 0, depth_mm + _PLACE_MM - nose.xyz[2], 0)
    return moved_mm, Camera(frame.camera.fx * zoom, frame.camera.fy * zoom, *nose.uv)


def simulated_rates(
    detector: Detector, studio: Studio, people: int, seed: int
) -> Iterator[list[str]]:
    """A laser scan is enrolled. Each view has any pose, expression, hair and glasses."""
    rng = np.random.default_rng(seed)
    kinds = ["laser", *SENSORS]
    signatures = np.full((len(kinds), people, detector.surface.metric.embedding.shape[1]), np.nan)
    for number in range(people):
        person = studio.population.person(rng, variety=0)
        for row, kind in enumerate(kinds):
            sitting = studio.sitting(person, rng, kind)
            for face in detector.detect(sitting.depth, sitting.camera)[:1]:
                signatures[row, number] = face.signature
    gallery, enrolled = signatures[0], np.isfinite(signatures[0, :, 0])
    for kind, probes in zip(SENSORS, signatures[1:], strict=True):
        found = enrolled & np.isfinite(probes[:, 0])
        likenesses, genuine = probes[found] @ gallery[enrolled].T, np.eye(people, dtype=bool)
        yield [kind, str(found.sum()), *rates(likenesses, genuine[found][:, enrolled])]


def simulated_ids(
    detector: Detector, studio: Studio, trials: int, seed: int
) -> Iterator[list[str]]:
    """As `kept_ids` after 0.5 s and three frames. The stranger has the same hair and glasses."""
    rng = np.random.default_rng(seed)
    for kind in SENSORS:
        kept: tuple[list[bool], list[bool]] = [], []
        for occasion in range(seed, seed + trials):
            people = [studio.population.person(rng, variety=0) for _ in range(2)]
            before = [studio.sitting(people[0], rng, kind, occasion) for _ in range(3)]
            for outcomes, person in zip(kept, people, strict=True):
                tracker, after = Tracker(detector), studio.sitting(person, rng, kind, occasion)
                *_, old, new = (
                    tracker.update(sitting.depth, sitting.camera, time_s)
                    for sitting, time_s in zip([*before, after], (0, 0.03, 0.06, 0.56), strict=True)
                )
                if old and new:
                    outcomes.append(old[0].id == new[0].id)
        yield [kind, *(f"{np.mean(outcomes):.0%}" for outcomes in kept)]
