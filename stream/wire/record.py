"""The record of one frame, as a typed `Result`, as a map and as a line of JSON."""

import base64
import json
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from depthmark.detectors import Face
from depthmark.stream.frame import UNKNOWN_UNIT, Frame
from depthmark.stream.wire.cameras import colour_pixel
from depthmark.stream.wire.face_maps import face_map, packed_triangles, read_face, read_triangles
from depthmark.stream.wire.messages import VERSION, Map, check_version, field, valid_text


@dataclass(slots=True, eq=False, kw_only=True)
class Result:
    """The faces in one frame. Times are Unix nanoseconds, but for the camera's own `device_ns`.

    Positions are in millimetres, in the frame that `coordinates` names: "camera", or "world" for a
    camera with `to_world`. For "mesh" they are in the mesh's own frame, and in its `mesh_unit`.
    In a replay, ids last while `sequence` stays the same; where it is None, faces are not tracked.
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
    sequence: str | None = None
    dropped: int = 0
    over_budget: bool = False
    coordinates: str = "camera"
    mesh_unit: str | None = None

    # What a stream adds, which is no part of the record.
    camera: Map | None = None  # as the status describes it
    endpoint: str | None = None
    missed: int = 0  # records since the last result from this endpoint, whether skipped or lost
    restarted: bool = False  # the last result from this endpoint came from another stream

    @classmethod
    def of(cls, frame: Frame, faces: list[Face], **fields: Any) -> Self:
        """The result for the `faces` found in `frame`, with any further `fields`."""
        mesh_unit = frame.mesh_unit
        return cls(
            source=frame.source,
            frame=frame.index,
            faces=faces,
            captured_ns=frame.captured_ns,
            device_ns=frame.device_ns,
            coordinates="mesh" if mesh_unit else "world" if frame.camera.to_world else "camera",
            mesh_unit=mesh_unit,
            **fields,
        )

    @property
    def triangles(self) -> np.ndarray | None:
        """Those (m, 3) of the faces' meshes, if any face has one."""
        for face in self.faces:
            if face.mesh is not None:
                return face.mesh.triangles
        return None

    def colour_pixel(self, xyz: ArrayLike, size: tuple[int, int] | None = None) -> np.ndarray:
        """Where (..., 2) points (..., 3) of this result lie in the device's colour image.

        `size` is that image's (width, height), if it is not the device's default.
        """
        return colour_pixel(self.camera or {}, np.asarray(xyz, float), size)

    def to_map(self, triangles: bool = True) -> Map:
        """It is complete in itself. A stream leaves out the `triangles`, which its status holds."""
        record: Map = {
            "v": VERSION,
            "stream": self.stream,
            "seq": self.seq,
            "source": valid_text(self.source),
            "frame": self.frame,
            "captured_ns": self.captured_ns,
            "published_ns": self.published_ns,
            "replay": self.replay,
            "dropped": self.dropped,
            "over_budget": self.over_budget,
            "faces": [face_map(face) for face in self.faces],
        }
        if self.device_ns is not None:
            record["device_ns"] = self.device_ns
        if self.sequence is not None:
            record["sequence"] = valid_text(self.sequence)
        if self.mesh_unit is not None:
            record["coordinates"] = "mesh"
            if self.mesh_unit != UNKNOWN_UNIT:
                record["unit"] = self.mesh_unit
        elif self.coordinates != "camera":
            record["coordinates"] = self.coordinates
        if triangles and self.triangles is not None:
            record["triangles"] = packed_triangles(self.triangles)
        return record

    def to_json(self) -> str:
        """One line of ASCII, without its line end."""
        return json.dumps(self.to_map(), separators=(",", ":"), allow_nan=False, default=_for_json)

    @classmethod
    def from_map(cls, record: Map, triangles: np.ndarray | None = None) -> Self:
        """The inverse of `to_map`, which also takes a parsed line of JSON. Ignores unknown keys.

        Meshes get `triangles` (m, 3) if the record has none of its own.
        """
        check_version(record)
        if (own := read_triangles(record)) is not None:
            triangles = own
        coordinates = field(record, "coordinates", str | None) or "camera"
        unit = field(record, "unit", str | None)
        return cls(
            source=field(record, "source", str),
            frame=field(record, "frame", int),
            faces=[read_face(face, triangles) for face in field(record, "faces", list)],
            stream=field(record, "stream", str | None),
            seq=field(record, "seq", int),
            captured_ns=field(record, "captured_ns", int | None),
            published_ns=field(record, "published_ns", int | None),
            device_ns=field(record, "device_ns", int | None),
            replay=field(record, "replay", bool),
            sequence=field(record, "sequence", str | None),
            dropped=field(record, "dropped", int),
            over_budget=field(record, "over_budget", bool),
            coordinates=coordinates,
            mesh_unit=unit or (UNKNOWN_UNIT if coordinates == "mesh" else None),
        )


def _for_json(value: bytes | np.generic) -> Any:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value.tolist()
