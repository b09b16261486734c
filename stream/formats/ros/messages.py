"""The types of message that recordings of depth hold, to and from bytes."""

from functools import cache
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"

# Ours, for what the standard messages lack: one for each version of our recordings.
FRAME_INFO_1 = "depthmark/msg/FrameInfo"
FRAME_INFO = "depthmark/msg/FrameInfo2"
_OUR_FIELDS = {
    FRAME_INFO_1: "float64 depth_unit_mm; uint16 rotate; uint64 frame; int64[<=1] device_ns",
    FRAME_INFO: (
        "string camera; string dtype; uint8[] correction; uint64 frame; int64[<=1] device_ns"
    ),
}


def decode(data: bytes, kind: str, ros1: bool) -> Any:
    if ros1:
        return _types(Stores.ROS1_NOETIC).deserialize_ros1(memoryview(data), kind)
    return _types().deserialize_cdr(memoryview(data), kind)


def build(kind: str, *values: Any, **fields: Any) -> Any:
    """A ROS 2 message."""
    return _types().types[kind](*values, **fields)


def encode(message: Any) -> memoryview:
    return _types().serialize_cdr(message, message.__msgtype__)


def definition(kind: str) -> str:
    """The text from which another program can decode a ROS 2 message."""
    return _types().generate_msgdef(kind, ros_version=2)[0]


@cache
def _types(release: Stores = Stores.ROS2_HUMBLE) -> Typestore:
    """These messages are the same in every release of ROS 1, and in every release of ROS 2."""
    types = get_typestore(release)
    for kind, fields in _OUR_FIELDS.items():
        types.register(get_types_from_msg(fields.replace("; ", "\n"), kind))
    return types
