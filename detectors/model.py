"""A trained model, and its file: a NumPy archive of plain arrays and one JSON text."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from depthmark.calibration import InputError
from depthmark.calibration.camera import SENSORS
from depthmark.detectors.cascades import Cascades
from depthmark.detectors.face import LANDMARKS
from depthmark.detectors.fit.adaptation import Adaptation
from depthmark.detectors.fit.model import NEW_FACE, STAGES, PointSet, ShapeFit, Thresholds
from depthmark.detectors.fit.network import Layer
from depthmark.detectors.fit.outputs import outputs_for
from depthmark.detectors.fit.probes import FEATURES_VERSION, PATCH_FEATURES, PROBES, Patches
from depthmark.detectors.fit.stage import Retraining, Stage
from depthmark.detectors.model_v1 import upgraded

FORMAT_VERSION = 2
MOST_BYTES = 256 * 2**20
SHIPPED_MODEL = Path(__file__).with_name("model.npz")


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that training makes.

    Of the further `point_sets`, those in `default_sets` are reported without being asked for.
    `provenance` says how the model was made.
    """

    cascades: Cascades
    fit: ShapeFit
    point_sets: dict[str, PointSet] = field(default_factory=dict)
    default_sets: tuple[str, ...] = ()
    provenance: dict[str, Any] = field(default_factory=dict)

    def has_learnt_from(self, depth: np.ndarray) -> bool:
        """Whether the frame `depth` (h, w) was among its labelled scans."""
        return fingerprint(depth) in self.provenance.get("frames_learnt_from", ())

    def save(self, path: Path) -> None:
        about = {
            "point_sets": {name: points.names for name, points in self.point_sets.items()},
            "default_sets": self.default_sets,
            "error_terms": self.fit.error_terms,
            "thresholds": self.fit.thresholds._asdict(),
            "features": FEATURES_VERSION,
            "provenance": self.provenance,
        }
        sections = {name: _stage_arrays(getattr(self.fit, name)) for name in STAGES}
        sections["cascades"] = self.cascades.to_arrays()
        for number, points in enumerate(self.point_sets.values()):
            starts = {
                "blends": points.blends,
                "offsets_mm": points.offsets_mm,
                "same_as": points.same_as,
            }
            sections[f"set{number}"] = starts | _stage_arrays(points.stage)
        arrays: dict[str, Any] = {
            f"{name}/{key}": array for name, some in sections.items() for key, array in some.items()
        }
        with path.open("wb") as file:
            np.savez(file, version=FORMAT_VERSION, about=json.dumps(about).encode(), **arrays)

    @classmethod
    def load(cls, path: Path) -> "Model":
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                    raise InputError(f"it unpacks to over the limit of {MOST_BYTES >> 20} MB")
            with np.load(path) as file:
                if (version := file["version"].item()) not in (1, FORMAT_VERSION):
                    raise InputError(
                        f"the model has format version {version}, and this depthmark reads up to "
                        f"version {FORMAT_VERSION}; upgrade depthmark"
                    )
                return _from_arrays(upgraded(dict(file)) if version == 1 else dict(file))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            MemoryError,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            raise InputError(f"{path}: not a depthmark model, or a damaged one: {error}") from error


def fingerprint(depth: np.ndarray) -> str:
    """Recognises a frame that a model has learnt from, and tells nothing about the face in it."""
    return hashlib.sha256(np.ascontiguousarray(depth).data).hexdigest()[:12]


@cache
def shipped_model() -> Model:
    return Model.load(SHIPPED_MODEL)


def _stage_arrays(stage: Stage) -> dict[str, np.ndarray]:
    arrays = stage.patches._asdict() | {"rigid": np.array(stage.rigid)}
    for depth, layer in enumerate(stage.layers):
        arrays |= {
            f"weights{depth}": layer.weights.astype(np.float16),
            f"biases{depth}": layer.biases,
        }
    for number, adaptation in enumerate(stage.adaptations):
        stored: dict[str, Any] = vars(adaptation) | {"sensor": adaptation.sensor or ""}
        if isinstance(adaptation, Retraining):
            stored |= _stage_arrays(stored.pop("stage"))
        arrays |= {f"adaptation{number}/{key}": np.array(value) for key, value in stored.items()}
    return arrays


