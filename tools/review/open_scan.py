"""One scan under review: its labels laid over the detector's proposals, and changes to them."""

import math
from dataclasses import dataclass

import numpy as np

from depthmark.calibration import InputError
from depthmark.detectors import Detector
from depthmark.stream.faces import find_faces
from depthmark.stream.frame import Frame
from depthmark.stream.viewer.upright import Upright
from depthmark.tools.axes import Axes
from depthmark.tools.labels import FaceLabels, Label, Review, ScanLabels, Verdict
from depthmark.tools.labels.entry import Entry, Points
from depthmark.tools.labels.frames import checked_labels, in_frame
from depthmark.tools.labels.plausibility import on_surface
from depthmark.tools.review.proposal import Proposal, nearest_pixel

_SAME_FACE_MM = 200.0  # from a nose: as far as a point can be dragged
_OTHER_NOSE_MM = 25.0
_NOSE_AHEAD_MM = np.array([0, 0, -25.0])  # of the middle of a face's points


@dataclass
class ShownFace:
    proposal: Proposal
    labels: FaceLabels


class OpenScan:
    """Each change alters `labels`, which the caller then saves."""

    def __init__(self, frame: Frame, labels: ScanLabels, detector: Detector) -> None:
        self.frame, self.upright, self._detector = frame, Upright(frame), detector
        faces = map(self.upright.face, find_faces(frame, detector))
        self._proposals = [Proposal(self.upright, face) for face in faces]
        self.take(labels, refit=True)

    def take(self, labels: ScanLabels, refit: bool = False) -> None:
        """Pair `labels` with the proposals. With `refit`, a proposal yields to a labelled nose."""
        for face in labels.faces:
            self._refuse_if_off_surface(face)
        self.labels, paired = labels, dict[int, FaceLabels]()
        for face in labels.faces:
            if (number := self._proposal_for(face, set(paired), refit)) is not None:
                paired[number] = face
        taken = {face.face for face in labels.faces}
        names = (str(n) for n in range(1, 2 * len(self._proposals) + 2) if str(n) not in taken)
        alone = len(self._proposals) == 1 and not taken
        self.faces = [
            ShownFace(proposal, paired.get(number) or FaceLabels({}, "" if alone else next(names)))
            for number, proposal in enumerate(self._proposals)
        ]

    def points(self, face: ShownFace) -> dict[str, tuple[np.ndarray, str]]:
        """Each point's place (3,) before the upright camera, and its kind."""
        proposed, labelled = face.proposal.face.landmarks, self._places(face.labels)
        points = {n: (p.xyz, "measured" if p.measured else "inferred") for n, p in proposed.items()}
        for name, label in face.labels.labels.items():
            if name in labelled or name in proposed:
                place = labelled[name] if name in labelled else proposed[name].xyz
                points[name] = place, label.review or "labelled"
        return points

    def warning(self) -> str | None:
        """Why `evaluate` and `train` would refuse these labels, if they would."""
        for face in self.labels.faces:
            try:
                checked_labels(Entry("", "", points=_positions(face)), self.frame, Axes.CAMERA)
            except InputError as error:
                return f"These labels {error}."
        return None

    def move(self, face: ShownFace, name: str, xyz_mm: np.ndarray) -> None:
        self._set(face, name, Label(self._position(xyz_mm), Review.CORRECTED))

    def toggle_hidden(self, face: ShownFace, name: str) -> None:
        proposed, label = face.proposal.face.landmarks.get(name), face.labels.labels.get(name)
        own = self._position(proposed.xyz) if proposed else ()
        if label is None or label.review != Review.HIDDEN:
            self._set(face, name, Label(label.position if label else own, Review.HIDDEN))
        elif label.position not in ((), own):
            self._set(face, name, Label(label.position, Review.CORRECTED))
        elif self.labels.verdict == Verdict.ACCEPTED:
            self._set(face, name, Label(own, Review.ACCEPTED))
        else:
            del face.labels.labels[name]

    def keep(self, face: ShownFace) -> None:
        """Make labels of the proposed points that have none."""
        for name, point in face.proposal.face.landmarks.items():
            if name not in face.labels.labels:
                self._set(face, name, Label(self._position(point.xyz), Review.ACCEPTED))

    def start_face(self, shares: np.ndarray | None) -> ShownFace:
        """Label a nose tip at `shares` (2,) of the whole picture, or else at the nearest thing."""
        depth_mm = self.upright.depth_mm
        if not depth_mm.any():
            raise InputError("this scan has no depth")
        if shares is None:
            nearest_mm = np.quantile(depth_mm[depth_mm > 0], 0.001, method="lower")
            uv = np.argwhere(depth_mm == nearest_mm)[0, ::-1]
        else:
            uv = shares * depth_mm.shape[::-1] - 0.5
        nose_mm = self._lifted(uv)
        gaps_mm = [np.linalg.norm(p.pose.translation - nose_mm) for p in self._proposals]
        if min(gaps_mm, default=math.inf) < _SAME_FACE_MM / 2:
            number = int(np.argmin(gaps_mm))
        else:
            number = len(self._proposals)
            self._proposals.append(Proposal.at_nose(self.upright, self._detector, nose_mm))
            self.take(self.labels)
        self.move(self.faces[number], "pronasale", nose_mm)
        self.take(self.labels, refit=True)
        return self.faces[number]

    def _set(self, face: ShownFace, name: str, label: Label) -> None:
        face.labels.labels[name] = label
        if not any(face.labels is each for each in self.labels.faces):
            self.labels.faces.append(face.labels)

    def _proposal_for(self, face: FaceLabels, taken: set[int], refit: bool) -> int | None:
        """The number of the proposal that `face` labels, which is made if there is none."""
        places = self._places(face)
        free = [number for number in range(len(self._proposals)) if number not in taken]
        if not places:  # it has only hidden points
            return next(iter(free), None)
        middle_mm = np.median(list(places.values()), axis=0)
        nose_mm = places.get("pronasale", middle_mm + _NOSE_AHEAD_MM)
        gaps_mm = {n: np.linalg.norm(self._proposals[n].pose.translation - nose_mm) for n in free}
        number = min(free, key=gaps_mm.__getitem__, default=None)
        reach_mm = _SAME_FACE_MM / 2 if refit and "pronasale" in places else _SAME_FACE_MM
        if number is None or gaps_mm[number] > reach_mm:
            self._proposals.append(Proposal.at_nose(self.upright, self._detector, nose_mm))
            return len(self._proposals) - 1
        if refit and "pronasale" in places and gaps_mm[number] > _OTHER_NOSE_MM:
            self._proposals[number] = Proposal.at_nose(self.upright, self._detector, nose_mm)
        return number

    def _refuse_if_off_surface(self, face: FaceLabels) -> None:
        """A correction among labels in other axes or units would mix the two."""
        given = {n: p for n, p in _positions(face).items() if face.labels[n].review is None}
        if not on_surface(in_frame(given, self.frame), self.frame):
            try:
                checked_labels(Entry("", "", points=given), self.frame, Axes.CAMERA)
            except InputError as error:
                raise InputError(f"its labels {error}") from None

    def _places(self, face: FaceLabels) -> Points:
        """Its labels (3,) before the upright camera. Those in pixels are put on the surface."""
        given = {n: np.array(label.position) for n, label in face.labels.items() if label.position}
        camera, shape, places = self.frame.camera, self.frame.depth.shape, {}
        for name, label in in_frame(given, self.frame).items():
            if len(label) == 3:
                places[name] = label @ camera.from_upright
            else:
                ray = camera.unproject(label, np.array(1000.0), shape) @ camera.from_upright
                places[name] = self._lifted(self.upright.pixels(ray))
        return places

    def _lifted(self, uv: np.ndarray) -> np.ndarray:
        """The point (3,) at the upright pixel `uv`, as far away as the nearest that has depth."""
        depth_mm = self.upright.depth_mm
        column, row = np.rint(uv).astype(int).clip(0, np.subtract(depth_mm.shape[::-1], 1))
        if not depth_mm[row, column] and (near := nearest_pixel(depth_mm > 0, *uv)) is not None:
            column, row = near
        return self.upright.camera.unproject(uv, depth_mm[row, column], depth_mm.shape)

    def _position(self, xyz_mm: np.ndarray) -> tuple[float, ...]:
        """As records give it, to a micrometre."""
        digits = 3 + math.ceil(math.log10(self.frame.mm_per_unit))
        return tuple(np.round(self.upright.to_input(xyz_mm), digits).tolist())


def _positions(face: FaceLabels) -> Points:
    """The labels that are used."""
    return {
        name: np.array(label.position)
        for name, label in face.labels.items()
        if label.position and label.review != Review.HIDDEN
    }
