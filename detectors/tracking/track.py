"""What a tracker knows of one face."""

from dataclasses import dataclass

from depthmark.calibration import Camera
from depthmark.detectors.budget import Budget
from depthmark.detectors.face import Face
from depthmark.detectors.fit.stage import STILL, Fit, Vector
from depthmark.detectors.range_image import RangeImage
from depthmark.detectors.surface.fitting import View
from depthmark.detectors.surface.whole_face import WholeFace
from depthmark.detectors.tracking.identity import Identity
from depthmark.detectors.tracking.smoothing import Smoother

_MOMENTUM = 0.7  # the share of its last speed that a face is expected to keep


@dataclass(slots=True, eq=False)
class Track:
    """Its `fit` is from `seen_s`, and its surface was last fitted at `viewed_s`.

    It has a `view` only if that was in the same frame.
    """

    id: int
    identity: Identity
    whole_face: WholeFace | None
    fit: Fit
    view: View | None
    seen_s: float
    viewed_s: float
    smoother: Smoother | None = None
    velocity_mm_s: Vector = STILL

    @property
    def nose_mm(self) -> list[float]:
        return self.fit.shape.nose_mm

    def drift_mm(self, elapsed_s: float) -> Vector:
        x, y, z = self.velocity_mm_s
        return x * elapsed_s, y * elapsed_s, z * elapsed_s

    def move_to(self, fit: Fit, time_s: float, elapsed_s: float) -> None:
        (x, y, z), (old_x, old_y, old_z) = fit.shape.nose_mm, self.nose_mm
        rate = _MOMENTUM / elapsed_s
        self.velocity_mm_s = (x - old_x) * rate, (y - old_y) * rate, (z - old_z) * rate
        self.fit, self.seen_s = fit, time_s

    def add_extras(self, face: Face, image: RangeImage, camera: Camera, budget: Budget) -> None:
        """The shape is that of all views so far, and the pose and expression are this frame's."""
        if self.whole_face:
            portrait = self.identity.portrait_for(self.view)
            self.whole_face.sign(face, portrait)
            if self.view:
                portrait.impose_on(self.view)
                self.whole_face.describe(face, self.view, self.fit, image, camera, budget)
