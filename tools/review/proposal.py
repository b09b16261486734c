"""What the detector proposes for one face, and the views in which a person corrects it."""

from functools import cached_property

import numpy as np
from scipy.ndimage import binary_fill_holes

from depthmark.detectors import Detector, Face
from depthmark.detectors.range_image import range_image
from depthmark.stream.viewer.portrait import SIDE_MM, Portrait, blurred, portrait
from depthmark.stream.viewer.upright import Upright, pose_of

TURNS = {"front": 0.0, "left": 70.0, "right": -70.0}  # the side of the head that each view shows

_SIDE_PX = 640
_BRIDGED_MM = 2.5  # a point may be put in a hole of about four times this, such as a pupil's
_FAR_SIDE_MM = 8.0  # past the middle of the face
_STRAYED_MM = 30.0


class Proposal:
    """A `face` as the `upright` camera sees it."""

    def __init__(self, upright: Upright, face: Face) -> None:
        self.face, self.pose, self._upright = face, pose_of(face), upright

    @classmethod
    def at_nose(cls, upright: Upright, detector: Detector, nose_mm: np.ndarray) -> "Proposal":
        """For a face that the search missed: the fit from there or, if it strays, the mean face."""
        image, model = range_image(upright.depth_mm, upright.camera), detector.model.fit
        start = model.start_at(nose_mm.tolist())
        fit = model.finish(image, start)
        if not np.linalg.norm(fit.shape.nose_mm - nose_mm) < _STRAYED_MM:
            fit = fit.at(start.shape)
        fit = detector.completed(image, fit, new=False)
        return cls(upright, detector.report(0, fit, image, upright.camera))

    @cached_property
    def views(self) -> dict[str, Portrait]:
        return {
            name: portrait(self._upright, self.pose, _SIDE_PX, turn) for name, turn in TURNS.items()
        }

    @property
    def clearer_side(self) -> str:
        """The side of the head that is turned to the camera."""
        return "left" if self.pose.translation @ self.pose.rotation[:, 0] <= 0 else "right"

    def places(self, xyz_mm: np.ndarray) -> dict[str, list[float] | None]:
        """Where a point (3,) lies in each view. It has no place in that of the other side."""
        leftward_mm = (xyz_mm - self.pose.translation) @ self.pose.rotation[:, 0]
        return {
            name: None
            if leftward_mm * np.sign(TURNS[name]) < -_FAR_SIDE_MM
            else view.shares(xyz_mm).tolist()
            for name, view in self.views.items()
        }

    def on_surface(self, view_name: str, shares: np.ndarray) -> np.ndarray | None:
        """The point (3,) of the surface at `shares` (2,) of a view, or else the nearest to that."""
        view, depth_mm = self.views[view_name], self._bridged[view_name]
        column, row = (shares * _SIDE_PX).astype(int).clip(0, _SIDE_PX - 1)
        if np.isnan(depth_mm[row, column]):
            if (nearest := nearest_pixel(np.isfinite(view.depth_mm), column, row)) is None:
                return None
            (column, row), shares = nearest, (nearest + 0.5) / _SIDE_PX
        return view.axes @ [*(shares - 0.5) * SIDE_MM, depth_mm[row, column]] + view.centre_mm

    @cached_property
    def _bridged(self) -> dict[str, np.ndarray]:
        return {name: _without_small_holes(view.depth_mm) for name, view in self.views.items()}


def nearest_pixel(among: np.ndarray, column: float, row: float) -> np.ndarray | None:
    """The column and row (2,) of the nearest pixel that is true in `among` (h, w)."""
    pixels = np.argwhere(among)[:, ::-1]
    return pixels[np.hypot(*(pixels - (column, row)).T).argmin()] if len(pixels) else None


def _without_small_holes(depth_mm: np.ndarray) -> np.ndarray:
    """The outline stays where it is, so that no point is put in the air beside the head."""
    sigma_px, holes = _BRIDGED_MM * _SIDE_PX / SIDE_MM, np.isnan(depth_mm)
    enclosed = binary_fill_holes(~holes) & holes
    return np.where(enclosed, blurred(depth_mm, sigma_px), depth_mm)
