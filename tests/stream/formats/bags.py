"""Recordings as ROS makes them, written by rosbags and not by our recorder."""

import struct
from functools import cache

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from tests.stream.formats import samples
from tests.stream.formats.samples import CAMERA, DEPTH

START_NS = 1_700_000_000 * 10**9
PERIOD_NS = 50_000_000
K = CAMERA.matrix(DEPTH.shape)
DEPTH_TOPIC, INFO_TOPIC = "/camera/depth/image_raw", "/camera/depth/camera_info"


def image(pixels=DEPTH, encoding="16UC1"):
    height, width = pixels.shape
    data = np.frombuffer(pixels.tobytes(), np.uint8)
    layout = {"is_bigendian": pixels.dtype.byteorder == ">", "step": len(data) // height}
    return "Image", {"height": height, "width": width, "encoding": encoding, "data": data, **layout}


def compressed(pixels=DEPTH, form="16UC1; compressedDepth png", quantisation=(0, 0)):
    data = struct.pack("<iff", 0, *quantisation) + samples.image(pixels)
    return "CompressedImage", {"format": form, "data": np.frombuffer(data, np.uint8)}


def info(k=K, p=K, d=(0,) * 5, size=(32, 24), model="plumb_bob", binning=0, roi=(0, 0, 0, 0)):
    """`roi` is the left, top, height and width."""
    matrices = {"k": k, "d": d, "r": np.eye(3), "p": p @ np.eye(3, 4)}
    return "CameraInfo", {
        **{name: np.ravel(values).astype(float) for name, values in matrices.items()},
        **{"width": size[0], "height": size[1], "distortion_model": model, "roi": roi},
        **{"binning_x": binning, "binning_y": binning},
    }


PLAIN = {DEPTH_TOPIC: image(), INFO_TOPIC: info()}


def write(path, topics=PLAIN, storage="MCAP", compression=None, times=range(2)):
    """A ROS 1 bag if `path` ends in .bag, else a ROS 2 folder. Each topic has a message a time."""
    ros1 = path.suffix == ".bag"
    if ros1:
        writer = rosbag1.Writer(path)
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
        if compression:
            mode = rosbag2.CompressionMode[compression]
            writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    store = _store(ros1)
    serialise = store.serialize_ros1 if ros1 else store.serialize_cdr
    with writer:
        connections = {
            topic: writer.add_connection(topic, f"sensor_msgs/msg/{kind}", typestore=store)
            for topic, (kind, _) in topics.items()
        }
        for time_ns in (START_NS + PERIOD_NS * each for each in times):
            for topic, (_, fields) in topics.items():
                kind = connections[topic].msgtype
                message = _message(kind, fields, topic.split("/")[1], time_ns, ros1)
                writer.write(connections[topic], time_ns, serialise(message, kind))
    return path


@cache
def _store(ros1):
    return get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)


def _message(kind, fields, frame_id, time_ns, ros1):
    types = _store(ros1).types
    stamp = types["builtin_interfaces/msg/Time"](*divmod(time_ns, 10**9))
    header = types["std_msgs/msg/Header"](*[0] * ros1, stamp, frame_id)
    fields = {name.upper() if ros1 and len(name) == 1 else name: v for name, v in fields.items()}
    if "roi" in fields:
        fields["roi"] = types["sensor_msgs/msg/RegionOfInterest"](*fields["roi"], False)
    return types[kind](header, **fields)
