"""Short clips whose frames all differ, to time the detector on."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from depthmark.calibration import Camera
from depthmark.stream.formats import find_files, read_frames
from depthmark.tools.simulation import props
from depthmark.tools.simulation.head_model import small_heads
from depthmark.tools.simulation.people import Population
from depthmark.tools.simulation.sensors import STEREO, Sensor, soft_stereo
from depthmark.tools.simulation.studio import Sitter, photograph
from depthmark.tools.simulation.surface import noise_field

FRAMES = 12
_WALL_MM, _WALL_NOISE_MM, _WALL_GRAIN_PX = 1600, 6, 3


class Clip(NamedTuple):
    """`frames` (h, w) that can play in a loop, each with so many `faces`."""

    frames: list[np.ndarray]
    camera: Camera
    faces: int


class Setting(NamedTuple):
    """Where the noses are, and how many other `things` stand before the wall."""

    noses_mm: list[tuple[int, int, int]]
    things: int = 0
    noisy_wall: bool = True
    shape: tuple[int, int] = (480, 640)
    sensor: Sensor = STEREO


PLAIN = Setting([(0, 0, 600)])
SETTINGS = {
    "a face before a smooth wall": PLAIN._replace(noisy_wall=False),
    "a face before a noisy wall": PLAIN,
    "the same at 0.3 m": Setting([(0, 0, 300)]),
    "the same at 1.2 m": Setting([(0, 0, 1200)]),
    "the same at 1280×720, soft": Setting(
        [(0, 0, 750)], shape=(720, 1280), sensor=soft_stereo(5.5, pixel_mm=0.83)
    ),
    "five faces in clutter": Setting(
        [(-260, -120, 850), (0, -130, 900), (260, -120, 850), (-140, 140, 750), (140, 140, 750)], 30
    ),
}


@cache
def _population() -> Population:
    return Population(small_heads())


def simulated(setting: Setting) -> Clip:
    """Its people sway a little. The frames are uint16."""
    rng, focal = np.random.default_rng(5), 1.25 * setting.shape[0]
    camera, sitters = (
        Camera(focal, focal),
        [Sitter.of(_population(), rng) for _ in setting.noses_mm],
    )
    places_mm = rng.uniform((-600, -450, 1100), (600, 450, 1450), (setting.things, 3))
    things = [props.clutter(rng).moved(np.eye(3), place) for place in places_mm]
    frames = []
    for sway in np.sin(np.linspace(0, 2 * np.pi, FRAMES, endpoint=False)):
        posed = [
            sitter.posed((x + 10 * sway, y, z), (8 * sway, 3 * sway, 0))
            for sitter, (x, y, z) in zip(sitters, setting.noses_mm, strict=True)
        ]
        depth_mm = photograph(posed, setting.sensor, camera, setting.shape, rng, _WALL_MM, things)
        if setting.noisy_wall:
            noise_mm = _WALL_NOISE_MM * noise_field(setting.shape, _WALL_GRAIN_PX, rng)
            depth_mm += noise_mm * (depth_mm > _WALL_MM - 50)
        frames.append(depth_mm.astype(np.uint16))
    return Clip(frames, camera, len(sitters))


def recorded(path: Path, faces: int) -> Clip:
    """The frames of one camera, there and back again."""
    frames = [frame for file in find_files([path]) for frame in read_frames(file)]
    return Clip([frame.depth.copy() for frame in frames + frames[-2:0:-1]], frames[0].camera, faces)


def encodings(plain: Clip) -> dict[str, Clip]:
    """The same scene from cameras that are described in other ways."""
    frames, camera, faces = plain
    ray_mm = np.linalg.norm(camera.points(np.ones(frames[0].shape)), axis=2)
    changes = {
        "`rotate`": (np.rot90, {"rotate": 90}),
        "distortion": (np.copy, {"distortion": (0.1, -0.2, 0.001, 0.001, 0.08)}),
        "`mirrored`": (np.fliplr, {"mirrored": True}),
        "`radial`": (lambda depth: (depth * ray_mm).astype(np.uint16), {"radial": True}),
        "`to_world`": (np.copy, {"to_world": np.eye(4)[[1, 2, 0, 3]]}),
        "float depth": (lambda depth: depth / np.float32(1000), {"depth_unit_mm": 1000}),
    }
    return {
        name: Clip([np.array(change(f), order="C") for f in frames], replace(camera, **keys), faces)  # type: ignore
        for name, (change, keys) in changes.items()
    }
