"""From a frame to its faces, in the input's own frame. Every command goes through here."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.detectors import Detector, Face, Pose, Tracker, aligned_face
from depthmark.stream.clock import Clock
from depthmark.stream.diagnosis.mistakes import advise_rotation, better_mounting, explain_no_face
from depthmark.stream.formats import is_recording
from depthmark.stream.frame import Frame, Placement
from depthmark.stream.wire.record import Result


class _Sequence(NamedTuple):
    tracker: Tracker
    clock: Clock
    name: str | None  # for records, where a stream can have several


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
        if crops and detector.method != "fit":
            raise InputError("crops need a pose, which the cascade method does not give")
        self._detector, self._live, self._fps = detector, live, fps
        self._budget_ms, self._smooth, self._crops = budget_ms, smooth, crops
        self._track = live or track
        self._shared: _Sequence | None = None
        self._sequence: _Sequence | None = None
        self._source: str | None = None

    @property
    def tracking(self) -> bool:
        """Whether the last frame was part of a sequence."""
        return self._sequence is not None

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that the first face does not wait for it."""
        self._detector.warm_up()
        if self._crops:
            nobody = Face(0, 0.0, Pose(np.eye(3), np.array([0.0, 0, 600])), {})
            aligned_face(np.zeros((2, 2), np.uint16), Camera(600, 600), nobody)

    def result(self, frame: Frame) -> Result:
        """The faces in `frame`. If it is live, call `catch_up` once they have been passed on."""
        if frame.source != self._source:
            self._source, self._sequence = frame.source, self._sequence_of(frame.source)
        if self._sequence is None:
            faces = find_faces(frame, self._detector, budget_ms=self._budget_ms, crops=self._crops)
            return Result.of(frame, faces, over_budget=self._detector.over_budget)
        tracker, clock, name = self._sequence
        faces = find_faces(frame, tracker, clock.tick(frame), crops=self._crops, defer=self._live)
        return Result.of(frame, faces, over_budget=tracker.over_budget, sequence=name)

    def catch_up(self) -> None:
        """Look for newcomers in the last live frame, whose pixels must still be there."""
        if self._shared:
            self._shared.tracker.catch_up()

    def _sequence_of(self, source: str) -> _Sequence | None:
        if not self._live and is_recording(source):
            return self._new_sequence(source)
        if self._track and self._shared is None:
            self._shared = self._new_sequence(source)
        return self._shared

    def _new_sequence(self, source: str) -> _Sequence:
        tracker = Tracker(self._detector, smooth=self._smooth, budget_ms=self._budget_ms)
        return _Sequence(tracker, Clock(self._fps), None if self._live else source)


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
        if not (rotate := better_mounting(frame, model)):
            explain_no_face(frame, model)
        elif isinstance(finder, Tracker):  # a sequence needs one mounting throughout
            advise_rotation(Path(frame.source).parent, rotate)
        else:
            frame = replace(frame, camera=replace(frame.camera, rotate=rotate))
            faces = finder.detect(frame.depth, frame.camera, budget_ms)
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
    mesh = face.mesh and face.mesh._replace(
        vertices=placement.to_input(face.mesh.vertices).astype(np.float32)
    )
    return replace(face, landmarks=landmarks, pose=pose, mesh=mesh)
