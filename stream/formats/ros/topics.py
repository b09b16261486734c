"""Which of a recording's topics holds its depth, and which the camera that took it."""

import re
from os.path import commonprefix
from posixpath import dirname
from typing import Any

import numpy as np

from depthmark.calibration import InputError
from depthmark.stream.formats.ros.images import DEPTH_ENCODINGS, depth_of, encoding_of
from depthmark.stream.formats.ros.messages import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE
from depthmark.stream.formats.ros.storage import Storage, first_message

_CONTENT_WORD = re.compile(
    r"depth(?!_?(?:cam|sensor|ai))"  # a depth camera has other images too
    r"|(?<![a-z])(?:(?:(?:near|n)?ir|ab)(?![a-z])|infra|ampl|intens|conf|dispar|therm|reflect"
    r"|signal|gr[ae]y|bright|noise|mask|label|segment)"
)
# From one pixel to the next, real depth typically changes by 0.2% or less, and infrared by 10%.
_SMOOTH = 0.015


def depth_topic(storage: Storage, wanted: str | None) -> str | None:
    """The `wanted` topic or the only one that holds depth, if this file has it."""
    images = [
        name for name, (kind, _) in storage.topics.items() if kind in (IMAGE, COMPRESSED_IMAGE)
    ]
    images.sort(key=lambda name: (storage.topics[name].kind != IMAGE, name))
    if wanted is not None:
        spellings = {name: (name.strip("/"), _camera_topic(name).strip("/")) for name in images}
        return next((name for name in images if wanted.strip("/") in spellings[name]), None)
    fitting: dict[str, str] = {}
    for name in images:  # a compressed copy of a topic is no second choice
        if _camera_topic(name) not in fitting and _holds_depth(storage, name):
            fitting[_camera_topic(name)] = name
    names = list(fitting.values())
    # mono16 is how brightness is published, though some drivers use it for depth too.
    names = [name for name in names if not _may_be_brightness(storage, name)] or names
    if len(names) > 1:
        raise InputError(f"several topics hold depth; choose one with --topic: {', '.join(names)}")
    return next(iter(names), None)


def info_topic(storage: Storage, depth: str) -> str | None:
    """The camera info that is published beside `depth` or, failing that, in its optical frame."""
    frame_id = first_message(storage, depth).header.frame_id
    likeness = {
        name: (
            dirname(name) == dirname(_camera_topic(depth)),
            bool(frame_id) and first_message(storage, name).header.frame_id == frame_id,
            len(commonprefix([name, depth])),  # noqa: RUF071
        )
        for name, (kind, _) in storage.topics.items()
        if kind == CAMERA_INFO
    }
    best = max(likeness, key=likeness.__getitem__, default=None)
    return best if best and any(likeness[best][:2]) else None


def is_rectified(topic: str) -> bool:
    """No message says so, but ROS's convention is to put it in the name."""
    return re.search(r"(?<![a-z])rect", topic.lower()) is not None


def _camera_topic(name: str) -> str:
    """The topic of which `name` may be a compressed copy."""
    return re.sub(r"/compressed(Depth)?$", "", name)


def _named_content(topic: str) -> str | None:
    """The last word that says what an image shows. `depth_to_ir` is depth, in another's view."""
    words = _CONTENT_WORD.findall(re.sub(r"_to_[^/]*", "", _camera_topic(topic).lower()))
    return words[-1] if words else None


def _may_be_brightness(storage: Storage, topic: str) -> bool:
    return _named_content(topic) is None and encoding_of(first_message(storage, topic)) == "mono16"


def _holds_depth(storage: Storage, topic: str) -> bool:
    named = _named_content(topic)
    if named not in ("depth", None):
        return False
    image = first_message(storage, topic)
    if encoding_of(image) not in DEPTH_ENCODINGS:
        return False
    return (named == "depth" and encoding_of(image) != "mono16") or _is_smooth(image)


def _is_smooth(image: Any) -> bool:
    """Surfaces are, while brightness has texture and shot noise. A blank image passes."""
    with np.errstate(all="ignore"):
        steps = np.abs(np.diff(np.log(depth_of(image), dtype=np.float32)))
    steps = steps[np.isfinite(steps)]
    return not steps.size or bool(np.median(steps) < _SMOOTH)
