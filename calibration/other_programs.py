"""Cameras as ROS, OpenCV, Open3D and the RealSense SDK describe them. Keys are in lower case."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from depthmark.calibration.camera import Camera
from depthmark.calibration.errors import InputError
from depthmark.calibration.values import numbers, scalar

MATRIX_KEY = re.compile(r"(camera|intrinsic)_?matrix|k|mtx")
DISTORTION_KEY = re.compile(r"d|dist|coeffs|dist(ortion)?_?coef\w*")
LENS_KEY = re.compile(
    r"((camera|distortion|lens|projection)[_. ]?)?(model|type)(_type)?|lens|(is_?)?fisheye\w*"
)

_FISHEYE = re.compile(
    r"fish.?eye|equi(dist|solid|$)|kannala|kb[48]|f.?theta|omni(dir|$)|double.?sphere"
    r"|scaramuzza|^(ds|e?ucm|mei)$"
)
_REALSENSE_FISHEYES = (3, 5)  # the SDK's numbers for F-Theta and Kannala-Brandt
_OPENCV_LENS = re.compile(r"plumb.?bob|rational.?polynomial|brown.?conrady|rad.*tan|opencv")


def check_lens(content: dict[str, Any], distortion: tuple[float, ...]) -> None:
    """Refuse a lens that is no pinhole with OpenCV's distortion. A fisheye is none even at zero."""
    for key in filter(LENS_KEY.fullmatch, content):
        lens = scalar(content[key])
        if (
            _FISHEYE.search(str(lens).lower())
            or (key == "model" and lens in _REALSENSE_FISHEYES)
            or ("fisheye" in key and lens == 1)
        ):
            raise InputError(
                f"a fisheye lens ({key}: {lens!s:.40}) is not supported; undistort the images, "
                "and give the camera of the undistorted ones"
            )
    model = str(scalar(content.get("distortion_model") or "plumb_bob"))
    if any(distortion) and not _OPENCV_LENS.search(model.lower()):
        raise InputError(f"the distortion model {model!r:.40} is not OpenCV's, which is plumb_bob")


def distortion_of(content: dict[str, Any]) -> tuple[float, ...]:
    stated = (content[key] for key in filter(DISTORTION_KEY.fullmatch, content))
    # A lone number is something else, such as a distance.
    lists = (value for value in stated if not isinstance(value, int | float | None))
    return numbers("distortion", next(lists, ()))


def from_keys(content: dict[str, Any]) -> Camera:
    """The camera of a map that has a `MATRIX_KEY`, such as a ROS `CameraInfo` message."""
    key = next(filter(MATRIX_KEY.fullmatch, content))
    width, height = (
        scalar(content.get(f"image_{side}", content.get(side))) or None
        for side in ("width", "height")
    )
    distortion = distortion_of(content)
    check_lens(content, distortion)
    camera = replace(from_matrix(content[key]), distortion=distortion, width=width, height=height)
    return _windowed(camera, content)


def from_matrix(matrix: object) -> Camera:
    """The intrinsics in nine numbers, given by rows or, as Open3D and MATLAB do, by columns."""
    values = numbers("the camera matrix", matrix)
    if len(values) != 9:
        raise InputError(f"a camera matrix has 9 numbers, with decimal points, not {len(values)}")
    if not any(values):
        raise InputError("its camera matrix is all zeros: the camera was never calibrated")
    k = np.reshape(values, (3, 3))
    k = k.T if k[2, :2].any() else k
    if (k[0, 1], k[1, 0], *k[2]) != (0, 0, 0, 0, 1):
        raise InputError("a camera matrix looks like [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")
    (fx, _, cx), (_, fy, cy), _ = k.tolist()
    return Camera(fx, fy, cx, cy)


def _windowed(camera: Camera, content: dict[str, Any]) -> Camera:
    """ROS calibrates the whole sensor, of which an image is the region `roi`, binned."""
    roi = content["roi"] if isinstance(content.get("roi"), dict) else {}
    window = [roi.get(key, 0) for key in ("x_offset", "y_offset", "width", "height")]
    left, top, width, height = numbers("roi", window)
    binning = numbers("binning", [content.get(f"binning_{axis}", 0) for axis in "xy"])
    across, down = (max(pixels, 1) for pixels in binning)
    width, height = width or camera.width or 0, height or camera.height or 0
    assert camera.cx is not None and camera.cy is not None
    return replace(
        camera,
        fx=camera.fx / across,
        fy=camera.fy / down,
        cx=(camera.cx - left) / across,
        cy=(camera.cy - top) / down,
        width=width // across or None,  # type: ignore[arg-type]
        height=height // down or None,  # type: ignore[arg-type]
    )
