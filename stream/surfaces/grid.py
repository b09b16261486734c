"""From a grid of points, as scanners save it, to a depth frame."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from depthmark.calibration import Camera, InputError, fit_pinhole
from depthmark.detectors.compiled import kernel
from depthmark.stream.frame import Frame, Placement

Y_UP = (1, -1, -1)  # the axes of scanners that put Y up and Z towards the viewer

_PLAIN = Camera(1, 1)
_MIRROR = np.array([-1, 1, 1], np.float32)
_FURTHEST_MM = 5e5  # beyond any scanner, and short of FRGC's mark for no point


def grid_frame(
    xyz_mm: np.ndarray,
    valid: np.ndarray,
    path: Path,
    camera: Camera | None,
    file_axes: tuple[int, int, int] = (1, 1, 1),
    sensor: str | None = None,
) -> Frame:
    """The frame for planes (3, h, w) in the file's axes, which this overwrites, and a mask (h, w).

    The points say what the lens and unit were, so of `camera` only the rest is used.
    """
    with np.errstate(over="ignore", invalid="ignore"):  # a file may hold any bits at all
        xyz_mm = np.ascontiguousarray(xyz_mm, np.float32)
    xs, ys, zs = xyz_mm.reshape(3, -1)
    _blank_and_turn(xs, ys, zs, valid.ravel(), file_axes)
    points = xyz_mm.transpose(1, 2, 0)

    fit, placement = fit_pinhole(points), None
    if fit and fit.exact:
        depth, seen_by = np.fmax(xyz_mm[2], 0), fit.camera
        # A camera's frame that was exported then gives exactly the results that it gave before.
        if _is_whole(depth[::16]) and _is_whole(depth):
            depth = depth.astype(np.uint16)
    else:
        from depthmark.stream.surfaces.reproject import reproject

        depth, seen_by, placement = reproject(points, fit, axes_known=file_axes == Y_UP)
    seen_by, placement = _as_mounted(replace(seen_by, sensor=sensor), placement, camera or _PLAIN)
    return Frame(
        depth, seen_by, str(path), placement=placement, file_axes=file_axes, scale_from="points"
    )


def _as_mounted(
    fitted: Camera, placement: Placement | None, given: Camera
) -> tuple[Camera, Placement | None]:
    """The `fitted` camera and its `placement`, with what only a `given` camera can say."""
    camera = replace(
        fitted,
        rotate=given.rotate,
        sensor=given.sensor or fitted.sensor,
        mirrored=given.mirrored,
        to_world=given.to_world,
    )
    if placement is None or placement.grid_mm is None:
        return camera, None
    axes, position_mm, grid_mm = placement.rotation, placement.position_mm, placement.grid_mm
    if np.linalg.det(axes) < 0:
        if not given.mirrored:
            raise InputError(
                "its grid is a mirror image of its points, so left and right are in doubt: if the "
                'sensor mirrors, as a Kinect v2 does, pass a --camera with "mirrored": true; if '
                "the file's axes are left-handed, negate one"
            )
        axes = axes * _MIRROR
    if given.mirrored:
        grid_mm = grid_mm * _MIRROR
    if given.to_world:  # the camera then takes results all the way, so that they say "world"
        in_file = np.block([[axes, position_mm[:, None]], [np.eye(4)[3]]])
        camera = replace(camera, to_world=np.array(given.to_world) @ in_file)
        axes, position_mm = np.eye(3), np.zeros(3)
    return camera, Placement(axes, position_mm, grid_mm=grid_mm)


@kernel
def _blank_and_turn(
    xs: np.ndarray, ys: np.ndarray, zs: np.ndarray, valid: np.ndarray, signs: tuple[int, int, int]
) -> None:
    """In one pass and in place: numpy's temporary arrays would make a scan a fifth slower."""
    for i in range(len(valid)):
        x, y, z = xs[i], ys[i], zs[i]
        near = (abs(x) < _FURTHEST_MM) & (abs(y) < _FURTHEST_MM) & (abs(z) < _FURTHEST_MM)
        # Some writers put zeros for a missing point, whatever its flag.
        factor = np.float32(1 if valid[i] & near & ((x != 0) | (y != 0) | (z != 0)) else np.nan)
        xs[i] = x * factor * np.float32(signs[0])
        ys[i] = y * factor * np.float32(signs[1])
        zs[i] = z * factor * np.float32(signs[2])


def _is_whole(depth_mm: np.ndarray) -> bool:
    return bool(depth_mm.max() < 2**16 and (depth_mm == np.rint(depth_mm)).all())
