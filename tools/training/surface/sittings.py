"""Simulated people, each seen several times, with the truth about their surfaces."""

from typing import NamedTuple

import numpy as np

from depthmark.calibration import Camera
from depthmark.tools.simulation import props
from depthmark.tools.simulation.head_model import HeadModel
from depthmark.tools.simulation.people import Person, Population
from depthmark.tools.simulation.sensors import SENSORS, Sensor, random_sensor
from depthmark.tools.simulation.studio import Sitter, photograph

_CROP_MM = 230
_UNIT_MM = 0.1


class Sitting(NamedTuple):
    """One frame of `person`, whose expression has `weights` (e,) of the head model's modes.

    `axes` (3, 3) and `origin_mm` (3,) take the head's frame to the camera's.
    """

    depth: np.ndarray
    camera: Camera
    sensor: Sensor
    person: Person
    weights: np.ndarray
    axes: np.ndarray
    origin_mm: np.ndarray


class Studio:
    """Photographs people of `heads`, whose hair, beards and glasses change between occasions."""

    def __init__(self, heads: HeadModel) -> None:
        self.heads, self.population = heads, Population(heads)
        self._to_weights = np.linalg.pinv(heads.expression.reshape(len(heads.expression), -1))
        actions = [name.split("_")[0] for name in heads.expression_names]
        self._actions = np.unique(actions, return_inverse=True)[1]
        self._raising = np.isin(actions, ("browInnerUp", "browOuterUp"))
        self._lowering = np.isin(actions, "browDown")
        self._still = np.zeros(len(actions), bool)

    def person(self, rng: np.random.Generator) -> Person:
        return self.population.person(rng, variety=1, oddities=0.15)

    def expression(self, rng: np.random.Generator) -> np.ndarray:
        """Weights (e,): none, a common expression's, or a few actions that need not belong."""
        chance = rng.random()
        if chance < 0.55:
            moves_mm = self.population.expression("neutral" if chance < 0.12 else None, rng)
            weights = (moves_mm.ravel() @ self._to_weights).clip(0, 1)
        else:
            strengths = np.zeros(self._actions.max() + 1)
            strengths[rng.integers(len(strengths), size=3)] = rng.uniform(0, (1, 0.8, 0.5))
            weights = strengths[self._actions] * (rng.random(len(self._actions)) > 0.15)
        # Brows move the surface little, so they need many examples that nothing else gives away.
        if chance > 0.12 and rng.random() < 0.5:
            weights[self._raising | self._lowering] = 0
            brows = (self._raising, self._raising, self._lowering, self._still)[rng.integers(4)]
            weights[brows] = rng.uniform(0.2, 1) * rng.uniform(0.6, 1, len(weights))[brows]
        return weights.astype(np.float32)

    def sitting(
        self,
        person: Person,
        rng: np.random.Generator,
        kind: str | None = None,
        occasion: int | None = None,
    ) -> Sitting:
        """`person` in any pose and expression, before a sensor of that `kind`, or of any.

        Sittings of one `occasion` have the same sensor, distance and hair.
        """
        setting = rng if occasion is None else np.random.default_rng(occasion)
        kind = kind or str(setting.choice(list(SENSORS), p=list(SENSORS.values())))
        sensor, pixel_mm = random_sensor(kind, setting)
        if kind == "laser" and setting.random() < 0.3:  # as a rendered mesh is
            sensor, pixel_mm = Sensor(kind, setting.uniform(0, 1)), setting.uniform(0.7, 1.6)
        distance_mm = setting.uniform(*((600, 1800) if kind == "laser" else (450, 1000)))
        side, focal_px = int(_CROP_MM / pixel_mm), distance_mm / pixel_mm
        camera, weights = Camera(focal_px, focal_px, depth_unit_mm=_UNIT_MM), self.expression(rng)
        axes = person.size * props.turn(*rng.normal(0, (22, 11, 7)).clip(-60, 60))
        origin_mm = (0, 0, distance_mm) - axes @ (0, 0, 40) + rng.normal(0, 3, 3)
        vertices = person.vertices + np.tensordot(weights, self.heads.expression, 1)
        surfaces = self.population.dressed(vertices, setting, sensor.skin_delay_mm)
        if (chance := rng.random()) < 0.03:
            surfaces.append(self.population.covering(vertices, rng))
        elif chance < 0.1:
            thing = props.hand(rng) if rng.random() < 0.5 else props.small_object(rng)
            surfaces.append(thing.moved(np.eye(3), rng.normal((0, 40, -45), (50, 50, 12))))
        head, *worn = (surface.moved(axes, origin_mm) for surface in surfaces)
        sitter = Sitter(head, {"pronasale": origin_mm})
        depth_mm = photograph([sitter], sensor, camera, (side, side), rng, things=worn)
        depth = np.rint(depth_mm / _UNIT_MM).astype(np.uint16)
        return Sitting(depth, camera, sensor, person, weights, axes, origin_mm)
