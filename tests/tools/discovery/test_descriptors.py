import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from depthmark.tools.discovery.descriptors import DESCRIPTORS, describe
from depthmark.tools.discovery.surface import TriangleMesh, thin
from tests.tools.discovery.shapes import ball, height_field

RADIUS, R = 15, 60


def at_centre(height):
    surface, centre = height_field(height, half_mm=18)
    return dict(zip(DESCRIPTORS, describe(surface, RADIUS)[:, centre], strict=True))


@pytest.mark.parametrize(
    ("height", "k1", "k2", "shape_index"),
    [
        pytest.param(lambda x, y: np.sqrt(R**2 - x**2 - y**2), 1, 1, 1, id="cap"),
        pytest.param(lambda x, y: -np.sqrt(R**2 - x**2 - y**2), -1, -1, 0, id="cup"),
        pytest.param(lambda x, y: np.sqrt(R**2 - x**2), 1, 0, 0.75, id="cylinder"),
        pytest.param(lambda x, y: -np.sqrt(R**2 - (x + y) ** 2 / 2), 0, -1, 0.25, id="rut"),
        pytest.param(lambda x, y: x * y / R, 1, -1, 0.5, id="saddle"),
    ],
)
def test_curvatures(height, k1, k2, shape_index):
    found = at_centre(height)
    assert [found["k1"] * R, found["k2"] * R] == pytest.approx([k1, k2], abs=0.02)
    assert found["gaussian_curvature"] * R**2 == pytest.approx(k1 * k2, abs=0.04)
    assert found["mean_curvature"] * R == pytest.approx((k1 + k2) / 2, abs=0.02)
    assert found["shape_index"] == pytest.approx(shape_index, abs=0.015)
    curvedness = np.sqrt((k1**2 + k2**2) / 2) / R
    assert found["log_curvedness"] == pytest.approx(2 / np.pi * np.log(curvedness), abs=0.02)
    # A patch's centroid lies H r² / 4 below its centre.
    assert found["distance_to_plane"] == pytest.approx((k1 + k2) / 8 / R * RADIUS**2, abs=0.02)


def test_the_local_volume_of_a_sphere_is_a_cap_less_a_cone():
    height = RADIUS**2 / (2 * R)
    cap = np.pi * height**2 * (R - height / 3)
    cone = np.pi * height * (2 * R - height) * (height / 2) / 3
    found = at_centre(lambda x, y: np.sqrt(R**2 - x**2 - y**2))
    assert found["local_volume"] == pytest.approx(cap - cone, rel=0.02)


def test_a_plane_has_finite_descriptors_and_no_shape():
    found = at_centre(lambda x, y: 0.3 * x)
    assert np.isfinite(list(found.values())).all()
    flat = [found[name] for name in ("k1", "k2", "local_volume", "distance_to_plane")]
    assert flat == pytest.approx([0] * 4, abs=1e-4)


def test_an_irregular_mesh_of_a_sphere_is_alike_everywhere():
    dense = ball(R)
    kept, triangles = thin(dense, 1500)
    coarse = TriangleMesh(dense.vertices[kept], triangles)
    assert coarse.vertex_areas.sum() == pytest.approx(4 * np.pi * R**2, rel=0.02)
    assert not coarse.near_rim(RADIUS).any()
    assert describe(coarse, RADIUS)[:2] * R == pytest.approx(1, abs=0.04)


@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1))
def test_pose_changes_nothing(seed):
    surface, _ = height_field(lambda x, y: 5 * np.sin(x / 9) + 4 * np.cos(y / 7), step_mm=4)
    rng = np.random.default_rng(seed)
    moved = Rotation.random(rng=rng).apply(surface.vertices) + rng.normal(0, 1000, 3)
    before, after = describe(surface, RADIUS), describe(surface._replace(vertices=moved), RADIUS)
    assert (np.abs(after - before).max(axis=1) < 0.01 * before.std(axis=1)).all()
