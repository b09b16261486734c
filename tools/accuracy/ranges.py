"""Prints how near and how far each common camera sees a face, in simulation.

python -m depthmark.tools.accuracy.ranges DATA
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer

from depthmark.calibration import Camera
from depthmark.detectors import LANDMARKS, Detector
from depthmark.stream.viewer.reach import USUAL_NOISE, Noise, Reach, reach
from depthmark.tools.accuracy.tables import print_table
from depthmark.tools.accuracy.trials import scanned_sitters
from depthmark.tools.commands.options import ModelOption
from depthmark.tools.simulation.sensors import Sensor, d435
from depthmark.tools.simulation.studio import Sitter, photograph

LEAST_SHARE, WORST_ERROR_MM = 0.9, 5.0  # of faces, and their mean error

_DISTANCES_MM = [*range(200, 1000, 50), *range(1000, 4001, 100)]
_SURE_MM = 600  # every camera sees a face here
_ANGLES = (25, 15, 10)  # at most
_WINDOW_MM = 420  # the part of the frame that is rendered


class Mode(NamedTuple):
    """A camera at one resolution, with its nominal focal length and baseline."""

    name: str
    width: int
    height: int
    focal_px: float
    sensor: str
    baseline_mm: float | None = None

    @property
    def camera(self) -> Camera:
        return Camera(self.focal_px, self.focal_px, sensor=self.sensor)

    @property
    def noise(self) -> Noise:
        return USUAL_NOISE[self.sensor]._replace(baseline_mm=self.baseline_mm or 0.0)

    @property
    def rule(self) -> Reach:
        return reach(self.camera, (self.height, self.width), self.baseline_mm)

    def simulated(self, distance_mm: float) -> Sensor:
        noise_mm = float(self.noise.at(distance_mm, self.focal_px))
        if self.sensor == "time-of-flight":
            return Sensor(self.sensor, blur_px=0.6, noise_mm=noise_mm, grain_px=0.6, step_mm=1)
        # Kinect's kind counts disparity in eighths of a pixel, which is about twice its noise.
        step_mm = max(1.0, 2 * noise_mm) if self.sensor == "structured-light" else 1.0
        return replace(d435(distance_mm), noise_mm=noise_mm, step_mm=step_mm)


MODES = (
    Mode("RealSense D405", 848, 480, 424, "stereo", 18),
    Mode("RealSense D415", 848, 480, 620, "stereo", 55),
    Mode("RealSense D415", 1280, 720, 930, "stereo", 55),
    Mode("RealSense D435", 424, 240, 212, "stereo", 50),
    Mode("RealSense D435", 640, 480, 385, "stereo", 50),
    Mode("RealSense D435", 848, 480, 424, "stereo", 50),
    Mode("RealSense D435", 1280, 720, 640, "stereo", 50),
    Mode("RealSense D455", 848, 480, 424, "stereo", 95),
    Mode("RealSense D455", 1280, 720, 640, "stereo", 95),
    Mode("Kinect v1, Xtion, Astra", 640, 480, 575, "structured-light", 75),
    Mode("Kinect v2", 512, 424, 365, "time-of-flight"),
    Mode("Azure Kinect, narrow", 640, 576, 504, "time-of-flight"),
    Mode("RealSense L515", 1024, 768, 735, "time-of-flight"),
)


def sees(
    detector: Detector, mode: Mode, sitters: Sequence[Sitter], distance_mm: float, count: int
) -> bool:
    """Whether LEAST_SHARE of `count` faces at this distance are found within WORST_ERROR_MM."""
    rng, misses = np.random.default_rng(0), 0
    window_px = round(_WINDOW_MM * mode.focal_px / distance_mm)
    shape, sensor = (min(mode.height, window_px), min(mode.width, window_px)), mode.simulated
    for number in range(count):
        nose_mm = (*rng.uniform(-10, 10, 2), distance_mm)
        posed = sitters[number % len(sitters)].posed(nose_mm, rng.uniform(-1, 1, 3) * _ANGLES)
        depth = photograph([posed], sensor(distance_mm), mode.camera, shape, rng, distance_mm + 600)
        depth[depth < mode.noise.blind_mm(mode.focal_px)] = 0
        truth = {name: posed.points[name] for name in LANDMARKS if name in posed.points}
        errors_mm = [
            np.mean([np.linalg.norm(face.landmarks[name].xyz - xyz) for name, xyz in truth.items()])
            for face in detector.detect(depth, mode.camera)
        ]
        misses += min(errors_mm, default=np.inf) > WORST_ERROR_MM
        if count - misses < LEAST_SHARE * count:
            return False
    return True


def measured(detector: Detector, mode: Mode, sitters: Sequence[Sitter], count: int) -> Reach:
    """The last distances at which it `sees`, by bisection towards each end."""

    def last_of(distances_mm: list[int]) -> float:
        lost = bisect_left(
            distances_mm, True, key=lambda mm: not sees(detector, mode, sitters, mm, count)
        )
        return distances_mm[lost - 1] if lost else np.nan

    sure = _DISTANCES_MM.index(_SURE_MM)
    return Reach(last_of(_DISTANCES_MM[sure::-1]), last_of(_DISTANCES_MM[sure - 4 :]))


def main(
    data: Annotated[Path, typer.Argument(help="The accuracy page's folder of real data.")],
    model: ModelOption = None,
    count: Annotated[int, typer.Option(min=1, help="Faces at each distance.")] = 40,
) -> None:
    detector, sitters = Detector(model), list(scanned_sitters(data / "meshes").values())

    def row(mode: Mode) -> list[str]:
        reaches = measured(detector, mode, sitters, count), mode.rule
        spans = [f"{near / 1000:.2f} to {far / 1000:.2f}" for near, far in reaches]
        lens = f"{mode.focal_px:g} px" + (f", {mode.baseline_mm:g} mm" if mode.baseline_mm else "")
        return [mode.name, f"{mode.width}×{mode.height}", lens, *spans]

    header = "Camera", "Mode", "Focal length, baseline", "Simulated, m", "The viewer says, m"
    print_table(header, map(row, MODES))


if __name__ == "__main__":
    typer.run(main)
