"""From a frame to its faces, in the input's own frame. Every command goes through here."""

from dataclasses import replace

import numpy as np

from depthmark.detectors import Detector, Face, Pose, Tracker, aligned_face
from depthmark.stream.diagnosis import better_mounting, explain_no_face
from depthmark.stream.frame import Frame, Placement


def find_faces(
    frame: Frame,
    finder: Detector | Tracker,
    time_s: float = 0.0,
    *,
    budget_ms: float | None = None,
    crops: bool = False,
    defer: bool = False,
) -> list[Face]:
    """The faces in `frame`. `time_s` and `defer` are for a tracker; `budget_ms` for a detector.

    Raises `InputError` where a file shows no face because its depth is not what it is said to be.
    """
    if isinstance(finder, Detector):
        faces = finder.detect(frame.depth, frame.camera, budget_ms)
    else:
        faces = finder.update(frame.depth, frame.camera, time_s, defer=defer)
    if not faces and frame.scale_from != "device":
        model = (finder if isinstance(finder, Detector) else finder.detector).model
        # A lone picture can be turned upright. A sequence needs one mounting throughout.
        if isinstance(finder, Tracker):
            explain_no_face(frame, model)
        elif rotate := better_mounting(frame, model):
            frame = replace(frame, camera=replace(frame.camera, rotate=rotate))
            faces = finder.detect(frame.depth, frame.camera, budget_ms)
        else:
            explain_no_face(frame, model, mounting_tried=True)
    if crops:
        for face in faces:
            if face.pose is not None:
                face.crop = aligned_face(frame.depth, frame.camera, face)
    if frame.placement is None:
        return faces
    return [_placed(face, frame.placement) for face in faces]


def _placed(face: Face, placement: Placement) -> Face:
    """`face`, as the rendering camera saw it, in the input's frame."""
    xyz = np.array([landmark.xyz for landmark in face.landmarks.values()])
    if placement.grid_mm is None:
        uv = np.array([landmark.uv for landmark in face.landmarks.values()])
    else:
        uv = placement.grid_uv(xyz)
    landmarks = {
        name: landmark._replace(xyz=point, uv=pixel)
        for (name, landmark), point, pixel in zip(
            face.landmarks.items(), placement.to_input(xyz), uv, strict=True
        )
    }
    pose = face.pose and Pose(
        placement.rotation @ face.pose.rotation, placement.to_input(face.pose.translation)
    )
    return replace(face, landmarks=landmarks, pose=pose)
