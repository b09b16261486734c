"""Training scenes: a crop around one head, or around things that are not heads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from depthmark.calibration import Camera
from depthmark.detectors import LANDMARKS
from depthmark.detectors.range_image import RangeImage, range_image, read_only
from depthmark.tools.interruption import left_to_this_process
from depthmark.tools.simulation import props
from depthmark.tools.simulation.head_model import HeadModel
from depthmark.tools.simulation.people import Population
from depthmark.tools.simulation.rough import rough_surface
from depthmark.tools.simulation.sensors import SENSORS, Sensor, measure, random_sensor
from depthmark.tools.simulation.surface import Surface, render

_CROP_MM = 235
_UNIT_MM = 0.1  # reaches 6.5 m in 16 bits, and is finer than any sensor's noise
_SCENES_A_BATCH = 250
_PUPILS = [LANDMARKS.index("pupil_right"), LANDMARKS.index("pupil_left")]
_SAME = np.eye(3)
# The variety and oddities of the people before each sensor. The fit learns to go as far from the
# mean as they do, so the precise sensors get the most.
_UNUSUALNESS = {"laser": (1, 1.4), "time-of-flight": (0.8, 0.15), "soft stereo": (0.6, 0.1)}


class Scene(NamedTuple):
    """A range image and the truth about its face.

    `points` (n, 3) are in mm, LANDMARKS first, and NaN where they are unknown or there is no face.
    `visible` (n,) is true where the surface is at or near them, and `covered` (n,) where that is
    not the face's own. `rotation` (3, 3) and `size` take the mean face to this one.
    """

    image: RangeImage
    points: np.ndarray
    visible: np.ndarray
    covered: np.ndarray
    rotation: np.ndarray
    size: float
    sensor: str


@dataclass(frozen=True)
class Conditions:
    """What to hold fixed in a scene. Whatever is None is drawn at random.

    `angles` are yaw, pitch and roll in degrees, from the line of sight. `plain` leaves out hair,
    glasses, warps, things in front of the face and the frame's edge.
    """

    sensor: Sensor | None = None
    pixel_mm: float | None = None
    angles: tuple[float, float, float] | None = None
    expression: str | None = None
    plain: bool = False


ANY = Conditions()


class _View(NamedTuple):
    """A crop of some camera's frame. `sight` (3, 3) turns z towards `centre_mm` (3,)."""

    sensor: Sensor
    pixel_mm: float
    camera: Camera
    shape: tuple[int, int]
    centre_mm: np.ndarray
    sight: np.ndarray


