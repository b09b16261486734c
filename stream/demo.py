"""A simulated camera that needs no files: one person who looks about and talks."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np

from depthmark.calibration import Camera
from depthmark.stream.frame import Frame
from depthmark.stream.surfaces.render import render_mesh

SMALL_HEAD = Path(__file__).with_name("small_head.npz")

_WALL_MM = 1400
_NOISE_MM = 0.4


def demo_frames(width: int = 640, height: int = 480, fps: float = 30.0) -> Iterator[Frame]:
    """Endless frames of motion sampled at `fps`, as fast as they are asked for."""
    with np.load(SMALL_HEAD) as head:
        mean, triangles = head["mean"], head["triangles"]
        modes = dict(zip(head["expression_names"], head["expression"], strict=True))
    talk = modes["jawOpen"].astype(np.float32)
    smile = (modes["mouthSmile_L"] + modes["mouthSmile_R"]).astype(np.float32)
    camera = Camera(fx=1.25 * height, fy=1.25 * height, depth_unit_mm=0.25)
    rng = np.random.default_rng(0)
    # Each frame takes its noise from a new place in this, which is far cheaper than drawing it.
    noise_mm = _NOISE_MM * rng.standard_normal((2 * height, width), np.float32)
    for index in count():
        yaw, pitch, x, z, jaw, cheer = np.sin(index / fps * np.array([0.9, 0.7, 0.4, 0.3, 3, 0.5]))
        vertices = mean + 0.3 * max(jaw, 0) * talk + 0.6 * max(cheer, 0) * smile
        posed = vertices @ _turn(0.5 * yaw, 0.2 * pitch).T + (70 * x, 0, 520 + 70 * z)
        depth_mm = render_mesh(posed, triangles, camera, (height, width))
        depth_mm[depth_mm == 0] = _WALL_MM
        depth_mm += noise_mm[rng.integers(height) :][:height]
        yield Frame((depth_mm / camera.depth_unit_mm).astype(np.uint16), camera, "demo", index)


def _turn(yaw_rad: float, pitch_rad: float) -> np.ndarray:
    """scipy's YXZ rotation (3, 3), whose import would delay the first frame by half a second."""
    (sy, sp), (cy, cp) = np.sin([yaw_rad, pitch_rad]), np.cos([yaw_rad, pitch_rad])
    return np.array([[cy, sy * sp, sy * cp], [0, cp, -sp], [-sy, cy * sp, cy * cp]])
