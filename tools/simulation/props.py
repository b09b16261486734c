"""Things that are not faces: what people wear and hold, and what rooms contain.

Shapes are in millimetres, in the head's frame if they are worn and about their own centre if not.
"""

from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from depthmark.tools.simulation.surface import Surface, joined

_SAME = np.eye(3)


def turn(yaw: float, pitch: float, roll: float) -> np.ndarray:
    """The rotation (3, 3) of a pose, from degrees."""
    return Rotation.from_euler("YXZ", [yaw, pitch, roll], degrees=True).as_matrix()


@cache
def _grid_triangles(rows: int, columns: int) -> np.ndarray:
    corner = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)[:-1, :-1]
    halves = np.array([[0, 1, columns], [1, columns + 1, columns]], np.int32)
    return (corner.reshape(-1, 1, 1) + halves).reshape(-1, 3)


def sheet(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Surface:
    """The mesh through a grid of points, each coordinate broadcasting to (rows, columns)."""
    grid = np.stack(np.broadcast_arrays(x, y, z), axis=-1).astype(np.float32)
    return Surface(grid.reshape(-1, 3), _grid_triangles(*grid.shape[:2]))


def lathed(radii_mm: np.ndarray, heights_mm: np.ndarray, opening_rad: float = 0.0) -> Surface:
    """A profile (k,) spun about y, leaving `opening_rad` open on each side of the front."""
    angles = np.linspace(opening_rad, 2 * np.pi - opening_rad, 25)
    radii = radii_mm[:, None]
    return sheet(radii * np.sin(angles), heights_mm[:, None], -radii * np.cos(angles))


@cache
def _unit_blob(roundness: float) -> Surface:
    latitudes = np.linspace(-np.pi / 2, np.pi / 2, 13)
    ball = lathed(np.cos(latitudes), np.sin(latitudes))
    return ball._replace(vertices=np.sign(ball.vertices) * np.abs(ball.vertices) ** roundness)


def blob(radii_mm: np.ndarray | tuple[float, ...], roundness: float = 1.0) -> Surface:
    """An ellipsoid, which tends to a box as `roundness` falls from 1 to 0."""
    return _unit_blob(round(roundness, 1)).moved(np.diag(radii_mm), (0, 0, 0))


def wire(path_mm: np.ndarray, radius_mm: float) -> Surface:
    """A tube along a path (k, 3) that never runs along (1, 2, 3)."""
    along = np.gradient(path_mm, axis=0)
    across = np.cross(along, (1, 2, 3))
    sides = np.stack([across, np.cross(along, across)], axis=1)
    sides *= radius_mm / np.linalg.norm(sides, axis=2, keepdims=True)
    angles = np.linspace(0, 2 * np.pi, 7)
    rings = path_mm[:, None] + np.column_stack([np.cos(angles), np.sin(angles)]) @ sides
    return sheet(*rings.transpose(2, 0, 1))


def glasses(nasion_mm: np.ndarray, rng: np.random.Generator) -> list[Surface]:
    """Frames, and sometimes lenses that a sensor sees or is blinded by."""
    half_width, half_height = rng.uniform(23, 28), rng.uniform(14, 23)
    angles = np.linspace(0, 2 * np.pi, 17)
    rim = np.column_stack([half_width * np.cos(angles), half_height * np.sin(angles), 0 * angles])
    temple = np.array([[half_width, -6, 0], [half_width + 8, -6, 20], [half_width + 16, -2, 100]])
    bridge = np.array([[-half_width - 9, -5, 0], [-half_width, -4, 0]])
    thickness = rng.uniform(0.7, 3)
    halves = [joined([wire(path, thickness) for path in (rim, temple, bridge)])]
    if rng.random() < 0.3:
        halves.append(blob((half_width, half_height, 2))._replace(dropout=rng.uniform(0, 1)))
    halves = [half.moved(turn(-6, 0, 0), (half_width + 8, 0, 0)) for half in halves]
    place = nasion_mm + np.array([0, rng.uniform(1, 9), -rng.uniform(2, 8)])
    return [
        joined([h, h.moved(np.diag([-1, 1, 1]), (0, 0, 0))]).moved(_SAME, place) for h in halves
    ]


def curtain(rng: np.random.Generator) -> Surface:
    """Long hair or a hood: a shell around the head, open at the front."""
    heights = np.linspace(-150, rng.uniform(40, 260), 14)
    radii = np.sqrt(1 - (np.minimum(heights + 40, 0) / 111) ** 2)
    shell = lathed(radii, heights, opening_rad=rng.uniform(0.55, 1.2))
    spread = np.diag([rng.uniform(82, 112), 1, rng.uniform(85, 115)])
    return shell.moved(turn(rng.normal(0, 8), 0, 0) @ spread, (0, 0, rng.uniform(105, 125)))


def brim(rng: np.random.Generator) -> Surface:
    """The peak of a cap, or the brim of a hat."""
    plate = blob((rng.uniform(75, 140), 4, rng.uniform(120, 165)))
    return plate.moved(turn(0, rng.normal(0, 7), 0), (0, rng.uniform(-105, -75), 105))


def torso(rng: np.random.Generator) -> Surface:
    """Shoulders and a collar, in cloth."""
    chest = blob((rng.uniform(170, 240), 260, rng.uniform(85, 130)), rng.uniform(0.5, 0.8))
    collar = lathed(rng.uniform(62, 88, 3), np.array([rng.uniform(65, 125), 135, 180]), 0.3)
    parts = [chest.moved(_SAME, (0, rng.uniform(385, 425), 150)), collar.moved(_SAME, (0, 0, 130))]
    return joined(parts[: rng.integers(1, 3)])._replace(
        roughness_mm=rng.uniform(0, 5), grain_mm=rng.uniform(5, 15)
    )


def hand(rng: np.random.Generator) -> Surface:
    """A hand on its forearm, anywhere from open to a fist."""
    parts = [blob((42, 50, 16), 0.7), blob((30, 130, 24), 0.8).moved(_SAME, (0, 150, 4))]
    curl, spread = rng.uniform(0, 95), rng.uniform(0, 14)
    for finger, knuckle in enumerate([(-38, 5), (-29, -44), (-10, -48), (10, -46), (29, -40)]):
        joint = np.array([*knuckle, 0.0])
        for bone, half_length in enumerate((22, 15, 12), start=1):
            splay = spread * (finger - 2.5) if finger else -45
            direction = turn(0, 0, splay) @ turn(0, curl * bone * (1 if finger else 0.5), 0)
            step = direction @ (0, -half_length, 0)
            parts.append(blob((10, half_length + 7, 10), 0.8).moved(direction, joint + step))
            joint = joint + 2 * step
    return joined(parts)


def vessel(rng: np.random.Generator) -> Surface:
    """A cup, a bottle or a dish."""
    radius, height = rng.uniform(28, 48), rng.uniform(70, 130)
    radii, heights = [
        ((0, 0.8, 1, 0.92, 0.7, 0), (0.5, 0.5, -0.5, -0.5, 0.4, 0.4)),
        ((0, 1, 1, 0.8, 0.35, 0.35, 0), (1, 1, -0.2, -0.45, -0.7, -1, -1)),
        ((0, 1.2, 2, 2.6, 2.5, 1.8, 1.1, 0), (0.2, 0.2, 0.05, -0.2, -0.2, 0, 0.15, 0.15)),
    ][rng.integers(3)]
    return lathed(radius * np.array(radii), height * np.array(heights))


def knee(rng: np.random.Generator) -> Surface:
    """A bent knee or elbow."""
    radius, bend = rng.uniform(35, 70), rng.uniform(10, 70)
    limb = blob((radius, 230, radius), 0.8).moved(_SAME, (0, 190, 0))
    cap = blob((radius / 2, radius / 2, radius / 3)).moved(_SAME, (0, 0, -0.7 * radius))
    return joined([cap, *(limb.moved(turn(0, a, 0), (0, 0, 0)) for a in (bend, 180 - bend))])


def board(half_side_mm: float) -> Surface:
    """A flat square that faces the camera."""
    edges = np.linspace(-half_side_mm, half_side_mm, 5)
    return sheet(edges, edges[:, None], np.zeros(1))


def heap(rng: np.random.Generator) -> Surface:
    """Crumpled cloth or a bag, often of a head's size: the likeliest thing to mimic a face."""
    lump = blob(rng.uniform(65, 150, 3), rng.uniform(0.6, 1))
    return lump._replace(roughness_mm=rng.uniform(3, 14), grain_mm=rng.uniform(6, 20))


def cloth(rng: np.random.Generator) -> Surface:
    """Folds, as in a shirt's front, a curtain or a bed."""
    x, y = np.meshgrid(*[np.linspace(-200, 200, 36)] * 2)
    z = (x**2 * rng.random() + y**2 * rng.random()) / 400
    for _ in range(rng.integers(2, 9)):
        angle, (x0, y0) = rng.uniform(0, np.pi), rng.normal(0, 60, 2)
        along = (x - x0) * np.cos(angle) + (y - y0) * np.sin(angle)
        across = (y - y0) * np.cos(angle) - (x - x0) * np.sin(angle)
        fold = (along / rng.uniform(20, 150)) ** 2 + (across / rng.uniform(8, 30)) ** 2
        z -= rng.normal(8, 14) * np.exp(-fold)
    return sheet(x, y, z)._replace(roughness_mm=rng.uniform(0, 5), grain_mm=rng.uniform(4, 15))


def small_object(rng: np.random.Generator) -> Surface:
    """A ball, a block or a card, from 30 to 80 mm across."""
    radii = rng.uniform(15, 35) * rng.uniform(0.85, 1.15, 3) * (1, 1, rng.choice((0.05, 1)))
    return blob(radii, rng.choice((0.2, 1.0)))


def clutter(rng: np.random.Generator) -> Surface:
    """Any one object of a room, turned any way."""
    makers = (
        hand,
        vessel,
        knee,
        heap,
        small_object,
        lambda rng: blob(np.full(3, rng.uniform(30, 130))),
        lambda rng: blob(rng.uniform(10, 140, 3), rng.uniform(0.1, 1)),
    )
    thing = makers[rng.integers(len(makers))](rng)
    return thing.moved(Rotation.from_quat(rng.standard_normal(4)).as_matrix(), (0, 0, 0))
