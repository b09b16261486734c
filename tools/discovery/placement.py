"""Placing a landmark model's points on the heads that `train` learns from."""

import logging
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from depthmark.calibration import InputError
from depthmark.tools.discovery.head_fit import FACE_MM, fit_head
from depthmark.tools.discovery.heads import visible_vertices
from depthmark.tools.discovery.landmark_file import read_landmarks
from depthmark.tools.discovery.surface import TriangleMesh
from depthmark.tools.simulation.head_model import HeadModel, Part

log = logging.getLogger("depthmark")

MOST_OFF_HEAD_MM = 12.0


def place_landmarks(path: Path, heads: HeadModel) -> dict[str, int]:
    """The vertex of `heads` for each landmark in the landmarks.json at `path`, in the file's order.

    A file without a template is in the frame of the head model's own files, in millimetres.
    """
    points, template = read_landmarks(path)
    if taken := [name for name in points if name in heads.points]:
        raise InputError(f"{path}: {taken[0]!r} is the name of a built-in landmark; rename it")
    xyz = np.array(list(points.values()))
    if template is None or _is_mean_head(template, heads):
        shape, xyz = heads.mean, heads.from_source_frame(xyz)
        hint = "xyz must be in the frame of the head model's OBJ files, in millimetres (times 10)"
    elif fit := fit_head(template, heads, any_unit=True):
        log.info("Registered the template to the head model, to %.1f mm.", fit.misfit_mm)
        shape, xyz = fit.shape, fit.to_head(xyz)
        hint = "remove it from the file, or move it onto the template's face"
    else:
        raise InputError(
            f"{path}: its template is not a human face, or lacks the eyes, nose or mouth, "
            "so its landmarks have no place on the training heads"
        )
    skin = np.flatnonzero(np.isin(heads.parts, (Part.FACE, Part.HEAD)))
    outside = np.union1d(skin, visible_vertices(heads, FACE_MM))  # with the front of the eyes
    gaps_mm, nearest = KDTree(shape[outside]).query(xyz)
    for name, gap_mm in zip(points, gaps_mm, strict=True):
        if gap_mm > MOST_OFF_HEAD_MM:
            raise InputError(f"{path}: {name!r} lies {gap_mm:.0f} mm off the head; {hint}")
    return dict(zip(points, outside[nearest].tolist(), strict=True))


def _is_mean_head(template: TriangleMesh, heads: HeadModel) -> bool:
    """Whether `template` was cut from the mean of `heads`, or of a fuller or reduced copy of it."""
    gaps_mm = KDTree(heads.mean).query(heads.from_source_frame(template.vertices))[0]
    return bool(np.mean(gaps_mm < 0.01) > 0.25)
