"""Camera files: ours, Open3D's JSON, ROS `camera_info` YAML, and a plain 3x3 matrix."""

import json
import re
from dataclasses import asdict, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from depthmark.calibration.camera import Camera
from depthmark.calibration.errors import InputError

CAMERA_FILE_VERSION = 1
MAX_CAMERA_FILE_BYTES = 64_000
EXAMPLE = '{"fx": 600, "fy": 600, "cx": 319.5, "cy": 239.5, "depth_unit_mm": 1}'

_OUR_KEYS = [field.name for field in fields(Camera)]
_LISTS = ("distortion", "to_world")
_OTHER_PROGRAMS_KEYS = {"image_width", "image_height", "distortion_coefficients"}
_REALSENSE_KEYS = {"ppx": "cx", "ppy": "cy", "coeffs": "distortion"}
_OPENCV_MODELS = ("plumb_bob", "rational_polynomial")


def load_camera(path: Path | str) -> Camera:
    """Read a camera file of any kind. Those that state no depth unit are taken to mean 1 mm."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            return parse_camera(file.read(MAX_CAMERA_FILE_BYTES + 1), path.suffix)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def camera_json(camera: Camera, **notes: object) -> str:
    """The text of our camera file. `notes` are further keys, which readers ignore."""
    given = asdict(camera).items()
    stated = {key: value for key, value in given if value not in (None, ()) and value is not False}
    return json.dumps({"version": CAMERA_FILE_VERSION, **stated, **notes}, indent=2) + "\n"


def parse_camera(data: bytes, suffix: str) -> Camera:
    """The camera in the bytes of a file whose name ends in `suffix`."""
    if len(data) > MAX_CAMERA_FILE_BYTES:
        raise InputError(f"not a camera file: it is over {MAX_CAMERA_FILE_BYTES:,} bytes")
    try:
        content = _decode(data, suffix.lower())
    except (ValueError, RecursionError) as error:
        kind = {".json": "JSON", ".yaml": "YAML", ".yml": "YAML"}.get(suffix.lower(), "matrix text")
        raise InputError(f"not valid {kind}: {' '.join(str(error).split()):.300}") from None
    if isinstance(content, list):
        return Camera(**_from_matrix(content))
    if not isinstance(content, dict):
        raise InputError(f"not a camera file, which looks like {EXAMPLE}")
    content = {str(key).strip().lower(): value for key, value in content.items()}
    content = {_REALSENSE_KEYS.get(key, key): value for key, value in content.items()}
    if content.get("version", CAMERA_FILE_VERSION) != CAMERA_FILE_VERSION:
        raise InputError(
            f"a camera file of version {_scalar(content['version'])!r:.20}; "
            f"this release reads version {CAMERA_FILE_VERSION}"
        )
    return Camera(**_from_other_program(content) | _from_our_keys(content))


def _decode(data: bytes, suffix: str) -> object:
    if suffix == ".json":
        return json.loads(data, object_pairs_hook=_without_repeats)
    if suffix in (".yaml", ".yml"):
        import yaml

        try:  # `rostopic echo` ends each message with ---, which starts another document
            return next(yaml.safe_load_all(data), None)
        except Exception as error:  # a bad tag or date raises whatever its constructor does
            raise ValueError(error) from None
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


def _from_our_keys(content: dict[str, Any]) -> dict[str, Any]:
    """Our own keys, which may also be added to another program's file."""
    for key in sorted(content.keys() - _OUR_KEYS - _OTHER_PROGRAMS_KEYS):
        meant = get_close_matches(key, _OUR_KEYS, n=1, cutoff=0.7)
        # Left alone, a misspelt key would silently get the default. An extrinsic matrix is not one.
        if (
            meant
            and meant[0] not in content
            and isinstance(content[key], list) == (meant[0] in _LISTS)
        ):
            raise InputError(f"unknown key {key!r:.40}; did you mean {meant[0]!r}?")
    stated = {key: content[key] for key in _OUR_KEYS if content.get(key) is not None}
    return {
        key: _numbers(key, value) if key in _LISTS else _scalar(value)
        for key, value in stated.items()
    }


def _from_other_program(content: dict[str, Any]) -> dict[str, Any]:
    if "intrinsic_matrix" in content:  # Open3D, whose depth_scale is counts to the metre
        stated = _from_matrix(content["intrinsic_matrix"])
    elif "camera_matrix" in content or "k" in content:  # ROS: a calibration file, or a message
        stated = _from_matrix(content.get("camera_matrix", content.get("k")))
        lens = _numbers("distortion", content.get("distortion_coefficients", content.get("d", [])))
        model = _scalar(content.get("distortion_model", "plumb_bob"))
        if any(lens) and model not in _OPENCV_MODELS:
            raise InputError(f"the distortion model {model!r:.40} is not one of {_OPENCV_MODELS}")
        size = {key: _scalar(content.get(f"image_{key}")) for key in ("width", "height")}
        stated |= {"distortion": lens, **size}
    else:
        stated = {}
        if "distortion_coefficients" in content:
            stated["distortion"] = _numbers("distortion", content["distortion_coefficients"])
        if missing := [key for key in ("fx", "fy") if content.get(key) is None]:
            raise InputError(f"no {' or '.join(missing)}; a camera file looks like {EXAMPLE}")
    if "depth_scale" in content and "depth_unit_mm" not in content:
        scale = _scalar(content["depth_scale"])
        if "intrinsic_matrix" not in content or not isinstance(scale, float) or not scale >= 1:
            raise InputError("depth_scale differs between programs; state depth_unit_mm instead")
        stated["depth_unit_mm"] = 1000 / scale
    return stated


def _from_matrix(matrix: object) -> dict[str, Any]:
    """The intrinsics in nine numbers, given by rows or, as Open3D and MATLAB do, by columns."""
    numbers = _numbers("the camera matrix", matrix)
    if len(numbers) != 9:
        raise InputError(f"a camera matrix has 9 numbers, with decimal points, not {len(numbers)}")
    k = np.reshape(numbers, (3, 3))
    k = k.T if k[2, :2].any() else k
    if (k[0, 1], k[1, 0], *k[2]) != (0, 0, 0, 0, 1):
        raise InputError("a camera matrix looks like [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")
    (fx, _, cx), (_, fy, cy), _ = k.tolist()
    return {"fx": fx, "fy": fy, "cx": cx, "cy": cy}


def _numbers(name: str, value: object) -> tuple[float, ...]:
    """The numbers in a list, a list of rows, or ROS's {rows, cols, data}."""
    value = value.get("data") if isinstance(value, dict) else value
    if isinstance(value, list) and len(value) <= 4 and all(isinstance(row, list) for row in value):
        value = [number for row in value for number in row]
    if isinstance(value, list):
        numbers = tuple(number for number in map(_scalar, value) if isinstance(number, float))
        if len(numbers) == len(value):
            return numbers
    raise InputError(f"{name} must be a list of numbers")


def _scalar(value: Any) -> Any:
    """A float where `value` spells one, as YAML's 1e-05 does; else something short to refuse."""
    if isinstance(value, list | dict):
        return f"a {type(value).__name__}"
    try:
        return value if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return value
