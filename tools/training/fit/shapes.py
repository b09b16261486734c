"""Many shapes at once, for whole batches of examples."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from depthmark.detectors.compiled import kernel
from depthmark.detectors.fit.shape import Shape, facing_camera, lay, move


@dataclass(frozen=True, slots=True, eq=False)
class Shapes:
    """The `axes` (k, 3, 3) and `points` (k, n, 3) of k shapes."""

    axes: np.ndarray
    points: np.ndarray

    def __len__(self) -> int:
        return len(self.axes)

    def __iter__(self) -> Iterator[Shape]:
        return map(Shape, self.axes, self.points)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Shapes":
        return Shapes(self.axes[chosen], self.points[chosen])

    def __add__(self, other: "Shapes") -> "Shapes":
        axes, points = (self.axes, other.axes), (self.points, other.points)
        return Shapes(np.concatenate(axes), np.concatenate(points))

    @classmethod
    def of(cls, shapes: Iterable[Shape]) -> "Shapes":
        axes, points = zip(*shapes, strict=True)
        return cls(np.array(axes), np.array(points))

    @classmethod
    def facing_camera(cls, noses_mm: np.ndarray, mean_points: np.ndarray) -> "Shapes":
        """Upright mean faces (n, 3) that look at the camera, with noses at `noses_mm` (k, 3)."""
        return cls.of(facing_camera(nose_mm, mean_points) for nose_mm in noses_mm.tolist())

    @property
    def sizes(self) -> np.ndarray:
        """Each head's size (k,)."""
        return np.sqrt((self.axes[:, 0] ** 2).sum(axis=1))

    def in_head_frame(self, offsets_mm: np.ndarray) -> np.ndarray:
        """Offsets (k, m, 3) along each head's axes, scaled to a head of the mean size."""
        return offsets_mm @ self.axes / self.sizes[:, None, None] ** 2

    def rigid(self, centred_points: np.ndarray) -> "Shapes":
        """The same poses, with each face's own shape replaced by `centred_points` (n, 3)."""
        points = np.empty((len(self), len(centred_points), 3), np.float32)
        _lay_each(self.axes, self.points, centred_points, points)
        return Shapes(self.axes, points)

    def moved(self, steps_mm: np.ndarray) -> "Shapes":
        """After a `move` by each of `steps_mm` (k, 4 + 3n)."""
        moved = Shapes(self.axes.copy(), self.points.copy())
        _move_each(moved.axes, moved.points, steps_mm)
        return moved


@kernel
def _lay_each(axes: np.ndarray, points: np.ndarray, centred: np.ndarray, laid: np.ndarray) -> None:
    for k in range(len(axes)):
        lay(axes[k], points[k], centred, laid[k])


@kernel
def _move_each(axes: np.ndarray, points: np.ndarray, steps_mm: np.ndarray) -> None:
    for k in range(len(axes)):
        move(axes[k], points[k], steps_mm[k])
