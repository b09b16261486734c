"""Whether someone is well placed before the camera, and what to change if not."""

from typing import NamedTuple

import numpy as np

from depthmark.detectors import LANDMARKS, Face
from depthmark.stream.viewer.reach import Reach
from depthmark.stream.viewer.silhouettes import nearest_person_mm
from depthmark.stream.viewer.upright import Upright, nose_mm, pose_of

MOST_TURN = 35.0  # degrees
WORST_ERROR_MM = 5.0
LEAST_MEASURED = 0.7

_MARGINS_MM = np.array([[-15.0, -25, 0], [15, 10, 0]])  # of face beyond its outermost landmarks
_PLAIN_FACE_MM = np.array([[-45.0, -35, 40], [45, -35, 40], [0, 70, 20]])  # eye corners and chin
# At the picture's left, top, right and bottom.
_CUT_OFF = (
    ("The right of the face is out of the frame.", "Move to your left."),
    ("The brow is out of the frame.", "Move down, or tilt the camera up."),
    ("The left of the face is out of the frame.", "Move to your right."),
    ("The chin is out of the frame.", "Move up, or tilt the camera down."),
)


class Advice(NamedTuple):
    """`kind` stays the same while only the figures in `finding` change."""

    kind: str
    finding: str
    remedy: str = ""


def advise(face: Face, upright: Upright, reach: Reach | None) -> Advice:
    """The first thing to change for an upright `face`. A rendered scan has no `reach`."""
    distance_mm, error_mm = nose_mm(face)[2], mean_error_mm(face)
    seen = [point.measured for name, point in face.landmarks.items() if name in LANDMARKS]
    poorly_seen, cut_off = sum(seen) < LEAST_MEASURED * len(seen), _cut_off(face, upright)
    # Some cameras see nearer than is usual for their kind, so that alone is no fault.
    if reach and distance_mm < reach.near_mm and (cut_off or not all(seen)):
        return Advice("near", f"Too near, at {_metres(distance_mm)}.", "Move back.")
    if reach and distance_mm > reach.far_mm:
        return Advice("far", f"Too far, at {_metres(distance_mm)}.", "Come closer.")
    if fault := cut_off or _turned(face):
        return fault
    if poorly_seen:
        finding = f"Only {sum(seen)} of {len(seen)} points are seen."
        return Advice("covered", finding, "Show the whole face.")
    if error_mm and error_mm > WORST_ERROR_MM:
        finding = f"Measured only to about {error_mm:.0f} mm."
        return Advice("rough", finding, "Face the camera, and come closer.")
    return Advice("good", "Well placed.")


def why_no_face(upright: Upright, reach: Reach | None) -> Advice:
    if reach is None:
        return Advice("nobody", "No face in this scan.")
    if (person_mm := nearest_person_mm(upright)) is not None:
        away = f"{_metres(person_mm, 1)} away"
        if person_mm > reach.far_mm:
            remedy = f"Come closer than {_metres(reach.far_mm)}."
            return Advice("far", f"Someone seems to be {away}, which is too far.", remedy)
        if person_mm >= reach.near_mm:
            return Advice("away", "No face in view.", f"If you are {away}, face the camera.")
    height, width = upright.depth_mm.shape
    middle_mm = upright.depth_mm[height // 4 : -height // 4 : 4, width // 4 : -width // 4 : 4]
    back = f"Keep {_metres(reach.near_mm)} or more away."
    if np.count_nonzero((middle_mm > 0) & (middle_mm < reach.near_mm)) > middle_mm.size / 10:
        return Advice("near", "No face. Something is too near.", back)
    if np.count_nonzero(middle_mm) <= middle_mm.size / 4:
        return Advice("blind", "No face, and little depth: anything there is too near or too far.")
    return Advice("nobody", "No face in view.")


def mean_error_mm(face: Face) -> float | None:
    errors_mm = [point.error_mm for point in face.landmarks.values() if point.error_mm is not None]
    return float(np.mean(errors_mm)) if errors_mm else None


def _cut_off(face: Face, upright: Upright) -> Advice | None:
    if face.pose:
        xyz_mm = np.array([point.xyz for point in face.landmarks.values()][: len(LANDMARKS)])
    else:  # the cascades give no points beyond the frame
        xyz_mm = _PLAIN_FACE_MM @ pose_of(face).rotation.T + nose_mm(face)
    shares = upright.shares(xyz_mm[:, None] + _MARGINS_MM)
    beyond = np.concatenate([-shares.min(axis=(0, 1)), shares.max(axis=(0, 1)) - 1])
    if beyond.max() <= 0 or upright.frame.placement:  # a rendering ends where the scan does
        return None
    return Advice(f"edge {beyond.argmax()}", *_CUT_OFF[beyond.argmax()])


def _turned(face: Face) -> Advice | None:
    if face.pose is None or face.turn is None or face.turn <= MOST_TURN:
        return None
    leftward, downward, _ = -face.pose.translation @ face.pose.rotation  # the camera, from the head
    if abs(leftward) > abs(downward):
        remedy = f"Turn to your {'left' if leftward > 0 else 'right'}."
    else:
        remedy = f"{'Lower' if downward > 0 else 'Raise'} your chin."
    return Advice("turned", f"Turned {face.turn:.0f}° from the camera.", remedy)


def _metres(distance_mm: float, digits: int = 2) -> str:
    return f"{distance_mm / 1000:.{digits}f} m"
