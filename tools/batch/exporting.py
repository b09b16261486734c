"""What `export` does with one file."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.detectors import Crop
from depthmark.stream.faces import Finder
from depthmark.stream.formats import ReadOptions
from depthmark.stream.formats.writers import write_frame, write_points
from depthmark.stream.frame import Frame
from depthmark.tools.batch.input_files import DetectorChoice, InputFile
from depthmark.tools.batch.job import Outcome
from depthmark.tools.batch.out_folder import Staged, stage

# An image needs a camera, and a crop has no perspective. So its camera stands as far away as
# the detector still looks, from where the two differ by 1 mm at the eyes and 2.5 mm at the rim.
PNG_NOSE_DEPTH_MM = 2000.0


@dataclass(frozen=True)
class Export:
    """Writes whole frames into `staging` or, given a detector's `choice`, aligned faces."""

    suffix: str
    staging: Path
    options: ReadOptions
    choice: DetectorChoice | None = None

    def __call__(self, scan: InputFile) -> Iterator[Outcome]:
        finder = Finder(self.choice.detector(), crops=True) if self.choice else None
        for frame, name in scan.frames(self.options):
            contents = _aligned(frame, finder) if finder else [(frame, "")]
            yield Outcome(
                [self._write(each, Path(f"{name}{end}"), scan) for each, end in contents if name]
            )

    def _write(self, content: Frame | Crop, name: Path, scan: InputFile) -> Staged:
        staged = stage(self.staging, name, self.suffix)
        try:
            if isinstance(content, Frame):
                write_frame(content, staged.path)
            elif self.suffix == ".png":
                write_frame(_from_afar(content), staged.path)
            else:
                write_points(_points(content), staged.path)
        except InputError as error:
            raise InputError(str(error).replace(str(staged.path), scan.source)) from None
        return staged


def _aligned(frame: Frame, finder: Finder) -> list[tuple[Frame | Crop, str]]:
    """Each face's crop, and how its file's name ends."""
    faces = finder.result(frame).faces
    by_id = finder.tracking or len(faces) > 1
    return [(face.crop, f"_face{face.id}" if by_id else "") for face in faces if face.crop]


def _points(crop: Crop) -> np.ndarray:
    """Each pixel's point (h, w, 3) in the head's frame, NaN where nothing was measured."""
    y, x = (np.indices(crop.depth.shape) - (len(crop.depth) - 1) / 2) * crop.mm_per_pixel
    return np.where(crop.measured[..., None], np.dstack([x, y, crop.depth]), np.nan)


def _from_afar(crop: Crop) -> Frame:
    focal = PNG_NOSE_DEPTH_MM / crop.mm_per_pixel
    return Frame(crop.depth.astype(np.float32) + PNG_NOSE_DEPTH_MM, Camera(focal, focal), "")
