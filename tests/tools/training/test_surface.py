"""The surface's training, at a size that only shows that it learns."""

import numpy as np

from depthmark.detectors import Detector
from depthmark.detectors.surface.model import shipped_surface
from depthmark.stream import Frame
from depthmark.tools.accuracy.surface.meshes import distances_mm
from depthmark.tools.labels import LabelledFrame
from depthmark.tools.simulation.head_model import small_heads
from depthmark.tools.simulation.sensors import STEREO
from depthmark.tools.training.surface.trainer import adapted_to, train_surface
from tests.scenes import CAMERA, shot, sitter


def test_a_small_model_fits_new_people_and_tells_them_apart(tmp_path):
    heads = {(n, yaw): sitter(n, angles=(yaw, 0, 0)) for n in range(6) for yaw in (-10, 15)}
    depths = {key: shot(head, sensor=STEREO, shape=(280, 240)).depth for key, head in heads.items()}
    frames = [LabelledFrame(Frame(d, CAMERA, ""), str(n), {}) for (n, _), d in depths.items()]
    simulated = train_surface(small_heads(), Detector(), people=200, seed=0)
    adapted_to(simulated, Detector(), frames[8:]).save(tmp_path / "surface.npz", "credit")

    detector = Detector(mesh=True, signature=True, surface=tmp_path / "surface.npz")
    faces = {key: detector.detect(depth, CAMERA)[0] for key, depth in list(depths.items())[:8]}
    assert faces[0, 15].signature_model not in (simulated.name, shipped_surface().name)
    assert np.median(distances_mm(faces[0, 15].mesh.vertices, heads[0, 15].surface)) < 1
    left, right = (np.array([faces[n, yaw].signature for n in range(4)]) for yaw in (-10, 15))
    assert (left @ right.T).argmax(axis=1).tolist() == [0, 1, 2, 3]
