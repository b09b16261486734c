"""What `export` does with one file."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.detectors import Crop, Face, Mesh, Pose
from depthmark.stream.faces import Finder
from depthmark.stream.formats import ReadOptions
from depthmark.stream.formats.writers import axes_of, write_frame, write_mesh, write_points
from depthmark.stream.frame import Frame
from depthmark.tools.batch.input_files import DetectorChoice, InputFile
from depthmark.tools.batch.job import Outcome
from depthmark.tools.batch.out_folder import Staged, stage

# An image needs a camera, and a crop has no perspective. So its camera stands as far away as
# the detector still looks, from where the two differ by 1 mm at the eyes and 2.5 mm at the rim.
PNG_NOSE_DEPTH_MM = 2000.0

_HEAD_AXES = "mm, in the head's frame: x to its left, y down, z into it"


@dataclass(frozen=True)
class Export:
    """Writes whole frames into `staging` or, given a detector's `choice`, the faces in them.

    Those are meshes if the detector gives them, and otherwise crops. Crops are always `aligned`.
    """

    suffix: str
    staging: Path
    options: ReadOptions
    choice: DetectorChoice | None = None
    aligned: bool = False

    def __call__(self, scan: InputFile) -> Iterator[Outcome]:
        finder = self.choice and Finder(self.choice.detector(), crops=not self.choice.mesh)
        for frame, name in scan.frames(self.options):
            faces = _named_faces(frame, finder) if finder else [(None, "")]
            yield Outcome(
                [
                    self._stage(frame, face, Path(f"{name}{end}"), scan)
                    for face, end in faces
                    if name
                ]
            )

    def _stage(self, frame: Frame, face: Face | None, name: Path, scan: InputFile) -> Staged:
        staged = stage(self.staging, name, self.suffix)
        try:
            self._write(frame, face, staged.path)
        except InputError as error:
            raise InputError(str(error).replace(str(staged.path), scan.source)) from None
        return staged

    def _write(self, frame: Frame, face: Face | None, path: Path) -> None:
        match face:
            case Face(mesh=Mesh() as mesh, pose=Pose() as pose) if self.aligned:
                mm_per_unit = frame.placement.mm_per_unit if frame.placement else 1.0
                vertices = (mesh.vertices - pose.translation) @ pose.rotation * mm_per_unit
                write_mesh(mesh._replace(vertices=vertices), path, _HEAD_AXES)
            case Face(mesh=Mesh() as mesh):
                write_mesh(mesh, path, axes_of(frame))
            case Face(crop=Crop() as crop) if self.suffix == ".png":
                write_frame(_from_afar(crop), path)
            case Face(crop=Crop() as crop):
                write_points(_points(crop), path)
            case _:
                write_frame(frame, path)


def _named_faces(frame: Frame, finder: Finder) -> list[tuple[Face | None, str]]:
    """Each face, and how its file's name ends."""
    faces = finder.result(frame).faces
    by_id = finder.tracking or len(faces) > 1
    return [(face, f"_face{face.id}" if by_id else "") for face in faces]


def _points(crop: Crop) -> np.ndarray:
    """Each pixel's point (h, w, 3) in the head's frame, NaN where nothing was measured."""
    y, x = (np.indices(crop.depth.shape) - (len(crop.depth) - 1) / 2) * crop.mm_per_pixel
    return np.where(crop.measured[..., None], np.dstack([x, y, crop.depth]), np.nan)


def _from_afar(crop: Crop) -> Frame:
    focal = PNG_NOSE_DEPTH_MM / crop.mm_per_pixel
    return Frame(crop.depth.astype(np.float32) + PNG_NOSE_DEPTH_MM, Camera(focal, focal), "")
