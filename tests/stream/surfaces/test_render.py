import numpy as np
import pytest

from depthmark.calibration import Camera
from depthmark.stream.surfaces.render import render_mesh

CAMERA = Camera(fx=100, fy=120)
QUAD = [(0, 1, 2), (2, 1, 3)]


def square(half_mm, z_mm, slope=0.0):
    return [(x, y, z_mm + slope * x) for y in (-half_mm, half_mm) for x in (-half_mm, half_mm)]


def test_a_slanted_plane_has_its_true_depth_and_no_cracks():
    depth = render_mesh(square(400, 500, slope=0.5), QUAD, CAMERA, (41, 61))
    x, _, z = CAMERA.points(depth).T
    np.testing.assert_allclose(z, 500 + 0.5 * x, atol=0.01)


def test_the_nearest_surface_wins_and_those_behind_the_camera_are_left_out():
    vertices = [*square(20, 400), *square(50, 500), *square(900, -300)]
    depth = render_mesh(vertices, np.vstack([np.add(QUAD, n) for n in (0, 4, 8)]), CAMERA, (41, 61))
    assert depth[20, [30, 38, 50]] == pytest.approx([400, 500, 0])


def test_a_missing_vertex_is_refused():
    with pytest.raises(ValueError, match="does not exist"):
        render_mesh(square(1, 1)[:3], QUAD, CAMERA, (4, 4))


def test_a_fine_mesh_far_from_the_images_corner_has_no_cracks():
    rng, side = np.random.default_rng(0), 300
    rows, columns = np.indices((side, side)) + rng.uniform(-0.2, 0.2, (2, side, side))
    vertices = np.dstack([4 * columns + 2900, 4 * rows - 50, np.full(rows.shape, 1000)])
    corners = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1, 1)
    triangles = corners + np.array([(0, 1, side), (side, 1, side + 1)])
    camera = Camera(1000, 1000, cx=0, cy=0)
    depth = render_mesh(vertices.reshape(-1, 3), triangles, camera, (1100, 4000))
    np.testing.assert_allclose(depth[:, 2910:], 1000, atol=0.01)
