"""landmarks.json: writing a discovered model, and reading one that anybody wrote."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from depthmark.calibration import InputError
from depthmark.tools.discovery.descriptors import DESCRIPTORS, SHAPE_INDEX
from depthmark.tools.discovery.settings import MAX_VERTICES
from depthmark.tools.discovery.surface import TriangleMesh, extent

if TYPE_CHECKING:
    from depthmark.tools.discovery.method import Discovery
    from depthmark.tools.discovery.scores import ScoreFunction

VERSION = 1
MAX_BYTES = 8_000_000
MAX_LANDMARKS = 1000
MAX_NAME = 64
EXAMPLE = '{"version": 1, "landmarks": [{"name": "tip", "xyz": [0, 4.1, 130.7]}]}'


class LandmarkModel(NamedTuple):
    """`points` gives each name's xyz (3,), in the frame of `template` if the file has one."""

    points: dict[str, np.ndarray]
    template: TriangleMesh | None


def landmarks_json(discovery: "Discovery") -> str:
    """The file's text, with a line for each landmark so that it is easy to prune."""
    training = discovery.training
    vertices = training.template.vertices.astype(float).round(3)
    entries = []
    for choice in discovery.choices:
        function = _describe_function(discovery.ratings[choice.vertex].function)
        for name, vertex in choice.named_vertices.items():
            rating = discovery.ratings[vertex]
            entry = {
                "name": name,
                "xyz": vertices[vertex].tolist(),
                "twin_of": None if vertex == choice.vertex else choice.name,
                "vertex": vertex,
                "saliency": round(rating.saliency, 5),
                "ubiquity": round(rating.ubiquity, 2),
                "score_function": function,
            }
            entries.append(f"    {json.dumps(entry)}")
    template = {"vertices": vertices.tolist(), "triangles": training.template.triangles.tolist()}
    members = {
        "version": json.dumps(VERSION),
        "landmarks": "[\n" + ",\n".join(entries) + "\n  ]",
        "training_set": json.dumps({"kind": training.kind, "meshes": len(training.shapes)}),
        "settings": json.dumps(asdict(discovery.settings)),
        "template": json.dumps(template, separators=(",", ":")),
    }
    return "{\n" + ",\n".join(f'  "{key}": {text}' for key, text in members.items()) + "\n}\n"


def _describe_function(function: "ScoreFunction") -> dict[str, Any]:
    terms = zip(DESCRIPTORS, function.weights, *function.distributions, strict=True)
    return {
        name: {
            "weight": float(f"{weight:.6g}"),
            "distribution": "inverse_gaussian" if index == SHAPE_INDEX else "gaussian",
            "mean": float(f"{mean:.6g}"),
            "deviation": float(f"{deviation:.6g}"),
        }
        for index, (name, weight, mean, deviation) in enumerate(terms)
    }


def read_landmarks(path: Path) -> LandmarkModel:
    try:
        with path.open("rb") as file:
            return _parse(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parse(data: bytes) -> LandmarkModel:
    if len(data) > MAX_BYTES:
        raise InputError(f"over the limit of {MAX_BYTES:,} bytes for a landmark model")
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON: {error}") from None
    if not isinstance(content, dict) or "version" not in content:
        raise InputError(f'no "version"; a landmark model looks like {EXAMPLE}')
    if content["version"] not in (VERSION, str(VERSION)):
        raise InputError(
            f"a landmark model of version {content['version']!r:.20}; "
            f"this release reads version {VERSION}"
        )
    entries = content.get("landmarks")
    if not isinstance(entries, list) or not entries:
        raise InputError(f'no list of "landmarks"; a landmark model looks like {EXAMPLE}')
    if len(entries) > MAX_LANDMARKS:
        raise InputError(f"{len(entries):,} landmarks is over the limit of {MAX_LANDMARKS:,}")
    points: dict[str, np.ndarray] = {}
    for number, entry in enumerate(entries, 1):
        name = entry.get("name") if isinstance(entry, dict) else None
        name = name.strip() if isinstance(name, str) else ""
        if not (0 < len(name) <= MAX_NAME and name.isprintable()):
            raise InputError(
                f'landmark {number} needs a "name" of 1 to {MAX_NAME} printable characters'
            )
        if name in points:
            raise InputError(f"two landmarks are named {name!r}")
        points[name] = _triples([entry.get("xyz")], f'"xyz" of {name!r}')[0]
    template = content.get("template")
    return LandmarkModel(points, None if template is None else _parse_template(template))


def _parse_template(template: object) -> TriangleMesh:
    if not isinstance(template, dict):
        raise InputError('"template" needs "vertices" and "triangles"')
    vertices = _triples(template.get("vertices"), "each of the template's vertices")
    corners = _triples(template.get("triangles"), "each of the template's triangles")
    if len(vertices) > MAX_VERTICES:
        raise InputError(f"{len(vertices):,} vertices is over the limit of {MAX_VERTICES:,}")
    if not np.isin(corners, np.arange(len(vertices))).all():
        raise InputError("a triangle of the template names a vertex that it does not have")
    surface = TriangleMesh(vertices, corners.astype(int))
    if extent(vertices) < 1e-6 or not surface.triangle_areas.any():
        raise InputError("the template has no area")
    return surface


def _triples(rows: Any, what: str) -> np.ndarray:
    """`rows` as (n, 3) numbers of a size that a surface could have."""
    try:
        numbers = np.array(rows, float)
    except (TypeError, ValueError, OverflowError):
        numbers = np.empty(0)
    if numbers.shape[1:] != (3,) or not (np.abs(numbers) < 1e9).all():
        raise InputError(f"{what} must be a list of three finite numbers, such as [0, 4.1, 130]")
    return numbers
