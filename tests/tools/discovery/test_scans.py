from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from depthmark.calibration import InputError
from depthmark.detectors import Detector
from depthmark.tools.discovery.heads import sample_heads
from depthmark.tools.discovery.icp import Target
from depthmark.tools.discovery.scans import IN_PLACE, load_scans, register_crops
from depthmark.tools.discovery.surface import TriangleMesh
from depthmark.tools.simulation.head_model import small_heads
from tests.scenes import CAMERA, shot, sitter
from tests.tools.discovery.shapes import height_field


def test_copies_of_one_surface_register_onto_each_other_and_holes_are_filled():
    def height(x, y):
        return (x**2 + y**2 / 2) / 150 - 20 * np.exp(-(x**2 / 200 + y**2 / 500))

    points = height_field(height, half_mm=60, step_mm=1)[0].vertices
    points = points[np.linalg.norm(points, axis=1) < 60]
    rng = np.random.default_rng(0)
    crops = [
        Rotation.from_rotvec(rng.normal(0, 0.04, 3)).apply(points) + rng.normal(0, 2, 3)
        for _ in range(4)
    ]
    crops[0] = crops[0][np.hypot(*(points[:, :2] - 25).T) > 8]
    training = register_crops(crops, 400, 60)
    inside = ~training.template.near_rim(8)
    errors_mm = np.linalg.norm(training.shapes - training.template.vertices, axis=2)[:, inside]
    assert errors_mm.mean() < 0.6
    assert errors_mm.max() < 3.5


def test_scans_give_a_mean_face_in_the_heads_frame(tmp_path, caplog):
    for person, angles in enumerate([(0, 0, 0), (15, -8, 5), (-12, 10, -10), (5, 5, 12)]):
        at = (30 * person - 40, 10, 550 + 50 * person)
        np.save(tmp_path / f"{person}.npy", shot(sitter(person, at, angles)).depth)
    np.save(tmp_path / "wall.npy", shot().depth)
    mounted = replace(CAMERA, to_world=np.eye(4) + 900 * np.eye(4, k=3))
    training = load_scans(tmp_path, Detector(), mounted, vertices=800)
    assert "wall.npy" in caplog.text
    assert training.shapes.shape == (4, 800, 3)
    vertices, triangles = training.template
    assert np.linalg.norm(vertices[training.anatomical["pronasale"]]) < 6

    heads = small_heads()
    mean_face = heads.from_source_frame(sample_heads(heads, 3, 300, 70).template.vertices)
    fit = Target(TriangleMesh(vertices, triangles)).align(mean_face, IN_PLACE, 5)
    assert fit.distances_mm.mean() < 2.5
    assert KDTree(vertices).query(training.shapes[1])[0].mean() < 5


def test_a_folder_without_faces_is_refused(tmp_path):
    np.save(tmp_path / "wall.npy", shot().depth)
    with pytest.raises(InputError, match="scans with a face"):
        load_scans(tmp_path, Detector(), CAMERA)
