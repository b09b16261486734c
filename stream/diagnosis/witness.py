"""Whether a guess about a frame reveals a real face."""

from dataclasses import replace

import numpy as np

from depthmark.calibration import Camera
from depthmark.detectors import Detector
from depthmark.detectors.proportions import Proportions

_LEAST_CONFIDENCE = 0.5
_LEAST_MEASURED = 0.4


def best_face(detector: Detector, depth: np.ndarray, camera: Camera) -> Proportions | None:
    """The proportions of the surest face in `depth` (h, w) that is well seen."""
    for face in sorted(detector.detect(depth, camera), key=lambda face: -face.confidence):
        points = face.landmarks.values()
        measured = sum(point.measured for point in points) / len(points)
        if face.pose and face.confidence > _LEAST_CONFIDENCE and measured > _LEAST_MEASURED:
            return Proportions.of(
                [p.xyz.tolist() for p in points], face.pose.rotation[:, 2].tolist()
            )
    return None


def shows_a_face(detector: Detector, depth: np.ndarray, camera: Camera) -> bool:
    """Whether there is one as it is, mirrored, and a little smaller and larger.

    Stretching or inverting a scene makes chance likenesses of a face, which do not survive that.
    """
    changes = [(1, False), (1, True), (0.96, False), (1.04, False)]
    cameras = (
        replace(camera, fx=camera.fx * k, fy=camera.fy * k, mirrored=camera.mirrored != flip)
        for k, flip in changes
    )
    return all(best_face(detector, depth, each) for each in cameras)
