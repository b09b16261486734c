"""Catching a point whose xyz and uv differ: one of them was corrected, and would be ignored."""

from itertools import product

import numpy as np

from depthmark.calibration import InputError
from depthmark.stream.frame import Frame
from depthmark.tools.labels.entry import Entry, Points

SLACK_PIXELS = 0.501  # whole pixels are rounded
_SLACK_IN_ANY_VIEW = 0.05  # since a fitted view follows a point that was moved most of the way
_FEWEST_FOR_VIEW = 6
_CORNERS = np.array(list(product((-1, 1), repeat=3)))


def check_twins(entry: Entry, labels: Points, frame: Frame) -> None:
    """Refuse `entry` unless each uv is the pixel of its xyz. `labels` are in the camera's frame."""
    names = [name for name in entry.twins if name in labels and labels[name][2] > 1]
    if not names:
        return
    xyz = np.array([labels[name] for name in names])
    stated = np.array([entry.twins[name][0] for name in names])
    rounding_mm = _rounding(np.array([entry.points[name] for name in names])) * frame.mm_per_unit
    slack = 2 * rounding_mm * frame.camera.fx / xyz[:, 2].min()
    if frame.mesh_unit:
        # Its pixels are those of a rendered view, which is another for each model and release.
        slack += 2 * _rounding(stated) + _SLACK_IN_ANY_VIEW
        if len(names) >= _FEWEST_FOR_VIEW and _misfit_to_any_view(xyz, stated) > slack:
            raise InputError(
                f"{entry.twins[names[0]][1]}: the u and v of {entry.file!r} no longer fit its x, y "
                "and z. A mesh has no pixels: correct x, y and z, and empty that point's u and v"
            )
        return
    # On a grid's steep parts, such as the nose's wing, rounding moves a point by several pixels.
    nearby = np.concatenate([xyz, *(xyz + rounding_mm * _CORNERS[:, None])])
    placement = frame.placement
    uv = placement.grid_uv(nearby) if placement else frame.camera.project(nearby, frame.depth.shape)
    uv = uv.reshape(-1, len(names), 2)
    gaps = np.maximum(uv.min(axis=0) - stated, stated - uv.max(axis=0)).max(axis=1)
    for name, (u, v), gap in zip(names, uv[0], gaps, strict=True):
        if gap > SLACK_PIXELS + slack / 2:
            (stated_u, stated_v), where = entry.twins[name]
            raise InputError(
                f"{where}: {name} has u, v = {stated_u:.1f}, {stated_v:.1f}, but its x, y, z lie "
                f"at pixel {u:.1f}, {v:.1f}. Keep the ones that you corrected, and empty the others"
            )


def _rounding(numbers: np.ndarray) -> float:
    """How far `numbers` may have moved when they were written with as few decimals as they have."""
    return next((0.5 / 10**n for n in range(7) if np.array_equal(numbers.round(n), numbers)), 0.0)


def _misfit_to_any_view(xyz: np.ndarray, uv: np.ndarray) -> float:
    """The most that pixels (n, 2) are off those of points (n, 3), in the camera that fits best."""
    xyz, uv = xyz - xyz.mean(axis=0), uv - uv.mean(axis=0)
    affine = np.kron(np.eye(2), np.column_stack([xyz, np.ones(len(xyz))]))
    terms = np.hstack([affine, -uv.T.reshape(-1, 1) * np.tile(xyz, (2, 1))])
    pixels = uv.T.ravel()
    return float(np.abs(terms @ np.linalg.lstsq(terms, pixels)[0] - pixels).max())
