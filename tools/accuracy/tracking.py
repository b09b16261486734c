"""How well faces are followed: jitter, lag and losses."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from depthmark.calibration import Camera
from depthmark.detectors import Detector, Face, Tracker
from depthmark.stream.formats import find_files, read_frames
from depthmark.tools.accuracy.trials import STEREO_CAMERA, VGA
from depthmark.tools.simulation.people import Population
from depthmark.tools.simulation.sensors import STEREO
from depthmark.tools.simulation.studio import Sitter, photograph

_FPS = 30
_SETTLING_FRAMES = 15
_NECK_MM = 100  # behind the nose tip: what a head turns about

Clip = list[tuple[np.ndarray, Camera]]


def measurements(
    detector: Detector, population: Population, scanned: Sequence[Sitter], data: Path
) -> Iterator[tuple[str, str]]:
    """What was measured, and the result."""
    rng = np.random.default_rng(11)
    heads = [Sitter.of(population, rng) for _ in range(5)]

    def smooth_and_raw(measure: Iterable[tuple[float, float]]) -> str:
        return "{:.2f} mm ({:.2f} without smoothing)".format(*np.mean(list(measure), axis=0))

    def both(clip: Clip) -> list[list[list[Face]]]:
        return [_follow(Tracker(detector, smooth=smooth), clip) for smooth in (True, False)]

    stills = (both(_film([[_turned(head, 0)]] * 75, rng)) for head in heads)
    yield (
        "Jitter, simulated face at 0.7 m",
        smooth_and_raw((_jitter_mm(a), _jitter_mm(b)) for a, b in stills),
    )
    smooth, raw = both(_recorded(data / "still-person"))
    yield (
        "Jitter, `still-person`, about its slow drift",
        smooth_and_raw([(_jitter_mm(smooth, 5, 2), _jitter_mm(raw, 5, 2))]),
    )

    errors_mm = []
    for head in heads:
        posed = [_turned(head, yaw) for yaw in np.arange(-50, 40, 60 / _FPS)]
        smooth, raw = both(_film([[one] for one in posed], rng))
        errors_mm.append((_error_mm(smooth, posed), _error_mm(raw, posed)))
    yield "Error, simulated head turning at 60°/s", smooth_and_raw(errors_mm)

    errors_mm = []
    for scan in scanned:
        posed = [_turned(scan, 35 * np.sin(frame / _FPS * 2), -110) for frame in range(95)]
        smooth, raw = both(_film([[one, _turned(heads[0], 10, 130)] for one in posed], rng))
        errors_mm.append((_error_mm(smooth, posed), _error_mm(raw, posed)))
    yield "Error, real scans swaying by 35° beside a second head", smooth_and_raw(errors_mm)

    sweep = _follow(Tracker(detector), _recorded(data / "truedepth-sweep", rotate=90))
    ids = [[face.id for face in faces] for faces in sweep]
    kept = [frame for frame, some in enumerate(ids) if some and some == ids[55]]
    yield (
        "`truedepth-sweep`: frames with frame 55's id",
        f"{len(kept)}, from {kept[0]} to {kept[-1]}",
    )


def _turned(sitter: Sitter, yaw: float, x_mm: float = 0) -> Sitter:
    sin, cos = np.sin(np.radians(yaw)), np.cos(np.radians(yaw))
    return sitter.posed((x_mm - _NECK_MM * sin, 0, 700 + _NECK_MM * (1 - cos)), (yaw, 0, 0))


def _film(frames: Iterable[list[Sitter]], rng: np.random.Generator) -> Clip:
    return [(photograph(s, STEREO, STEREO_CAMERA, VGA, rng, 1400), STEREO_CAMERA) for s in frames]


def _recorded(folder: Path, rotate: int = 0) -> Clip:
    frames = (frame for path in find_files([folder]) for frame in read_frames(path))
    return [(frame.depth, replace(frame.camera, rotate=rotate)) for frame in frames]


def _follow(tracker: Tracker, clip: Clip) -> list[list[Face]]:
    return [tracker.update(*frame, i / _FPS) for i, frame in enumerate(clip)]


def _jitter_mm(
    results: list[list[Face]], settling: int = _SETTLING_FRAMES, degree: int = 0
) -> float:
    """The RMS distance of the landmarks from paths that are polynomials of `degree` in time."""
    xyz = np.array([[p.xyz for p in faces[0].landmarks.values()] for faces in results[settling:]])
    frames, points = xyz.shape[:2]
    squares = np.polyfit(np.arange(frames), xyz.reshape(frames, -1), degree, full=True)[1]
    return float(np.sqrt(squares.sum() / points / (frames - degree - 1)))


def _error_mm(results: list[list[Face]], truths: list[Sitter]) -> float:
    def error_mm(face: Face, truth: Sitter) -> float:
        names = face.landmarks.keys() & truth.points.keys()
        return float(
            np.mean([np.linalg.norm(face.landmarks[n].xyz - truth.points[n]) for n in names])
        )

    pairs = list(zip(results, truths, strict=True))[_SETTLING_FRAMES:]
    return float(np.mean([min(error_mm(face, truth) for face in faces) for faces, truth in pairs]))
