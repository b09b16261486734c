"""One stage of the fit: features, a small network, and what it makes of one face."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from depthmark.calibration.camera import SENSORS
from depthmark.detectors.compiled import entry
from depthmark.detectors.fit.adaptation import Adaptation, ErrorTerms, inner_values
from depthmark.detectors.fit.network import Layer, Network, run_network, widths
from depthmark.detectors.fit.outputs import outputs_for
from depthmark.detectors.fit.probes import Patches, read_features
from depthmark.detectors.fit.shape import Shape, lay, move
from depthmark.detectors.range_image import RangeImage

Vector = tuple[float, float, float]
STILL: Vector = (0.0, 0.0, 0.0)

_LARGEST_LOG_ERROR = 5.0
_NOTHING = np.empty(0, np.float32)


@dataclass(slots=True, eq=False)
class Fit:
    """One face, as the stages so far have left it, and the names of those that are `remaining`.

    `errors_mm` (n,) are the points' expected errors, and `hidden` (n,) the log odds that something
    covers them. `log_odds` are the verdict: that there is a face, with the shape on it. `values`
    are all of the last network's, and `unadapted_mm` (n, 3) the points before any adaptation.
    `error_terms` replace the model's where one applied.
    """

    shape: Shape
    remaining: tuple[str, ...] = ()
    log_odds: float = np.nan
    errors_mm: np.ndarray = field(default_factory=lambda: _NOTHING)
    hidden: np.ndarray = field(default_factory=lambda: _NOTHING)
    values: np.ndarray = field(default_factory=lambda: _NOTHING)
    unadapted_mm: np.ndarray = field(default_factory=lambda: _NOTHING)
    error_terms: ErrorTerms | None = None

    def at(self, shape: Shape) -> "Fit":
        """This with another `shape`. It is far quicker than `replace`."""
        doubts = self.log_odds, self.errors_mm, self.hidden
        return Fit(shape, self.remaining, *doubts, self.values, self.unadapted_mm, self.error_terms)


@dataclass(frozen=True, eq=False)
class Retraining:
    """For cameras that declare `sensor`, this `stage` places the points, with these `error_terms`.

    The verdict and the doubts stay the original's, which has seen what is not a face.
    """

    stage: "Stage"
    error_terms: ErrorTerms
    sensor: str | None


@dataclass(frozen=True, eq=False)
class Stage:
    """A `rigid` stage starts from the mean face in the given pose, so that no error builds up."""

    patches: Patches
    layers: tuple[Layer, ...]
    rigid: bool
    adaptations: tuple[Adaptation | Retraining, ...] = ()

    def __call__(self, image: RangeImage, start: Shape, drift_mm: Vector = STILL) -> Fit:
        """The fit that begins at `start`, shifted by `drift_mm`."""
        network, width = self._network
        axes, points = start.axes.copy(), start.points.copy()
        doubts, values = np.empty((2, len(points)), np.float32), np.empty(width, np.float32)
        shape = Shape(axes, points)
        log_odds = _run(image, self.patches, network, self.rigid, drift_mm, shape, doubts, values)
        fit = Fit(shape, (), log_odds, doubts[0], doubts[1], values, points)
        for adaptation in self.adaptations:
            if adaptation.sensor and image.sensor != SENSORS.index(adaptation.sensor):
                continue
            if fit.unadapted_mm is points:
                fit.unadapted_mm = points.copy()
            if isinstance(adaptation, Retraining):
                points[:] = adaptation.stage(image, start, drift_mm).shape.points
            else:
                shifts_mm = values[self.inner] @ adaptation.weights + adaptation.biases
                points += shifts_mm.reshape(-1, 3) @ start.axes.T
            fit.error_terms = adaptation.error_terms
        return fit

    @cached_property
    def inner(self) -> slice:
        """The values that an adaptation reads."""
        starts = inner_values(self.layers)
        return slice(starts[0], starts[-1])

    @cached_property
    def _network(self) -> tuple[Network, int]:
        """Its network, and how many values that has."""
        return Network.of(self.layers), sum(widths(self.layers))


@entry
def _run(
    image: RangeImage,
    patches: Patches,
    network: Network,
    rigid: bool,
    drift_mm: Vector,
    shape: Shape,
    doubts: np.ndarray,
    values: np.ndarray,
) -> float:
    """One call does it all: between live frames the caches go cold, and Python suffers most."""
    axes, points = shape
    for n in range(len(points)):
        for axis in range(3):
            points[n, axis] += drift_mm[axis]
    if rigid:
        lay(axes, points, patches.mean_points, points)
    read_features(image, patches, shape, values)
    run_network(network, values)
    where = outputs_for(len(points))
    outputs = values[-where.total :]
    move(axes, points, outputs[where.step])
    log_errors, hidden = outputs[where.log_errors], outputs[where.hidden]
    for n in range(len(points)):
        doubts[0, n], doubts[1, n] = np.exp(min(log_errors[n], _LARGEST_LOG_ERROR)), hidden[n]
    return outputs[where.verdict]
