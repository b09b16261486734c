"""What the surface's training makes, and its file: a NumPy archive of plain arrays."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from depthmark.calibration import InputError
from depthmark.detectors.fit.network import Layer
from depthmark.detectors.surface import layout as at
from depthmark.detectors.surface.fitting import Fitter, fitter_for
from depthmark.detectors.surface.modes import Modes

FORMAT_VERSION = 1
SHIPPED_SURFACE = Path(__file__).with_name("model.npz")


class Readout(NamedTuple):
    """From a fit's clues to its READOUTS: a linear `trend`, plus a network with one hidden layer.

    In each matrix, the last row holds the biases.
    """

    trend: np.ndarray
    hidden: np.ndarray
    last: np.ndarray

    def layers(self) -> list[Layer]:
        return [Layer(matrix[None, :-1], matrix[-1]) for matrix in self]


class Actions(NamedTuple):
    """The expression weights that are published, under `names` (a,).

    `mixing` (e, a) takes the EXPRESSION of a fit to them. `resting` (3, a) takes its LOG_NOISE,
    LOG_BIAS and 1 to the weight that a neutral face seldom exceeds.
    """

    names: np.ndarray
    mixing: np.ndarray
    resting: np.ndarray


class Metric(NamedTuple):
    """`embedding` (i + 1, k) takes an IDENTITY and 1 to a signature, but for its length.

    `steadying` (i, CORRECTED) takes a view's error of identity to what that did to the whole fit.
    `spread` and `noise` (i, i) are the covariances of all simulated views, and of one person's.
    """

    embedding: np.ndarray
    steadying: np.ndarray
    spread: np.ndarray
    noise: np.ndarray


@dataclass(frozen=True, eq=False)
class SurfaceModel:
    """Everything about a face's surface that is learnt. It works with any landmark model."""

    modes: Modes
    readout: Readout
    actions: Actions
    metric: Metric

    @cached_property
    def fitter(self) -> Fitter:
        return fitter_for(self.modes, *self.readout.layers())

    @cached_property
    def name(self) -> str:
        """It differs between any two models whose signatures cannot be compared."""
        digest = hashlib.sha256(f"{FORMAT_VERSION}".encode())
        for array in (*self.modes, *self.readout, self.metric.embedding):
            digest.update(array.tobytes())
        return f"surface-{digest.hexdigest()[:12]}"

    def with_metric(self, metric: Metric) -> "SurfaceModel":
        """The same fit, whose matrices need not be packed again, with other signatures."""
        model = replace(self, metric=metric)
        vars(model)["fitter"] = self.fitter
        return model

    def save(self, path: Path, credit: str) -> None:
        arrays: dict[str, Any] = {
            f"{part.name}/{key}": array
            for part in fields(self)
            for key, array in getattr(self, part.name)._asdict().items()
        }
        with path.open("wb") as file:
            np.savez(file, version=FORMAT_VERSION, credit=credit, **arrays)

    @classmethod
    def load(cls, path: Path) -> "SurfaceModel":
        try:
            with np.load(path) as file:
                if (version := file["version"].item()) != FORMAT_VERSION:
                    raise ValueError(f"its format is version {version}, not {FORMAT_VERSION}")
                model = cls(*(_read(file, part.name, part.type) for part in fields(cls)))
            _check(model)
        except (OSError, EOFError, LookupError, TypeError, ValueError, BadZipFile) as error:
            raise InputError(f"{path}: not a surface model, or a damaged one: {error}") from error
        return model


def _read(arrays: Mapping[str, np.ndarray], name: str, kind: Any) -> Any:
    return kind(*(np.ascontiguousarray(arrays[f"{name}/{key}"]) for key in kind._fields))


def _check(model: SurfaceModel) -> None:
    """Kernels trust these shapes and types."""
    modes, readout, actions, metric = (getattr(model, part.name) for part in fields(model))
    vertices, names, identity = len(modes.mean_mm), len(actions.names), at.length(at.IDENTITY)
    expected = (
        (modes.mean_mm, "f4", (vertices, 3)),
        (modes.moves_mm, "f2", (at.MODES, vertices, 3)),
        (modes.normals, "f4", (vertices, 3)),
        (modes.triangles, "i4", (len(modes.triangles), 3)),
        (modes.regions, "i4", (vertices,)),
        (modes.rows, "f4", (at.MODES, len(modes.samples) + at.COORDINATES)),
        (modes.start, "f4", (at.COORDINATES + 1, at.MODES)),
        (modes.steer, "f4", (at.MODES, at.MODES)),
        (readout.trend, "f4", (at.CLUES + 1, at.READOUTS)),
        (readout.hidden, "f4", (at.CLUES + 1, at.HIDDEN)),
        (readout.last, "f4", (at.HIDDEN + 1, at.READOUTS)),
        (actions.mixing, "f4", (at.length(at.EXPRESSION), names)),
        (actions.resting, "f4", (3, names)),
        (metric.embedding, "f4", (identity + 1, metric.embedding.shape[-1])),
        (metric.steadying, "f4", (identity, at.CORRECTED)),
    )
    if any((array.dtype, array.shape) != (kind, shape) for array, kind, shape in expected):
        raise ValueError("an array has the wrong shape or type")
    if not np.array_equal(np.unique(modes.regions), np.arange(at.REGIONS)):
        raise ValueError("a vertex is in no landmark's region")


@cache
def shipped_surface() -> SurfaceModel:
    return SurfaceModel.load(SHIPPED_SURFACE)
