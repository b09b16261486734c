"""The mesh, expression and signature of one person, for those who ask for them."""

from typing import Literal, NamedTuple

from depthmark.calibration import Camera
from depthmark.detectors.budget import Budget
from depthmark.detectors.face import Face
from depthmark.detectors.fit.stage import Fit
from depthmark.detectors.range_image import RangeImage
from depthmark.detectors.surface.expression import Expression
from depthmark.detectors.surface.fitting import View
from depthmark.detectors.surface.mesh import Skin
from depthmark.detectors.surface.model import SurfaceModel
from depthmark.detectors.surface.portrait import Portrait


class Extras(NamedTuple):
    """Which of a Face's optional fields are wanted. A "neutral" mesh has no expression."""

    mesh: bool | Literal["neutral"] = False
    expression: bool = False
    signature: bool = False


class WholeFace:
    """Fills in the `extras` of one person's Faces, which are steadied from frame to frame."""

    def __init__(self, model: SurfaceModel, extras: Extras, smooth: bool) -> None:
        self._skin = Skin(model, smooth, extras.mesh == "neutral") if extras.mesh else None
        self._expression = Expression(model.actions, smooth) if extras.expression else None
        self._signature_model = model.name if extras.signature else None

    def sign(self, face: Face, portrait: Portrait) -> None:
        """It needs no view of this frame, so a budget that allows none only leaves it older."""
        if self._signature_model:
            face.signature, face.signature_model = portrait.signature, self._signature_model

    def describe(
        self, face: Face, view: View, fit: Fit, image: RangeImage, camera: Camera, budget: Budget
    ) -> None:
        """Add the expression and, if there is time, the mesh."""
        if self._expression:
            face.expression = self._expression(view)
        if self._skin and budget.allows("mesh"):
            face.mesh = self._skin(image, camera, fit, view)