class Simulator:
    """Makes scenes whose points are those of `heads`, in the order of `heads.points`."""

    def __init__(self, heads: HeadModel) -> None:
        self.population = Population(heads)
        self._point_vertices = list(heads.points.values())

    def face_scene(self, rng: np.random.Generator, conditions: Conditions = ANY) -> Scene:
        """One person, in front of a wall, a room or nothing."""
        population, plain = self.population, conditions.plain
        view = _random_view(conditions, rng)
        variety, oddities = (0, 0) if plain else _UNUSUALNESS.get(view.sensor.kind, (0.8, 0.4))
        person = population.person(rng, variety, oddities)
        vertices = person.vertices + population.expression(conditions.expression, rng)
        rotation = view.sight @ props.turn(*(conditions.angles or _random_angles(rng)))
        linear = rotation * person.size
        offset_mm = view.centre_mm - linear @ (0, 0, 25) + rng.normal(0, 6, 3)
        points = (vertices[self._point_vertices] @ linear.T + offset_mm).astype(np.float32)

        bare = [Surface(vertices, population.heads.triangles)]
        head = bare if plain else population.dressed(vertices, rng, view.sensor.skin_delay_mm)
        # Under cloth and a soft sensor together, a face is only a lump.
        if not plain and view.sensor.softness_mm < 5 and rng.random() < 0.08:
            head.append(population.covering(vertices, rng))
        surfaces = [surface.moved(linear, offset_mm) for surface in head]
        if not plain:
            surfaces += _surroundings(view, rng)
            if rng.random() < 0.8:
                body = props.torso(rng).moved(_SAME, (0, -60, -125))
                body = body.moved(props.turn(*rng.normal(0, (20, 8, 5))), (0, 60, 125))
                surfaces.append(body.moved(linear, offset_mm))
            if rng.random() < 0.2:
                occluder = _occluder(points[rng.integers(len(LANDMARKS))], view, rng)
                surfaces.append(occluder._replace(covers=True))

        exact_mm, covers = render(surfaces, view.camera, view.shape, view.pixel_mm, rng)
        if not plain:
            _trim(exact_mm, view, rng)
        uv = view.camera.project(points, view.shape)
        columns, rows = np.clip(np.round(uv).astype(int), 0, np.array(view.shape[::-1]) - 1).T
        visible = np.abs(exact_mm[rows, columns] - points[:, 2]) < 6
        covered = covers[rows, columns] & (exact_mm[rows, columns] < points[:, 2] + 3)
        image = _measured(exact_mm, view, uv[_PUPILS][(visible & ~covered)[_PUPILS]], rng)
        return Scene(image, points, visible, covered, rotation, person.size, view.sensor.kind)

    def empty_scene(self, rng: np.random.Generator, conditions: Conditions = ANY) -> Scene:
        """Fists, balls, bottles, dishes, knees, heaps, cloth, boards, backs of heads, far walls."""
        if conditions is ANY and rng.random() < 0.25:
            return self._faceless(compact_image(*rough_surface(rng)), "rough")
        view = _random_view(conditions, rng)
        chance = rng.random()
        if chance < 0.2:
            things = [props.cloth(rng).moved(props.turn(*rng.normal(0, 25, 3)), (0, 0, -60))]
        elif chance < 0.35:
            away = props.turn(rng.uniform(125, 235), *rng.normal(0, 15, 2))
            head = self.population.dressed(self.population.person(rng).vertices, rng)
            things = [part.moved(away, away @ (0, 0, -115)) for part in (*head, props.torso(rng))]
        else:
            spots = rng.normal(0, 45, (rng.integers(1, 6), 3))
            things = [props.clutter(rng).moved(_SAME, spot) for spot in spots]
        things = [
            thing.moved(view.sight, view.centre_mm + view.sight[:, 2] * 90) for thing in things
        ]
        things += _surroundings(view, rng)
        exact_mm, _ = render(things, view.camera, view.shape, view.pixel_mm, rng)
        _trim(exact_mm, view, rng)
        return self._faceless(_measured(exact_mm, view, np.empty((0, 2)), rng), view.sensor.kind)

    def _faceless(self, image: RangeImage, sensor: str) -> Scene:
        points = np.full((len(self._point_vertices), 3), np.nan, np.float32)
        unseen = np.zeros(len(points), bool)
        return Scene(image, points, unseen, unseen, _SAME, 1.0, sensor)

    def scenes(
        self, count: int, seed: int | tuple[int, ...], *, empty: bool = False, jobs: int = -1
    ) -> Iterator[Scene]:
        """`count` random scenes. The same seed gives the same ones for any number of `jobs`."""
        firsts = range(0, count, _SCENES_A_BATCH)
        calls = (
            delayed(self._batch)(min(_SCENES_A_BATCH, count - at), [*np.ravel(seed), at], empty)
            for at in firsts
        )
        with left_to_this_process():
            # The workers leave soon after, since training needs their memory.
            workers = jobs if len(firsts) > 2 else 1
            batches = Parallel(workers, return_as="generator", idle_worker_timeout=5)(calls)
        for scene in chain.from_iterable(batches):
            # A trip between processes makes arrays writable, for which numba would compile again.
            yield scene._replace(image=RangeImage(read_only(scene.image.depth), *scene.image[1:6]))

    def _batch(self, count: int, seed: list[int], empty: bool) -> list[Scene]:
        rng = np.random.default_rng([*seed, empty])
        return [self.empty_scene(rng) if empty else self.face_scene(rng) for _ in range(count)]


def compact_image(depth_mm: np.ndarray, camera: Camera) -> RangeImage:
    """`depth_mm` (h, w) in 16 bits, as an upright pinhole `camera` saw it. Trainers expect that."""
    counts = np.nan_to_num(depth_mm / _UNIT_MM + 0.5, posinf=0)
    counts = np.where((counts > 0) & (counts < 2**16), counts, 0).astype(np.uint16)
    return range_image(counts, replace(camera, depth_unit_mm=_UNIT_MM))


