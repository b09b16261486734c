"""What `detect` does with one file."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from depthmark.detectors import Face
from depthmark.stream.faces import Finder
from depthmark.stream.formats import ReadOptions
from depthmark.stream.frame import Frame
from depthmark.stream.output import whole_file
from depthmark.tools.batch.input_files import DetectorChoice, InputFile
from depthmark.tools.batch.job import Outcome
from depthmark.tools.batch.out_folder import Staged, stage


@dataclass(frozen=True)
class Detect:
    """Files go through `sequence`, if there is one, and otherwise through a finder each.

    With `staging`, each frame is also drawn there. `lists_staging` takes Slicer's point lists.
    """

    choice: DetectorChoice
    options: ReadOptions
    fps: float | None = None
    sequence: Finder | None = None
    staging: Path | None = None
    lists_staging: Path | None = None

    def __call__(self, scan: InputFile) -> Iterator[Outcome]:
        finder = self.sequence or Finder(self.choice.detector(), fps=self.fps)
        for frame, name in scan.frames(self.options):
            result = finder.result(frame)
            files = list(self._point_lists(frame, result.faces, scan.path, name)) if name else []
            if name and self.staging:
                files.append(_draw(frame, result.faces, self.staging, name))
            yield Outcome(files, result, frame.file_axes)

    def _point_lists(
        self, frame: Frame, faces: list[Face], scan: Path, name: Path
    ) -> Iterator[Staged]:
        if self.lists_staging is None:
            return
        from depthmark.tools.labels.slicer import MARKUPS, markups_json

        for face in faces:
            own_name = Path(f"{name}_face{face.id}") if len(faces) > 1 else name
            staged = stage(self.lists_staging, own_name, MARKUPS)
            with whole_file(staged.path, force=False) as partial:
                partial.write_text(markups_json(face, scan, frame.file_axes), "utf-8")
            yield staged


def _draw(frame: Frame, faces: list[Face], staging: Path, name: Path) -> Staged:
    import cv2

    from depthmark.stream.viewer.drawing import draw_faces

    picture = draw_faces(frame, faces)
    staged = stage(staging, name, ".png")
    with whole_file(staged.path, force=False) as partial:
        partial.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
    return staged
