"""The record of one frame, as a typed `Result`, as a map, as a message and as a line of JSON."""

import base64
import json
import math
from dataclasses import dataclass
from typing import Any, Self

import msgpack
import numpy as np

from depthmark.calibration import InputError
from depthmark.detectors import Crop, Face, Landmark, Pose
from depthmark.stream.frame import Frame

VERSION = 1
FACES_TOPIC = b"faces "
STATUS_TOPIC = b"status "
# Subscribing to this tells a publisher that we are slow, not stalled. Nothing goes out on it.
READING_TOPIC = b"reading "
MAX_MESSAGE_BYTES = 8 * 2**20  # a face with its crop takes 26 kB

_REALS = float, int, np.floating, np.integer

Map = dict[str, Any]


class RecordError(InputError):
    """A message is malformed, too large, or of a version that this release does not know."""


@dataclass(slots=True, eq=False, kw_only=True)
class Result:
    """The faces in one frame. Times are Unix nanoseconds, but for the camera's own `device_ns`.

    Positions are in millimetres in the camera's frame. Where `mesh_unit` is set, they are in that
    unit, in the mesh's own frame.
    """

    source: str
    frame: int
    faces: list[Face]
    stream: str | None = None
    seq: int = 0
    captured_ns: int | None = None
    published_ns: int | None = None
    device_ns: int | None = None
    replay: bool = True
    dropped: int = 0
    over_budget: bool = False
    mesh_unit: str | None = None

    # What a subscriber adds, which is no part of the record.
    endpoint: str | None = None
    missed: int = 0  # records since its last result from this endpoint, whether skipped or lost
    restarted: bool = False  # its last result from this endpoint came from another stream

    @classmethod
    def of(cls, frame: Frame, faces: list[Face], **fields: Any) -> Self:
        """The result for the `faces` found in `frame`, with any further `fields`."""
        return cls(
            source=frame.source,
            frame=frame.index,
            faces=faces,
            captured_ns=frame.captured_ns,
            device_ns=frame.device_ns,
            mesh_unit=frame.mesh_unit,
            **fields,
        )

    def to_map(self) -> Map:
        record = {
            "v": VERSION,
            "stream": self.stream,
            "seq": self.seq,
            # A file's name need not be valid Unicode, but a record's text must be.
            "source": self.source.encode(errors="backslashreplace").decode(),
            "frame": self.frame,
            "captured_ns": self.captured_ns,
            "published_ns": self.published_ns,
            "replay": self.replay,
            "dropped": self.dropped,
            "over_budget": self.over_budget,
            "faces": [_face_map(face) for face in self.faces],
        }
        if self.device_ns is not None:
            record["device_ns"] = self.device_ns
        if self.mesh_unit is not None:
            record |= {"coordinates": "mesh", "unit": self.mesh_unit}
        return record

    def to_json(self) -> str:
        """One line of ASCII, without its line end."""
        return json.dumps(self.to_map(), separators=(",", ":"), allow_nan=False, default=_for_json)

    @classmethod
    def from_map(cls, record: Map) -> Self:
        """The inverse of `to_map`, which also takes a parsed line of JSON. Ignores unknown keys."""
        _check_version(record)
        try:
            return cls(
                source=field(record, "source", str),
                frame=field(record, "frame", int),
                faces=[_face(face) for face in field(record, "faces", list)],
                stream=field(record, "stream", str | None),
                seq=field(record, "seq", int),
                captured_ns=field(record, "captured_ns", int | None),
                published_ns=field(record, "published_ns", int | None),
                device_ns=field(record, "device_ns", int | None),
                replay=field(record, "replay", bool),
                dropped=field(record, "dropped", int),
                over_budget=field(record, "over_budget", bool),
                mesh_unit=field(record, "unit", str | None),
            )
        except RecordError:
            raise
        except KeyError as error:
            raise RecordError(f"malformed message: a face has no {error}") from error
        except (AttributeError, OverflowError, TypeError, ValueError) as error:
            raise RecordError(f"malformed message: in a face, {error}") from error


def pack(topic: bytes, content: Map) -> bytes:
    """One ZeroMQ message, in one part."""
    return _within_limit(topic + msgpack.packb(content, default=_for_msgpack))


def unpack(message: bytes) -> tuple[bytes, Map]:
    """The topic and the map of a message."""
    name, space, body = _within_limit(message).partition(b" ")
    try:
        content = msgpack.unpackb(body)
    except (ValueError, TypeError) as error:
        raise RecordError("malformed message: what follows the topic is not msgpack") from error
    _check_version(content)
    return name + space, content


def field(content: Map, key: str, kind: Any) -> Any:
    """`content[key]`, which must be of type `kind`. A missing key counts as None."""
    value = content.get(key)
    if not isinstance(value, kind):
        problem = f"of type {type(value).__name__}" if key in content else "missing"
        raise RecordError(f"malformed message: '{key}' is {problem}")
    return value


def _within_limit(message: bytes) -> bytes:
    if len(message) > MAX_MESSAGE_BYTES:
        raise RecordError(
            f"a message of {len(message):,} bytes is over the limit of {MAX_MESSAGE_BYTES:,}"
        )
    return message


def _check_version(content: object) -> None:
    if not isinstance(content, dict):
        raise RecordError("malformed message: it holds no map")
    if (version := field(content, "v", int)) != VERSION:
        raise RecordError(
            f"a message has version {version}, and this release reads version {VERSION}; "
            "upgrade depthmark"
        )


def _face_map(face: Face) -> Map:
    content: Map = {"id": face.id, "confidence": face.confidence}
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
            "depth": crop.depth.astype("<f2", copy=False).tobytes(),
        }
    return content


def _face(content: Map) -> Face:
    pose, crop = content.get("pose"), content.get("crop")
    return Face(
        id=field(content, "id", int),
        confidence=_number(content["confidence"], "confidence"),
        pose=None if pose is None else _pose(pose),
        landmarks=_landmarks(field(content, "landmarks", dict)),
        crop=None if crop is None else _crop(crop),
    )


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
    pixels = content["depth"]
    if isinstance(pixels, str):
        pixels = base64.b64decode(pixels, validate=True)
    height, width = content["shape"]
    depth = np.frombuffer(pixels, "<f2").reshape(height, width).astype(np.float16)
    return Crop(depth, _number(content["mm_per_pixel"], "mm_per_pixel"))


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


def _for_msgpack(value: np.generic | np.ndarray) -> Any:
    return value.tolist()


def _for_json(value: bytes | np.generic) -> Any:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value.tolist()
