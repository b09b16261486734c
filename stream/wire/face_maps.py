"""A face as a map. Dense arrays are packed: little-endian bytes, which JSON gives as base64."""

import base64
import math
from typing import Any

import numpy as np

from depthmark.detectors import Crop, Face, Landmark, Mesh, Pose
from depthmark.stream.wire.messages import Map, RecordError, field

_REALS = float, int, np.floating, np.integer
_MOST_VERTICES = 2**16  # a triangle's corners take 16 bits each
_NO_TRIANGLES = np.empty((0, 3), np.int32)


def face_map(face: Face) -> Map:
    content: Map = {"id": face.id, "confidence": face.confidence}
    if face.turn is not None:
        content["turn"] = face.turn
    if face.quality is not None:
        content["quality"] = face.quality
    if (pose := face.pose) is not None:
        content["pose"] = {
            "rotation": pose.rotation.tolist(),
            "translation": pose.translation.tolist(),
            "yaw": pose.yaw,
            "pitch": pose.pitch,
            "roll": pose.roll,
        }
    content["landmarks"] = landmarks = {}
    for name, (xyz, uv, error_mm, measured) in face.landmarks.items():
        point = {"xyz": xyz.tolist(), "uv": uv.tolist(), "error_mm": error_mm, "measured": measured}
        if error_mm is None:
            del point["error_mm"]
        landmarks[name] = point
    if (crop := face.crop) is not None:
        content["crop"] = {
            "shape": list(crop.depth.shape),
            "mm_per_pixel": crop.mm_per_pixel,
            "depth": _packed(crop.depth, "<f2"),
        }
    if (mesh := face.mesh) is not None:
        vertices, measured_bytes = _packed(mesh.vertices, "<f4"), _packed(mesh.measured, "u1")
        content["mesh"] = {"vertices": vertices, "measured": measured_bytes}
    if face.expression is not None:
        content["expression"] = face.expression
    if face.signature is not None:
        content["signature"] = _packed(face.signature, "<f4")
        content["signature_model"] = face.signature_model
    return content


def read_face(content: Map, triangles: np.ndarray | None) -> Face:
    """The inverse of `face_map`. No error quotes a value, which could be a signature's."""
    try:
        get = content.get
        pose, crop, mesh, expression = get("pose"), get("crop"), get("mesh"), get("expression")
        turn, quality, signature = get("turn"), get("quality"), get("signature")
        return Face(
            id=field(content, "id", int),
            confidence=_number(content["confidence"], "confidence"),
            pose=None if pose is None else _pose(pose),
            landmarks=_landmarks(field(content, "landmarks", dict)),
            crop=None if crop is None else _crop(crop),
            turn=None if turn is None else _number(turn, "turn"),
            quality=None if quality is None else _number(quality, "quality"),
            mesh=None if mesh is None else _mesh(mesh, triangles),
            expression=None if expression is None else _expression(expression),
            signature=None if signature is None else _floats(content, "signature"),
            signature_model=field(content, "signature_model", str | None),
        )
    except RecordError:
        raise
    except KeyError as error:
        raise RecordError(f"malformed message: a face has no {error}") from error
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise RecordError(f"malformed message: in a face, {error}") from error


def packed_triangles(triangles: np.ndarray) -> bytes:
    if triangles.max(initial=0) >= _MOST_VERTICES:
        raise RecordError(f"a mesh is over the limit of {_MOST_VERTICES:,} vertices")
    return _packed(triangles, "<u2")


def read_triangles(content: Map) -> np.ndarray | None:
    """The triangles (m, 3) that a status or a record holds, if any. Faces share them, read-only."""
    if content.get("triangles") is None:
        return None
    try:
        triangles = _unpacked(content["triangles"], "<u2").reshape(-1, 3).astype(np.int32)
    except (TypeError, ValueError) as error:
        raise RecordError("malformed message: 'triangles' is not a packed array") from error
    triangles.flags.writeable = False
    return triangles


def _pose(content: Map) -> Pose:
    rotation = _numbers(content["rotation"], (3, 3), "rotation")
    return Pose(rotation, _numbers(content["translation"], (3,), "translation"))


def _landmarks(content: Map) -> dict[str, Landmark]:
    if not content:
        return {}
    if not all(isinstance(name, str) for name in content):
        raise ValueError("a landmark's name is not text")
    points, count = content.values(), len(content)
    xyz = _numbers([point["xyz"] for point in points], (count, 3), "xyz")
    uv = _numbers([point["uv"] for point in points], (count, 2), "uv")
    errors_mm = [point.get("error_mm") for point in points]
    errors_mm = [None if error is None else _number(error, "error_mm") for error in errors_mm]
    measured = [field(point, "measured", bool) for point in points]
    return dict(zip(content, map(Landmark, xyz, uv, errors_mm, measured), strict=True))


def _crop(content: Map) -> Crop:
    height, width = content["shape"]
    depth = _unpacked(content["depth"], "<f2").reshape(height, width).astype(np.float16)
    return Crop(depth, _number(content["mm_per_pixel"], "mm_per_pixel"))


def _mesh(content: Map, triangles: np.ndarray | None) -> Mesh:
    measured = _unpacked(content["measured"], "u1").astype(bool)
    vertices = _floats(content, "vertices").reshape(len(measured), 3)
    if triangles is not None and triangles.max(initial=-1) >= len(vertices):
        raise ValueError("a triangle has a corner that the mesh lacks")
    return Mesh(vertices, measured, _NO_TRIANGLES if triangles is None else triangles)


def _expression(content: Map) -> dict[str, float]:
    if not all(isinstance(name, str) for name in content):
        raise ValueError("an expression's name is not text")
    return {name: _number(weight, "expression") for name, weight in content.items()}


def _packed(array: np.ndarray, dtype: str) -> bytes:
    return array.astype(dtype, copy=False).tobytes()


def _unpacked(data: bytes | str, dtype: str) -> np.ndarray:
    packed = base64.b64decode(data, validate=True) if isinstance(data, str) else data
    return np.frombuffer(packed, dtype)


def _floats(content: Map, key: str) -> np.ndarray:
    values = _unpacked(content[key], "<f4").astype(np.float32)
    if not np.isfinite(values).all():
        raise ValueError(f"'{key}' holds a number that is not finite")
    return values


def _number(value: Any, key: str) -> float:
    if type(value) is bool or not isinstance(value, _REALS) or not math.isfinite(value):
        raise ValueError(f"'{key}' is not a finite number")
    return float(value)


def _numbers(values: Any, shape: tuple[int, ...], key: str) -> np.ndarray:
    array = np.array(values)
    numbers = array.shape == shape and array.dtype.kind in "iuf"
    # For so few, and from cold, Python is quicker than numpy.
    if not (numbers and all(map(math.isfinite, array.ravel().tolist()))):
        raise ValueError(f"'{key}' does not hold the right count of finite numbers")
    return array.astype(float, copy=False)
