"""Opening labelled scans, with the labels in the frame's own coordinates."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.stream.formats import ReadOptions, read_frames
from depthmark.stream.frame import Frame
from depthmark.tools.axes import Axes
from depthmark.tools.labels.entry import Entry, Points
from depthmark.tools.labels.folder import LabelledFile, read_labels
from depthmark.tools.labels.plausibility import on_surface, sides_are_swapped
from depthmark.tools.labels.twins import check_twins


class LabelledFrame(NamedTuple):
    """One face. A label is (3,), in mm in the frame of `frame.camera`, or (2,), in `frame.depth`.

    A detector's faces are in the same frame, since `frame` is `unplaced`.
    """

    frame: Frame
    subject: str
    labels: Points


def labelled_frames(
    folder: Path, camera: Camera | ReadOptions | None = None, axes: Axes = Axes.CAMERA
) -> Iterator[LabelledFrame]:
    """Every labelled face of `folder`. `axes` says what its 3D labels are written in."""
    for file in read_labels(folder):
        yield from (labelled for labelled, _ in open_labelled(file, camera, axes))


def open_labelled(
    file: LabelledFile, camera: Camera | ReadOptions | None = None, axes: Axes = Axes.CAMERA
) -> Iterator[tuple[LabelledFrame, Entry]]:
    """Each face of one file, with its entry. Labels that cannot be right are an `InputError`."""
    for frame, entry in _frames_with_entries(file, camera):
        try:
            labels = checked_labels(entry, frame, axes)
        except InputError as error:
            raise InputError(f"{entry.where}: the labels of {file.path} {error}") from None
        check_twins(entry, labels, frame)
        yield LabelledFrame(unplaced(frame), entry.subject, labels), entry


def unplaced(frame: Frame) -> Frame:
    """`frame`, such that faces are found in its camera's own frame."""
    return replace(frame, placement=None, camera=replace(frame.camera, to_world=None))


def _frames_with_entries(
    file: LabelledFile, camera: Camera | ReadOptions | None
) -> Iterator[tuple[Frame, Entry]]:
    if not os.path.lexists(file.path):
        raise InputError(f"{file.entries[0].where}: there is no scan called {file.path}")
    frames = read_frames(file.path, camera)
    start = list(islice(frames, 2))
    if len(start) == 1:
        yield from ((start[0], entry) for entry in file.entries)
        return
    waiting = defaultdict(list)
    for entry in file.entries:
        waiting[entry.frame].append(entry)
    for frame in chain(start, frames):
        yield from ((frame, entry) for entry in waiting.pop(str(frame.index), []))
        if not waiting:
            return
    number, (entry, *_) = next(iter(waiting.items()))
    cause = f"has no frame {number!r}" if number else "has many frames: say which, as `frame`"
    raise InputError(f"{entry.where}: {file.path} {cause}")


def checked_labels(entry: Entry, frame: Frame, axes: Axes) -> Points:
    """`entry`'s points in the frame's own coordinates. An error's text follows "the labels"."""
    in_pixels = all(len(point) == 2 for point in entry.points.values())
    if frame.mesh_unit and any(len(point) == 2 for point in entry.points.values()):
        raise InputError("must be xyz, since a mesh has no pixels")
    in_file_axes = (entry.axes or axes) == Axes.FILE
    labels = in_frame(entry.points, frame, frame.file_axes if in_file_axes else (1, 1, 1))
    if not on_surface(labels, frame):
        if in_pixels:
            raise InputError("lie where it has no depth; uv is (column, row), in pixels")
        raise InputError(f"lie off its surface; {_hint(entry, frame, in_file_axes)}")
    if sides_are_swapped(labels, frame):
        picture, side = ("mirrored ", "right") if frame.camera.mirrored else ("", "left")
        raise InputError(
            f"have left and right swapped; they are the subject's, so that in a {picture}picture "
            f"the _right points lie on the {side}"
        )
    return labels


def in_frame(points: Points, frame: Frame, factors: tuple[float, ...] = (1, 1, 1)) -> Points:
    """`points` in the frame's own coordinates, once those in 3D are multiplied by `factors`."""
    labels = {name: frame.to_camera(xyz * factors) for name, xyz in points.items() if len(xyz) == 3}
    if pixels := {name: uv for name, uv in points.items() if len(uv) == 2}:
        labels.update(zip(pixels, frame.pixels_of_uv(np.array([*pixels.values()])), strict=True))
    return {name: labels[name] for name in points}


def _hint(entry: Entry, frame: Frame, in_file_axes: bool) -> str:
    """What would put the labels on the surface."""
    x, y, z = frame.file_axes if in_file_axes else (1, 1, 1)
    if entry.axes:
        readings = {
            "they fit with y and z negated, in the camera's axes and not the file's": (1, 1, 1),
            "they fit with x and y negated, so LPS and RAS are mixed up": (-x, -y, z),
        }
    else:
        readings = {
            "they fit in the scan file's own axes: pass --axes file": frame.file_axes,
            "they fit in the camera's axes: leave out --axes file": (1, 1, 1),
        }
    readings["they fit as metres: write them in millimetres"] = (1000 * x, 1000 * y, 1000 * z)
    readings["they fit as centimetres: write them in millimetres"] = (10 * x, 10 * y, 10 * z)
    for hint, factors in readings.items():
        if on_surface(in_frame(entry.points, frame, factors), frame):
            return hint
    if frame.mesh_unit or entry.axes == Axes.FILE:
        return "they must be in the scan's own coordinates and unit"
    if frame.camera.to_world:
        return "they must be millimetres in the frame of the camera's to_world, as records are"
    return (
        "they must be millimetres in the camera's axes (x right, y down, z forward) or, "
        "with --axes file, in the scan file's own"
    )