def _section(arrays: Mapping[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    prefix = f"{name}/"
    return {key.removeprefix(prefix): a for key, a in arrays.items() if key.startswith(prefix)}


def _from_arrays(arrays: Mapping[str, np.ndarray]) -> Model:
    about, count = json.loads(arrays["about"].item()), len(LANDMARKS)
    if about["features"] != FEATURES_VERSION:
        raise InputError(
            f"the model reads features of version {about['features']!r:.20}, and this depthmark "
            f"gives version {FEATURES_VERSION}; upgrade depthmark"
        )
    stages = {name: _read_stage(_section(arrays, name), count) for name in STAGES}
    scale, floor_mm = _floats(about, "error_terms", 2).tolist()
    point_sets = {}
    for number, (name, names) in enumerate(dict(about["point_sets"]).items()):
        stored = _section(arrays, f"set{number}")
        point_sets[name] = PointSet(
            names=tuple(names),
            blends=_floats(stored, "blends", len(names), count),
            offsets_mm=_floats(stored, "offsets_mm", len(names), 3),
            same_as=_floats(stored, "same_as", len(names)).astype(int).clip(-1, count - 1),
            stage=_read_stage(stored, count + len(names)),
        )
    thresholds = _read_thresholds(about["thresholds"])
    return Model(
        Cascades.from_arrays(_section(arrays, "cascades")),
        ShapeFit(**stages, thresholds=thresholds, error_terms=(scale, floor_mm)),
        point_sets,
        tuple(about["default_sets"]),
        about["provenance"],
    )


def _read_thresholds(stored: Mapping[str, Any]) -> Thresholds:
    on_the_way = tuple(_floats(stored, "on_the_way", len(NEW_FACE) - 1).tolist())
    numbers = {key: _floats(stored, key).item() for key in Thresholds._fields[1:-1]}
    return Thresholds(on_the_way, **numbers, steered=bool(stored["steered"]))


def _read_stage(arrays: Mapping[str, np.ndarray], points: int) -> Stage:
    """Kernels trust a stage's sizes and anchors, so they are checked here."""
    count = len(arrays["anchors"])
    anchors = _floats(arrays, "anchors", count).astype(np.int32)
    if not ((anchors >= 0) & (anchors < points)).all():
        raise ValueError("a patch is anchored to no landmark")
    patches = Patches(
        anchors,
        _floats(arrays, "probes", count, 6, PROBES),
        _floats(arrays, "spacing_mm", count),
        _floats(arrays, "softness_mm", count),
        _floats(arrays, "mean_points", len(LANDMARKS), 3),
    )
    layers, groups, inputs = [], count + 1, PATCH_FEATURES
    for depth in range(sum(key.startswith("weights") for key in arrays)):
        outputs = arrays[f"weights{depth}"].shape[-1]
        weights = _floats(arrays, f"weights{depth}", groups, inputs, outputs)
        layers.append(Layer(weights, _floats(arrays, f"biases{depth}", groups * outputs)))
        groups, inputs = 1, groups * outputs
    if len(layers) < 2 or inputs != outputs_for(points).total:
        raise ValueError("a stage has the wrong number of outputs")
    if (rigid := bool(arrays["rigid"])) and points != len(LANDMARKS):
        raise ValueError("a stage of further points is rigid")
    stage = Stage(patches, tuple(layers), rigid)
    adaptations: list[Adaptation | Retraining] = []
    while stored := _section(arrays, f"adaptation{len(adaptations)}"):
        adaptations.append(_read_adaptation(stored, stage, points))
    return replace(stage, adaptations=tuple(adaptations))


def _read_adaptation(
    arrays: Mapping[str, np.ndarray], stage: Stage, points: int
) -> Adaptation | Retraining:
    if (sensor := str(arrays["sensor"]) or None) not in (None, *SENSORS):
        raise ValueError("an adaptation is for an unknown sensor")
    scale, floor_mm = _floats(arrays, "error_terms", 2).tolist()
    if "anchors" in arrays:
        return Retraining(_read_stage(arrays, points), (scale, floor_mm), sensor)
    weights = _floats(arrays, "weights", stage.inner.stop - stage.inner.start, 3 * points)
    return Adaptation(weights, _floats(arrays, "biases", 3 * points), (scale, floor_mm), sensor)


def _floats(arrays: Mapping[str, np.ndarray], key: str, *shape: int) -> np.ndarray:
    array = np.array(arrays[key], np.float32, order="C")
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{key} is malformed")
    return array
