"""Camera files: ours, those of other programs, and a plain 3x3 matrix."""

import io
import json
import logging
import re
from dataclasses import fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from depthmark.calibration import other_programs
from depthmark.calibration.camera import KIND_OF_IMAGE, Camera
from depthmark.calibration.errors import InputError
from depthmark.calibration.values import numbers, scalar

CAMERA_FILE_VERSION = 1
MAX_CAMERA_FILE_BYTES = 64_000
EXAMPLE = '{"fx": 600, "fy": 600, "cx": 319.5, "cy": 239.5, "depth_unit_mm": 1}'

_OUR_KEYS = [field.name for field in fields(Camera) if field.compare]
_LISTS = ("distortion", "to_world")
_FURTHER_KEYS = {"version", "wall", "depth_scale"}
_SYNONYMS = {"ppx": "cx", "ppy": "cy", "image_width": "width", "image_height": "height"}
_KINDS = {".json": "JSON", ".yaml": "YAML", ".yml": "YAML", ".npy": "NumPy data"}


def load_camera(path: Path | str) -> Camera:
    """Read a camera file of any kind. Those that state no depth unit are taken to mean 1 mm."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            return parse_camera(file.read(MAX_CAMERA_FILE_BYTES + 1), path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def camera_json(camera: Camera, wall: dict[str, object] | None = None) -> str:
    """The text of our camera file, with any figures of the `wall` that it was measured against."""
    given = ({key: getattr(camera, key) for key in _OUR_KEYS} | {"wall": wall}).items()
    stated = {key: value for key, value in given if value not in (None, ()) and value is not False}
    return json.dumps({"version": CAMERA_FILE_VERSION, **stated}, indent=2) + "\n"


def parse_camera(data: bytes, path: Path) -> Camera:
    """The camera in the bytes of a file that is called `path`."""
    if len(data) > MAX_CAMERA_FILE_BYTES:
        raise InputError(f"not a camera file: it is over {MAX_CAMERA_FILE_BYTES:,} bytes")
    try:
        content = _decode(data, path.suffix.lower())
    except Exception as error:  # a bad YAML tag or NumPy header raises whatever it happens to
        kind = _KINDS.get(path.suffix.lower(), "matrix text")
        raise InputError(f"not valid {kind}: {' '.join(str(error).split()):.300}") from None
    if isinstance(content, list):
        return replace(other_programs.from_matrix(content), unstated=KIND_OF_IMAGE)
    if not isinstance(content, dict):
        raise InputError(f"not a camera file, which looks like {EXAMPLE}")
    if isinstance(content.get("intrinsic"), dict):  # Open3D's camera parameters
        content = content["intrinsic"] | content
    content = {str(key).strip().lower(): value for key, value in content.items()}
    content = {_SYNONYMS.get(key, key): value for key, value in content.items()}
    if content.get("version", CAMERA_FILE_VERSION) != CAMERA_FILE_VERSION:
        raise InputError(
            f"a camera file of version {scalar(content['version'])!r:.20}; "
            f"this release reads version {CAMERA_FILE_VERSION}"
        )
    return _from_map(content, path)


def _decode(data: bytes, suffix: str) -> object:
    if suffix == ".json":
        return json.loads(data, object_pairs_hook=_without_repeats)
    if suffix == ".npy":
        return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False).ravel().tolist()
    if suffix in (".yaml", ".yml"):
        import yaml

        without_opencvs_marks = re.sub(rb"%YAML[: ]1\.\d|!!opencv-[\w-]+", b"", data)
        # `rostopic echo` ends each message with ---, which starts another document.
        return next(yaml.safe_load_all(without_opencvs_marks), None)
    text = re.sub(r"#.*", "", data.decode("utf-8-sig"))
    if text.lstrip().startswith("{"):
        return _decode(data, ".json")
    words = re.findall(r'[^\s,;\[\]"]+', text)
    return [float(word) for word in (words[:9] if suffix == ".cal" else words)]  # BIWI's has more


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    content: dict[str, object] = {}
    for key, value in pairs:
        if content.setdefault(key, value) is not value and content[key] != value:
            raise ValueError(f"{key!r:.40} is given twice, with different values")
    return content


def _from_map(content: dict[str, Any], path: Path) -> Camera:
    """Our own keys may also be added to another program's file, which has many that we skip."""
    unknown = _unknown_keys(content)
    ours: dict[str, Any] = {
        key: numbers(key, value) if key in _LISTS else scalar(value)
        for key in _OUR_KEYS
        if (value := content.get(key)) is not None
    }
    ours = _unit_of_open3d(content) | ours
    ours["unstated"] = tuple(key for key in KIND_OF_IMAGE if key not in ours)
    if any(map(other_programs.MATRIX_KEY.fullmatch, content)):
        added = {key: value for key, value in ours.items() if key not in ("width", "height")}
        return replace(other_programs.from_keys(content), **added)
    if missing := [key for key in ("fx", "fy") if key not in ours]:
        raise InputError(f"no {' or '.join(missing)}; a camera file looks like {EXAMPLE}")
    ours.setdefault("distortion", other_programs.distortion_of(content))
    other_programs.check_lens(content, ours["distortion"])
    camera = Camera(**ours)
    if unknown:
        message = "%r: keys that are not known, and so are ignored: %.200s"
        logging.getLogger("depthmark").warning(message, str(path), ", ".join(map(repr, unknown)))
    return camera


def _unknown_keys(content: dict[str, Any]) -> list[str]:
    """A misspelt one is refused, since the key that it stands for would get its default."""
    unknown = [
        key
        for key in sorted(content.keys() - _OUR_KEYS - _FURTHER_KEYS)
        if not (
            other_programs.DISTORTION_KEY.fullmatch(key) or other_programs.LENS_KEY.fullmatch(key)
        )
    ]
    for key in unknown:
        for meant in get_close_matches(key, _OUR_KEYS, n=1, cutoff=0.7):
            # A `rotation` matrix is no misspelling of `rotate`, nor is `sensor_id` of `sensor`.
            alike = isinstance(content[key], list) == (meant in _LISTS) and meant != "sensor"
            if alike and meant not in content:
                raise InputError(f"unknown key {key!r:.40}; did you mean {meant!r}?")
    return unknown


def _unit_of_open3d(content: dict[str, Any]) -> dict[str, float]:
    """Its `depth_scale` is counts to the metre."""
    if "depth_scale" not in content or "depth_unit_mm" in content:
        return {}
    scale = scalar(content["depth_scale"])
    if "intrinsic_matrix" not in content or not isinstance(scale, float) or not scale >= 1:
        raise InputError("depth_scale differs between programs; state depth_unit_mm instead")
    return {"depth_unit_mm": 1000 / scale}
