"""From a frame to its faces, in the input's own frame. Every command goes through here."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from depthmark.detectors import Detector, Face, Pose, Tracker, aligned_face
from depthmark.stream.clock import Clock
from depthmark.stream.diagnosis import better_mounting, explain_no_face
from depthmark.stream.formats import is_recording
from depthmark.stream.frame import Frame, Placement
from depthmark.stream.wire.record import Result


class _Sequence(NamedTuple):
    tracker: Tracker
    clock: Clock


class Finder:
    """Finds the faces in frame after frame, and is where it is decided whether to track them.

    A `live` camera's frames are one sequence, and so are each recording's. Other files are
    searched one by one, unless `track` takes them for one sequence, at `fps` if they have no times.
    """

    def __init__(
        self,
        detector: Detector,
        *,
        live: bool = False,
        track: bool = False,
        fps: float | None = None,
        budget_ms: float | None = None,
        smooth: bool = True,
        crops: bool = False,
    ) -> None:
        self._detector, self._live, self._fps = detector, live, fps
        self._budget_ms, self._smooth, self._crops = budget_ms, smooth, crops
        self._shared = self._new_sequence() if live or track else None
        self._sequence = self._shared
        self._source: str | None = None

    @property
    def tracking(self) -> bool:
        """Whether the last frame was part of a sequence."""
        return self._sequence is not None

    def result(self, frame: Frame) -> Result:
        """The faces in `frame`. If it is live, call `catch_up` once they have been passed on."""
        if frame.source != self._source:
            self._source = frame.source
            alone = not self._live and is_recording(frame.source)
            self._sequence = self._new_sequence() if alone else self._shared
        if self._sequence is None:
            faces = find_faces(frame, self._detector, budget_ms=self._budget_ms, crops=self._crops)
            return Result.of(frame, faces, over_budget=self._detector.over_budget)
        tracker, clock = self._sequence
        faces = find_faces(frame, tracker, clock.tick(frame), crops=self._crops, defer=self._live)
        return Result.of(frame, faces, over_budget=tracker.over_budget)

    def catch_up(self) -> None:
        """Look for newcomers in the last live frame, whose pixels must still be there."""
        if self._shared:
            self._shared.tracker.catch_up()

    def _new_sequence(self) -> _Sequence:
        tracker = Tracker(self._detector, smooth=self._smooth, budget_ms=self._budget_ms)
        return _Sequence(tracker, Clock(self._fps))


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
    return [_placed(face, frame, frame.placement) for face in faces]


def _placed(face: Face, frame: Frame, placement: Placement) -> Face:
    """`face`, as the rendering camera saw it, in the input's frame."""
    xyz = np.array([landmark.xyz for landmark in face.landmarks.values()])
    if placement.grid_mm is None:
        uv = np.array([landmark.uv for landmark in face.landmarks.values()])
    else:
        uv = placement.grid_uv(frame.camera.from_world(xyz))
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
