"""From a head model to a surface model, step by step."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from depthmark.calibration import Camera
from depthmark.detectors import Detector
from depthmark.detectors.range_image import range_image
from depthmark.detectors.surface import layout as at
from depthmark.detectors.surface.fitting import Fitter, View, fit_view, fitter_for
from depthmark.detectors.surface.model import SurfaceModel
from depthmark.tools.labels import LabelledFrame
from depthmark.tools.progress import progress_bars
from depthmark.tools.simulation.head_model import HeadModel
from depthmark.tools.training.surface.metric import adapted, train_metric
from depthmark.tools.training.surface.modes import Shapes, moving_modes
from depthmark.tools.training.surface.readout import (
    NO_READOUT,
    read_out,
    targets,
    train_actions,
    train_readout,
)
from depthmark.tools.training.surface.sittings import Sitting, Studio
from depthmark.tools.training.surface.topology import face_topology

_VERTICES = 2000
_OCCASIONS, _VIEWS_AN_OCCASION = 2, 2
_FOUND_MM = 20.0


class Examples(NamedTuple):
    """For v views: their occasions, their CLUES, the READOUTS wanted, and which are neutral."""

    occasions: np.ndarray
    clues: np.ndarray
    wanted: np.ndarray
    neutral: np.ndarray


def train_surface(heads: HeadModel, detector: Detector, people: int, seed: int) -> SurfaceModel:
    """The model that that many simulated `people` teach, whose landmarks `detector` finds."""
    studio, (vertices, triangles) = Studio(heads), face_topology(heads, _VERTICES)
    moving, rng = moving_modes(heads), np.random.default_rng(seed)
    crowd_mm = np.array([studio.person(rng).vertices[vertices] for _ in range(people // 3)])
    shapes = Shapes(crowd_mm, heads.expression[:, vertices], moving, triangles)
    modes = shapes.modes(one for _, one in _sittings(studio, vertices, people // 16, seed))
    fitter = fitter_for(modes, *NO_READOUT.layers())
    examples = _examples(_sittings(studio, vertices, people, seed), shapes, detector, fitter)

    readout = train_readout(modes, examples.clues, examples.wanted, seed)
    estimates, errors = read_out(readout, examples.clues, examples.wanted)
    names = [heads.expression_names[i] for i in moving]
    actions = train_actions(names, estimates, errors, examples.neutral)
    metric = train_metric(estimates, errors, examples.occasions // _OCCASIONS, examples.occasions)
    return SurfaceModel(modes, readout, actions, metric)


def adapted_to(
    model: SurfaceModel, detector: Detector, frames: Iterable[LabelledFrame]
) -> SurfaceModel:
    """`model`, allowing for how the views of each real subject of `frames` differ."""
    views = [
        (one.subject, view.estimate[at.IDENTITY])
        for one in frames
        if (view := nearest_view(one.frame.depth, one.frame.camera, detector, model.fitter))
    ]
    subjects, identities = map(np.array, zip(*views, strict=True))
    return model.with_metric(adapted(model.metric, identities, subjects))


def nearest_view(
    depth: np.ndarray, camera: Camera, detector: Detector, fitter: Fitter
) -> View | None:
    """That of the nearest face in `depth` (h, w), if there is one."""
    image = range_image(depth, camera)
    return next((fit_view(image, fit, fitter) for fit in detector.fits(image)), None)


def _sittings(
    studio: Studio, vertices: np.ndarray, people: int, seed: int
) -> Iterator[tuple[int, Sitting]]:
    """Each occasion's number, and a sitting whose person has only the mesh's `vertices` (n,)."""
    with progress_bars() as bars:
        for number in bars.track(range(people), description="Photographing"):
            rng = np.random.default_rng([seed, number])
            person = studio.person(rng)
            face = person._replace(vertices=person.vertices[vertices])
            for occasion, setting in enumerate(rng.integers(2**62, size=_OCCASIONS).tolist()):
                for _ in range(_VIEWS_AN_OCCASION):
                    sitting = studio.sitting(person, rng, occasion=setting)
                    yield _OCCASIONS * number + occasion, sitting._replace(person=face)


def _examples(
    sittings: Iterable[tuple[int, Sitting]], shapes: Shapes, detector: Detector, fitter: Fitter
) -> Examples:
    rows = []
    for occasion, sitting in sittings:
        view = nearest_view(sitting.depth, sitting.camera, detector, fitter)
        if view:
            wanted = targets(view, sitting, shapes.weights_of(sitting))
            if np.linalg.norm(wanted[at.POSE]) * at.POSE_MM < _FOUND_MM:
                neutral = shapes.is_neutral(sitting)
                rows.append((occasion, view.estimate[: at.CLUES], wanted, neutral))
    return Examples(*map(np.array, zip(*rows, strict=True)))
