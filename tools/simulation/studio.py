"""Whole frames of heads in chosen poses, for measuring the detector."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from depthmark.calibration import Camera
from depthmark.tools.simulation import props
from depthmark.tools.simulation.people import Population
from depthmark.tools.simulation.sensors import Sensor, measure
from depthmark.tools.simulation.surface import Surface, render

Triple = Sequence[float] | np.ndarray


class Sitter(NamedTuple):
    """A head, simulated or scanned, and its named points (3,) in the same frame."""

    surface: Surface
    points: dict[str, np.ndarray]

    @classmethod
    def of(
        cls, population: Population, rng: np.random.Generator, expression: str = "neutral"
    ) -> "Sitter":
        """A random bare head, in the head's frame."""
        heads, person = population.heads, population.person(rng, variety=0)
        vertices = (person.vertices + population.expression(expression, rng)) * person.size
        points = {name: vertices[vertex] for name, vertex in heads.points.items()}
        return cls(Surface(vertices, heads.triangles), points)

    def posed(self, nose_mm: Triple, angles: Triple) -> "Sitter":
        """Turned by yaw, pitch and roll in degrees, with the pronasale at `nose_mm`."""
        rotation = props.turn(*angles)
        offset_mm = np.asarray(nose_mm) - rotation @ self.points["pronasale"]
        points = {name: rotation @ xyz + offset_mm for name, xyz in self.points.items()}
        return Sitter(self.surface.moved(rotation, offset_mm), points)


def photograph(
    sitters: Sequence[Sitter],
    sensor: Sensor,
    camera: Camera,
    shape: tuple[int, int],
    rng: np.random.Generator,
    wall_mm: float | None = None,
    things: Sequence[Surface] = (),
) -> np.ndarray:
    """Depth (h, w) float32 in mm, 0 where there is none."""
    surfaces = [*(sitter.surface for sitter in sitters), *things]
    if wall_mm:
        surfaces.append(props.board(3 * wall_mm).moved(np.eye(3), (0, 0, wall_mm)))
    subject_mm = max((float(sitter.points["pronasale"][2]) for sitter in sitters), default=800)
    pixel_mm = subject_mm / camera.fx
    pupils = [xyz for s in sitters for name, xyz in s.points.items() if name.startswith("pupil")]
    pupils_uv = camera.project(np.reshape(pupils, (-1, 3)), shape)
    exact_mm, _ = render(surfaces, camera, shape, pixel_mm, rng)
    return measure(exact_mm, sensor, pixel_mm, subject_mm, pupils_uv, rng)
