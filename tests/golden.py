"""The golden replay: a simulated recording of each kind of sensor, and the landmarks that it gives.

python -m tests.golden            # after a change that is meant to move landmarks
python -m tests.golden --render   # also make the recording again
"""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from depthmark.calibration import Camera
from depthmark.stream import Frame, subscribe
from depthmark.stream.formats.recorder import Recorder, create_recording
from depthmark.tools.simulation.sensors import SENSORS, random_sensor
from depthmark.tools.watched_run import DEPTHMARK
from tests.scenes import shot, sitter
from tests.streams import PATIENCE_S

RECORDING = Path(__file__).with_name("stored") / "golden.mcap"
REFERENCE = RECORDING.with_suffix(".jsonl")
FRAMES_A_SENSOR = 3
_DECLARED = {"laser": "laser", "stereo": "stereo", "time-of-flight": "time-of-flight"}


def replayed():
    """For each frame, each face's id, and each of its points as x, y, z, error and measured."""
    with TemporaryDirectory() as folder:
        endpoint = f"ipc://{folder}/faces"
        options = ["--publish", endpoint, "--wait-for=1", "--fps=0", "--points=ibug68"]
        with subprocess.Popen([*DEPTHMARK, "run", RECORDING, *options]) as run:
            results = list(subscribe(endpoint, timeout_s=8 * PATIENCE_S))
    assert run.returncode == 0
    return [{str(face.id): _points(face) for face in result.faces} for result in results]


def _points(face):
    return {
        name: np.round([*point.xyz, point.error_mm, point.measured], 3).tolist()
        for name, point in face.landmarks.items()
    }


def _frames():
    """A new person before each sensor, who turns a little from frame to frame."""
    for person, kind in enumerate(SENSORS):
        sensor, pixel_mm = random_sensor(kind, np.random.default_rng(person))
        focal_px, side = 700 / pixel_mm, round(190 / pixel_mm)
        for step in range(FRAMES_A_SENSOR):
            posed = sitter(person, (2 * step, 0, 700), (8 * person - 15 + 2 * step, 5, -3))
            camera = Camera(focal_px, focal_px, depth_unit_mm=0.25, sensor=_DECLARED.get(kind))
            depth_mm = shot(
                posed, sensor=sensor, camera=camera, shape=(side, side), seed=step
            ).depth
            frame = Frame(np.round(4 * depth_mm).astype(np.uint16), camera, "golden", step)
            yield frame, 2 * person + step / 30


def update(render: bool = False):
    if render:
        recorder = Recorder(create_recording(RECORDING, force=True), live=False)
        for frame, time_s in _frames():
            recorder.add(frame, time_s)
        recorder.close()
    lines = (json.dumps(faces, separators=(",", ":")) + "\n" for faces in replayed())
    REFERENCE.write_text("".join(lines))


if __name__ == "__main__":
    typer.run(update)
