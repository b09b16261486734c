"""What `detect` does with one file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from depthmark.detectors import Face
from depthmark.stream.formats import ReadOptions, is_recording
from depthmark.stream.frame import Frame
from depthmark.stream.wire.record import Result
from depthmark.tools.batch.input_files import DetectorChoice, Finder, InputFile
from depthmark.tools.batch.out_folder import Staged, stage


class Detected(NamedTuple):
    """One frame's result, the `Frame.file_axes` that go with it, and its picture if asked for."""

    result: Result
    file_axes: tuple[int, int, int]
    picture: Staged | None


@dataclass(frozen=True)
class Detect:
    """Each recording is tracked by itself. Other files go through `sequence`, if there is one.

    With `staging`, each frame is also drawn there.
    """

    choice: DetectorChoice
    options: ReadOptions
    fps: float | None = None
    sequence: Finder | None = None
    staging: Path | None = None

    def __call__(self, scan: InputFile) -> Iterator[Detected]:
        if is_recording(scan.path):
            finder = Finder(self.choice, tracking=True, fps=self.fps)
        else:
            finder = self.sequence or Finder(self.choice, tracking=False)
        for frame, name in scan.frames(self.options):
            faces = finder.faces(frame)
            picture = _draw(frame, faces, self.staging, name) if self.staging else None
            yield Detected(Result.of(frame, faces), frame.file_axes, picture)


def _draw(frame: Frame, faces: list[Face], staging: Path, name: Path) -> Staged:
    import cv2

    from depthmark.stream.viewer.shading import draw_faces

    if frame.placement:  # the picture shows the rendering, whose pixels are not the input's
        faces = [_in_rendering(face, frame) for face in faces]
    picture = draw_faces(frame.depth, frame.camera, faces)
    staged = stage(staging, name, ".png")
    staged.path.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
    return staged


def _in_rendering(face: Face, frame: Frame) -> Face:
    points = face.landmarks.items()
    return replace(face, landmarks={n: p._replace(uv=frame.pixels(p.xyz)) for n, p in points})
