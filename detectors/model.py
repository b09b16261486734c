"""A trained model, and its file: a NumPy archive of plain arrays and one JSON text."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from depthmark.calibration import InputError
from depthmark.detectors.cascades import Cascades
from depthmark.detectors.face import LANDMARKS
from depthmark.detectors.fit.adaptation import Adaptation
from depthmark.detectors.fit.model import PointSet, ShapeFit
from depthmark.detectors.fit.network import Layer
from depthmark.detectors.fit.probes import DESCRIPTION, PATCH_FEATURES, PROBES, Patches
from depthmark.detectors.fit.stage import Stage

FORMAT_VERSION = 1
MOST_BYTES = 256 * 2**20
SHIPPED_MODEL = Path(__file__).with_name("model.npz")

_STAGES = ("glance", "pose", "shape", "detail")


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
            "adaptations": len(self.fit.adaptations),
            "provenance": self.provenance,
        }
        sections = {name: _stage_arrays(getattr(self.fit, name)) for name in _STAGES}
        sections["cascades"] = self.cascades.to_arrays()
        for number, adaptation in enumerate(self.fit.adaptations):
            sections[f"adaptation{number}"] = vars(adaptation)
        for number, points in enumerate(self.point_sets.values()):
            starts = {"blends": points.blends, "offsets_mm": points.offsets_mm}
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
                if (version := file["version"].item()) != FORMAT_VERSION:
                    raise InputError(
                        f"the model has format version {version}, and this depthmark reads "
                        f"version {FORMAT_VERSION}; upgrade depthmark"
                    )
                return _from_arrays(dict(file))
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
    return arrays


def _from_arrays(arrays: Mapping[str, np.ndarray]) -> Model:
    def section(name: str) -> dict[str, np.ndarray]:
        prefix = f"{name}/"
        return {key.removeprefix(prefix): a for key, a in arrays.items() if key.startswith(prefix)}

    about, count = json.loads(arrays["about"].item()), len(LANDMARKS)
    stages = {name: _read_stage(section(name), count) for name in _STAGES}
    inner = DESCRIPTION + sum(len(layer.biases) for layer in stages["detail"].layers[:-1])
    adaptations = tuple(
        Adaptation(
            _floats(stored, "weights", inner, 3 * count),
            _floats(stored, "biases", 3 * count),
            _floats(stored, "shared_mm", 3 * count),
            _floats(stored, "trait_ranges", 2, 2),
            _floats(stored, "error_terms", 2),
        )
        for stored in (section(f"adaptation{number}") for number in range(about["adaptations"]))
    )
    scale, floor_mm = _floats(about, "error_terms", 2).tolist()
    point_sets = {}
    for number, (name, names) in enumerate(dict(about["point_sets"]).items()):
        stored = section(f"set{number}")
        point_sets[name] = PointSet(
            tuple(names),
            _floats(stored, "blends", len(names), count),
            _floats(stored, "offsets_mm", len(names), 3),
            _read_stage(stored, count + len(names)),
        )
    return Model(
        Cascades.from_arrays(section("cascades")),
        ShapeFit(**stages, adaptations=adaptations, error_terms=(scale, floor_mm)),
        point_sets,
        tuple(about["default_sets"]),
        about["provenance"],
    )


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
    if len(layers) < 2 or inputs != 5 + 4 * points:
        raise ValueError("a stage has the wrong number of outputs")
    if (rigid := bool(arrays["rigid"])) and points != len(LANDMARKS):
        raise ValueError("a stage of further points is rigid")
    return Stage(patches, tuple(layers), rigid)


def _floats(arrays: Mapping[str, np.ndarray], key: str, *shape: int) -> np.ndarray:
    array = np.array(arrays[key], np.float32, order="C")
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{key} is malformed")
    return array
