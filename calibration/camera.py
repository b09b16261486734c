"""The camera model. Its frame is in millimetres: x right, y down, z forward."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from numbers import Real

import numpy as np

from depthmark.calibration.errors import InputError

SENSORS = ("stereo", "time-of-flight", "structured-light", "laser")
# What a depth image's numbers mean, which other programs' camera files cannot say.
KIND_OF_IMAGE = ("depth_unit_mm", "sensor", "mirrored", "radial")

_DISTORTION_LENGTHS = (0, 4, 5, 8, 12, 14)
_QUARTER_TURN = np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]])
_TURNS = [np.linalg.matrix_power(_QUARTER_TURN, n) for n in range(4)]
_RIGID_WITHIN = 2e-3  # a rotation that was written with three decimals


@dataclass(frozen=True)
class Camera:
    """A depth camera. Pixel centres are at integers.

    `cx` and `cy` default to the image centre. `rotate` is the clockwise turn, in degrees (0, 90,
    180 or 270), that makes the picture upright. `distortion` is in OpenCV's order: k1, k2, p1, p2,
    k3 and so on. With `width` and `height`, an image of another size is refused.

    `sensor` is one of SENSORS. A `mirrored` image is flipped left to right: the other fields
    describe it as it is stored, while points are true. `radial` depth is distance along the ray.
    `to_world` (4, 4), by rows and in millimetres, takes results into the frame of a room or robot.
    `unstated` are the keys of KIND_OF_IMAGE that its file left out, for `replacing`.
    """

    fx: float
    fy: float
    cx: float | None = None
    cy: float | None = None
    depth_unit_mm: float = 1.0
    distortion: tuple[float, ...] = ()
    rotate: int = 0
    width: int | None = None
    height: int | None = None
    sensor: str | None = None
    mirrored: bool = False
    radial: bool = False
    to_world: tuple[tuple[float, ...], ...] | None = None
    unstated: tuple[str, ...] = field(default=KIND_OF_IMAGE[1:], repr=False, compare=False)

    def __post_init__(self) -> None:
        plain: dict[str, object] = {}
        for name in ("fx", "fy", "depth_unit_mm"):
            plain[name] = _number(name, getattr(self, name), 1e-6, 1e6)
        for name in ("cx", "cy"):
            if getattr(self, name) is not None:
                plain[name] = _number(name, getattr(self, name), -1e6, 1e6)
        for name in ("width", "height"):
            if getattr(self, name) is not None:
                plain[name] = int(_number(name, getattr(self, name), 1, 1e6))
        if (self.width is None) != (self.height is None):
            raise InputError("give both width and height, or neither")

        rotate = _number("rotate", self.rotate, -360, 360)
        if rotate % 90:
            raise InputError(f"rotate must be 0, 90, 180 or 270, not {rotate:g}")
        plain["rotate"] = int(rotate) % 360

        distortion = tuple(_number("distortion", k, -1e6, 1e6) for k in self.distortion)
        if len(distortion) not in _DISTORTION_LENGTHS:
            raise InputError(
                f"distortion must be 4, 5, 8, 12 or 14 numbers in OpenCV's order, "
                f"not {len(distortion)}"
            )
        plain["distortion"] = distortion if any(distortion) else ()

        if self.sensor not in (None, *SENSORS):
            raise InputError(f"sensor must be one of {', '.join(SENSORS)}, not {self.sensor!r:.40}")
        for name in ("mirrored", "radial"):
            if not isinstance(flag := getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} must be true or false, not {flag!r:.40}")
            plain[name] = bool(flag)
        if self.to_world is not None:
            plain["to_world"] = _rigid(self.to_world)
        for name, value in plain.items():
            object.__setattr__(self, name, value)

    def replacing(self, own: "Camera") -> "Camera":
        """This camera in place of a device's or recording's `own`, of which it keeps the rest."""
        silent = [key for key in self.unstated if getattr(self, key) == getattr(Camera, key)]
        return _changed(self, **{key: getattr(own, key) for key in silent})

    def centre(self, shape: tuple[int, ...]) -> tuple[float, float]:
        """The principal point (cx, cy) in an image of `shape` (h, w), which must be our size."""
        if self.width is not None and (self.height, self.width) != shape[:2]:
            raise InputError(
                f"the camera is for another resolution: {self.width}x{self.height}, "
                f"but the frame is {shape[1]}x{shape[0]}"
            )
        cx = (shape[1] - 1) / 2 if self.cx is None else self.cx
        cy = (shape[0] - 1) / 2 if self.cy is None else self.cy
        return cx, cy

    def matrix(self, shape: tuple[int, ...]) -> np.ndarray:
        """The camera matrix (3, 3) for an image of `shape` (h, w)."""
        cx, cy = self.centre(shape)
        return np.array([[self.fx, 0, cx], [0, self.fy, cy], [0, 0, 1]])

    def project(self, xyz: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Points (..., 3) to pixels (..., 2) in an image of `shape` (h, w)."""
        xyz = xyz * (-1, 1, 1) if self.mirrored else xyz
        if not self.distortion or not xyz.size:
            return xyz[..., :2] / xyz[..., 2:] * (self.fx, self.fy) + self.centre(shape)
        import cv2

        points, still = np.array(xyz, float).reshape(-1, 1, 3), np.zeros(3)
        uv = cv2.projectPoints(points, still, still, self.matrix(shape), np.array(self.distortion))
        return uv[0].reshape(*xyz.shape[:-1], 2)

    def unproject(self, uv: np.ndarray, z_mm: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Pixels (..., 2) at distances (...) along the optical axis, to points (..., 3)."""
        z_mm = np.asarray(z_mm, dtype=float)[..., None]
        slopes = self._slopes(np.asarray(uv), shape) * (-1 if self.mirrored else 1, 1)
        return np.concatenate([slopes * z_mm, z_mm], axis=-1)

    def points(self, depth: np.ndarray) -> np.ndarray:
        """The point (h, w, 3) of each pixel of `depth` (h, w), NaN where it has none."""
        reach_mm = np.where(np.isfinite(depth) & (depth > 0), depth, np.nan) * self.depth_unit_mm
        return _rays(self, depth.shape) * reach_mm[..., None]

    def in_world(self, xyz: np.ndarray) -> np.ndarray:
        """Points (..., 3) of this camera's frame in that of `to_world`, if there is one."""
        if self.to_world is None:
            return xyz
        matrix = np.array(self.to_world)
        return xyz @ matrix[:3, :3].T + matrix[:3, 3]

    def from_world(self, xyz: np.ndarray) -> np.ndarray:
        """The inverse of `in_world`."""
        if self.to_world is None:
            return xyz
        matrix = np.array(self.to_world)
        return (xyz - matrix[:3, 3]) @ matrix[:3, :3]

    def upright(self, depth: np.ndarray) -> tuple[np.ndarray, "Camera"]:
        """`depth` (h, w) as an upright, unmirrored pinhole here sees it, and that camera."""
        camera = self.upright_pinhole(depth.shape)
        if self.distortion and depth.size:
            sources = self.upright_sources(depth.shape)
            return np.where(sources >= 0, depth.ravel().take(sources), 0), camera
        return self.turned_upright(depth), camera

    def upright_pinhole(self, shape: tuple[int, ...]) -> "Camera":
        """The camera that `upright` gives for an image of `shape` (h, w)."""
        return _upright_pinhole(self, shape)

    def upright_sources(self, shape: tuple[int, ...]) -> np.ndarray:
        """For each pixel of `upright`, the flat index of the one that it shows, or -1."""
        return _upright_sources(self, shape)

    def turned_upright(self, image: np.ndarray) -> np.ndarray:
        """A view of `image` (h, w, ...) with `rotate` and `mirrored` undone."""
        turned = np.rot90(image, -self.rotate // 90)
        return turned[:, ::-1] if self.mirrored else turned

    @property
    def from_upright(self) -> np.ndarray:
        """The rotation (3, 3) that takes the upright camera's points into this camera's frame."""
        return _TURNS[(-self.rotate if self.mirrored else self.rotate) // 90 % 4].copy()

    def _slopes(self, uv: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """x / z and y / z (..., 2) of the rays through pixels (..., 2)."""
        if not self.distortion or not uv.size:
            return (uv - self.centre(shape)) / (self.fx, self.fy)
        import cv2

        # By default the inverse stops after five steps, short of a wide lens's corners.
        pixels, until = np.array(uv, float).reshape(-1, 1, 2), (cv2.TERM_CRITERIA_COUNT, 30, 0.0)
        lens = self.matrix(shape), np.array(self.distortion)
        undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # its name in OpenCV 4
        return undistort(pixels, *lens, R=None, P=None, criteria=until).reshape(uv.shape)


_changed = lru_cache(maxsize=2)(replace)  # for every frame of a stream


def _number(name: str, value: object, least: float, most: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or value != value:
        raise InputError(f"{name} must be a number, not {value!r:.40}")
    if not least <= value <= most:  # type: ignore[operator]
        raise InputError(f"{name} must be between {least:g} and {most:g}, not {value!s:.40}")
    return float(value)


def _rigid(to_world: object) -> tuple[tuple[float, ...], ...]:
    """A rigid transform by rows, with the rounding taken out of its rotation."""
    try:
        matrix = np.array(to_world, float).reshape(4, 4)
    except (TypeError, ValueError, OverflowError):
        raise InputError("to_world must be a 4x4 matrix of numbers, by rows") from None
    if not (np.abs(matrix) < 1e12).all() or matrix[3].tolist() != [0, 0, 0, 1]:
        raise InputError("to_world must be finite, and by rows: its last row is 0, 0, 0, 1")
    left, stretches, right = np.linalg.svd(matrix[:3, :3])
    skew = np.abs(stretches - 1).max()
    if skew > _RIGID_WITHIN or np.linalg.det(matrix[:3, :3]) < 0:
        raise InputError("to_world must be rigid: it may turn and shift, but not scale or mirror")
    if skew > 1e-12:  # so that a camera that is saved and read again is equal
        matrix[:3, :3] = left @ right
    return tuple(map(tuple, matrix.tolist()))


@lru_cache(maxsize=2)
def _rays(camera: Camera, shape: tuple[int, int]) -> np.ndarray:
    """Each pixel's point (h, w, 3) at a depth of 1."""
    rays = camera.unproject(np.indices(shape)[::-1].transpose(1, 2, 0), np.ones(shape), shape)
    return rays / np.linalg.norm(rays, axis=2, keepdims=True) if camera.radial else rays


@lru_cache(maxsize=16)
def _upright_pinhole(camera: Camera, shape: tuple[int, int]) -> Camera:
    (height, width), (cx, cy), fx, fy = shape, camera.centre(shape), camera.fx, camera.fy
    for _ in range(camera.rotate // 90):
        fx, fy, cx, cy, height, width = fy, fx, height - 1 - cy, cx, width, height
    cx = width - 1 - cx if camera.mirrored else cx
    return Camera(fx, fy, cx, cy, camera.depth_unit_mm, sensor=camera.sensor, radial=camera.radial)


@lru_cache(maxsize=4)
def _upright_sources(camera: Camera, shape: tuple[int, int]) -> np.ndarray:
    """The nearest pixel is shown, since a blend of a face's edge and the wall is on neither."""
    import cv2

    matrix, lens = camera.matrix(shape), np.array(camera.distortion)
    maps = cv2.initUndistortRectifyMap(matrix, lens, np.eye(3), matrix, shape[::-1], cv2.CV_32FC1)
    columns, rows = (camera.turned_upright(np.rint(each)) for each in maps)
    inside = (columns >= 0) & (columns < shape[1]) & (rows >= 0) & (rows < shape[0])
    sources = np.where(inside, rows.astype(float) * shape[1] + columns, -1)
    return np.ascontiguousarray(sources, np.int32)
