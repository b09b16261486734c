"""Meshes in dense correspondence: what the method learns from."""

from dataclasses import dataclass

import numpy as np

from depthmark.calibration import InputError
from depthmark.tools.discovery.surface import TriangleMesh

FEWEST_MESHES = 3
FROM_PLUS_Z = np.diag([1.0, -1, -1])  # the view of a mesh with +y up and +z to the front


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """`shapes` (meshes, V, 3) in mm share the triangles of `template`, which is their mean.

    `view` (3, 3) turns the template into the frame of a camera that sees it from the front.
    `anatomical` gives the vertex of each anatomical landmark, where the meshes are faces.
    """

    kind: str
    shapes: np.ndarray
    template: TriangleMesh
    view: np.ndarray
    anatomical: dict[str, int]


def require_enough(count: int, what: str) -> None:
    if count < FEWEST_MESHES:
        raise InputError(f"discovery needs at least {FEWEST_MESHES} {what}, and there are {count}")
