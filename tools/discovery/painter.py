"""Drawing a shaded, colour-mapped template on matplotlib axes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.tri import Triangulation

from depthmark.tools.discovery.surface import TriangleMesh, unit

CLAY = (0.93, 0.90, 0.86, 1.0)
LIGHT = unit(np.array([-0.3, -0.5, -1.0]))
HALF_TURN = np.diag([-1.0, 1, -1])


class Painter:
    """Shows a surface from the front and, where much of it faces away, from behind beside that."""

    def __init__(self, surface: TriangleMesh, view: np.ndarray) -> None:
        centred = (surface.vertices - surface.vertices.mean(axis=0)) @ view.T
        front = TriangleMesh(centred, surface.triangles)
        areas = front.triangle_areas
        facing_away = areas[:, 2].clip(0).sum() / np.abs(areas[:, 2]).sum()
        views = [front]
        if facing_away > 0.2:
            beside = np.array([2.1 * centred[:, 0].max(), 0, 0])
            views.append(TriangleMesh(centred @ HALF_TURN + beside, surface.triangles))
        self._views = len(views)
        self._points = np.vstack([view.vertices for view in views])
        self._normals = np.vstack([view.normals for view in views])
        triangles = np.vstack([surface.triangles + n * len(centred) for n in range(len(views))])
        far_to_near = np.argsort(-self._points[triangles, 2].mean(axis=1))
        self._mesh = Triangulation(self._points[:, 0], self._points[:, 1], triangles[far_to_near])

    @property
    def aspect(self) -> float:
        """The picture's width over its height."""
        width, height = np.ptp(self._points[:, :2], axis=0)
        return float(np.clip(width / height, 0.8, 2.5))

    def paint(self, axes: Axes, colours: np.ndarray | None = None) -> None:
        """`colours` (V, 4) are RGBA. Without them the surface is plain."""
        lit = np.abs(self._normals @ LIGHT)[:, None]
        if colours is None:
            shaded = np.array(CLAY[:3]) * (0.3 + 0.7 * lit**1.5)
        else:
            shaded = np.tile(colours[:, :3], (self._views, 1)) * (0.6 + 0.4 * lit)
        mesh = axes.tripcolor(self._mesh, lit[:, 0], shading="gouraud")
        mesh.set_array(None)
        mesh.set_facecolor(shaded)
        axes.set_aspect("equal")
        axes.yaxis.set_inverted(True)
        axes.margins(0.01)
        axes.set_axis_off()

    def mark(self, axes: Axes, vertex: int, colour: str, text: str = "", size: float = 5) -> None:
        """A dot, in the view that faces `vertex`, with `text` inside it."""
        copies = np.arange(vertex, len(self._points), len(self._points) // self._views)
        x, y, _ = self._points[copies[self._normals[copies, 2].argmin()]]
        axes.plot(x, y, "o", color=colour, markersize=size, markeredgecolor="white")
        axes.text(
            x, y, text, color="white", size=8, weight="bold", ha="center", va="center_baseline"
        )
