"""Surfaces whose answers are known."""

import numpy as np
import trimesh

from depthmark.tools.discovery.surface import TriangleMesh, spread_evenly

BALL_MM = 70


def height_field(height, half_mm=24, step_mm=1.5):
    """The surface z = height(x, y), facing +z, and the index of its vertex over the origin."""
    steps = np.arange(-half_mm, half_mm + 0.1, step_mm)
    x, y = (axis.ravel() for axis in np.meshgrid(steps, steps))
    n = len(steps)
    corner = np.arange(n * n).reshape(n, n)[:-1, :-1].reshape(-1, 1)
    triangles = np.vstack([corner + np.array(half) for half in ((0, 1, n + 1), (0, n + 1, n))])
    return TriangleMesh(np.column_stack([x, y, height(x, y)]), triangles), n * n // 2


def ball(radius_mm=BALL_MM, subdivisions=4):
    mesh = trimesh.creation.icosphere(subdivisions, radius_mm)
    return TriangleMesh(np.array(mesh.vertices), np.array(mesh.faces))


def urchins(count, spikes=20):
    """Balls with like spikes and one broad bump: shapes, triangles, tips, the bump."""
    vertices, triangles = ball()
    bump, *tips = spread_evenly(vertices, spikes + 1)
    gaps_mm = np.linalg.norm(vertices - vertices[[bump, *tips], None], axis=2)
    sizes = np.array([(16, 13)] + [(12, 5)] * spikes)  # heights and widths
    rng = np.random.default_rng(0)
    shapes = []
    for _ in range(count):
        heights, widths = (sizes * rng.normal(1, 0.06, sizes.shape)).T
        rise = heights @ np.exp(-((gaps_mm / widths[:, None]) ** 2) / 2)
        rise += rng.normal(0, 0.1, len(rise))
        shapes.append(vertices * (1 + rise / BALL_MM)[:, None] * rng.normal(1, 0.02))
    return shapes, triangles, tips, bump


def save_meshes(folder, shapes, triangles, suffix=".ply"):
    folder.mkdir(exist_ok=True)
    for number, shape in enumerate(shapes):
        trimesh.Trimesh(shape, triangles, process=False).export(folder / f"mesh{number}{suffix}")
    return folder