def _random_angles(rng: np.random.Generator) -> tuple[float, ...]:
    if rng.random() < 0.55:
        return tuple(rng.normal(0, (15, 10, 7)))
    return rng.uniform(-80, 80), rng.normal(0, 19), rng.normal(0, 18)


def _random_view(conditions: Conditions, rng: np.random.Generator) -> _View:
    kind = rng.choice(list(SENSORS), p=list(SENSORS.values()))
    sensor, pixel_mm = random_sensor(
        conditions.sensor.kind if conditions.sensor else str(kind), rng
    )
    sensor, pixel_mm = conditions.sensor or sensor, conditions.pixel_mm or pixel_mm
    distance_mm = (
        rng.uniform(600, 1800) if sensor.kind == "laser" else pixel_mm * rng.uniform(300, 650)
    )
    sight = props.turn(rng.normal(0, 9), rng.normal(0, 7), 0)
    centre_mm = sight[:, 2] * max(distance_mm, 260)
    fx = centre_mm[2] / pixel_mm
    fy = fx * (rng.uniform(0.75, 1.3) if rng.random() < 0.1 else 1)
    height, width = int(_CROP_MM / centre_mm[2] * fy), int(_CROP_MM / pixel_mm)
    cx, cy = (width / 2, height / 2) - centre_mm[:2] / centre_mm[2] * (fx, fy)
    return _View(sensor, pixel_mm, Camera(fx, fy, cx, cy), (height, width), centre_mm, sight)


def _surroundings(view: _View, rng: np.random.Generator) -> list[Surface]:
    if rng.random() < (0.7 if view.sensor.kind == "laser" else 0.25):
        return []
    behind_mm = 190 + rng.exponential(rng.choice((60, 900)))
    wall = props.board(500 + behind_mm / 2).moved(
        props.turn(*rng.normal(0, 12, 3)), (0, 0, behind_mm)
    )
    things = [wall]
    if rng.random() < 0.25:
        things.append(
            props.clutter(rng).moved(_SAME, (*rng.normal(0, 130, 2), rng.uniform(230, 400)))
        )
    return [thing.moved(view.sight, view.centre_mm) for thing in things]


def _occluder(covered_mm: np.ndarray, view: _View, rng: np.random.Generator) -> Surface:
    """Something in front of the point `covered_mm` (3,)."""
    chance = rng.random()
    offset_mm: tuple[float, ...]
    if chance < 0.25:  # a hand that lies on the skin
        thing, offset_mm = (
            props.hand(rng),
            (rng.normal(0, 30), rng.uniform(40, 120), -rng.uniform(8, 30)),
        )
    elif chance < 0.7:
        thing, offset_mm = props.small_object(rng), (*rng.normal(0, 7, 2), -rng.uniform(15, 75))
    else:
        thing = props.hand(rng) if rng.random() < 0.7 else props.vessel(rng)
        offset_mm = (rng.normal(0, 45), rng.uniform(35, 110), -rng.uniform(45, 130))
    tilted = thing.moved(props.turn(*rng.normal(0, (15, 15, 35))), offset_mm)
    return tilted.moved(view.sight, covered_mm)


def _trim(exact_mm: np.ndarray, view: _View, rng: np.random.Generator) -> None:
    """At times, cut the scene at the frame's edge, or down to a mask as scanners' software does."""
    chance = rng.random()
    if chance < 0.1:
        side = np.rot90(exact_mm, int(rng.integers(4)))
        side[: int(len(side) * rng.uniform(0.2, 0.5))] = 0
    elif chance < 0.16:
        rows, columns = np.ogrid[-1 : 1 : view.shape[0] * 1j, -1 : 1 : view.shape[1] * 1j]
        outside = np.hypot(rows, 1.2 * columns) > rng.uniform(0.6, 0.9)
        exact_mm[outside | (exact_mm > view.centre_mm[2] + rng.uniform(50, 120))] = 0


def _measured(
    exact_mm: np.ndarray, view: _View, pupils_uv: np.ndarray, rng: np.random.Generator
) -> RangeImage:
    depth_mm = measure(exact_mm, view.sensor, view.pixel_mm, view.centre_mm[2], pupils_uv, rng)
    return compact_image(depth_mm, view.camera)
