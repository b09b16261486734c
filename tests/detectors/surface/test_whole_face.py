"""The mesh, expression, signature and quality, on simulated heads."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from depthmark.calibration import Camera, InputError
from depthmark.detectors import Detector, Tracker
from depthmark.detectors.surface.model import SHIPPED_SURFACE, shipped_surface
from depthmark.tools.accuracy.surface.meshes import distances_mm
from depthmark.tools.discovery.surface import TriangleMesh
from depthmark.tools.simulation import props
from depthmark.tools.simulation.head_model import small_heads
from depthmark.tools.simulation.sensors import LASER, STEREO, Sensor, soft_stereo
from depthmark.tools.simulation.studio import Sitter
from tests.scenes import CAMERA, shot, sitter

EVERYTHING = Detector(mesh=True, expression=True, signature=True)
SHAPE = (280, 240)
MEAN_MM = shipped_surface().modes.mean_mm
INNER = np.linalg.norm(MEAN_MM[:, :2], axis=1) < 55


def face_of(head, sensor=LASER, detector=EVERYTHING, **scene):
    (face,) = detector.detect(shot(head, sensor=sensor, shape=SHAPE, **scene).depth, CAMERA)
    return face


def acting(person=0, angles=(0, 0, 0), **weights):
    """`sitter(person)`, with the head model's expressions whose names start so."""
    heads, head = small_heads(), sitter(person, (0, 0, 0))
    amounts = [weights.get(name.split("_")[0], 0) for name in heads.expression_names]
    vertices = head.surface.vertices + np.tensordot(amounts, heads.expression, 1)
    return Sitter(head.surface._replace(vertices=vertices), head.points).posed((0, 0, 600), angles)


def error_mm(face, head):
    return distances_mm(face.mesh.vertices[INNER], head.surface).mean()


def test_nothing_is_added_unless_it_is_asked_for():
    face = face_of(sitter(), detector=Detector())
    assert face.mesh is face.expression is face.signature is face.signature_model is None
    face = face_of(sitter(), detector=Detector(expression=True))
    assert face.expression
    assert face.mesh is face.signature is None


def test_a_precise_mesh_follows_a_lump_that_the_model_cannot_make():
    head = sitter(1)
    cheek_mm = (head.points["exocanthion_left"] + head.points["cheilion_left"]) / 2
    nearness = np.exp(-np.sum((head.surface.vertices - cheek_mm)[:, :2] ** 2, axis=1) / 72)
    vertices = head.surface.vertices - np.outer(nearness, (0, 0, 3))
    head = head._replace(surface=head.surface._replace(vertices=vertices))
    face = face_of(head)
    on_lump = np.linalg.norm((face.mesh.vertices - cheek_mm)[:, :2], axis=1) < 8
    assert error_mm(face, head) < 0.3
    assert distances_mm(face.mesh.vertices[on_lump], head.surface).mean() < 0.3


def test_the_mesh_starts_with_the_landmarks_and_faces_outward():
    face = face_of(sitter(2, angles=(20, 10, 0)))
    vertices, measured, triangles = face.mesh
    assert 1000 <= len(vertices) == len(measured) == len(np.unique(triangles)) <= 2500
    gaps_mm = np.linalg.norm(vertices[:14] - [p.xyz for p in face.landmarks.values()], axis=1)
    assert gaps_mm.mean() < 1
    assert (
        TriangleMesh(vertices, triangles).normals[INNER] @ face.pose.rotation[:, 2]
    ).mean() < -0.6


def test_what_is_hidden_is_not_measured_and_keeps_to_the_face():
    head, board = sitter(0), props.board(18).moved(np.eye(3), (35, 20, 560))
    face = face_of(head, props=[board])
    behind = np.abs(face.mesh.vertices[:, :2] - (39, 22)).max(axis=1) < 12
    assert behind.sum() > 10
    assert not face.mesh.measured[behind].any()
    assert face.mesh.measured[INNER & (MEAN_MM[:, 0] < 0)].mean() > 0.85
    assert distances_mm(face.mesh.vertices[behind], head.surface).mean() < 2


def test_a_track_sharpens_a_soft_mesh_and_its_signature():
    tracker, sensor, errors_mm, likenesses = Tracker(EVERYTHING), soft_stereo(5, 1), [], []
    true = face_of(sitter(3)).signature
    for number, yaw in enumerate(np.linspace(-25, 25, 18)):
        head = sitter(3, angles=(yaw, 0, 0))
        depth = shot(head, sensor=sensor, shape=SHAPE, seed=number).depth
        (fused,) = tracker.update(depth, CAMERA, number / 30)
        if number > 11:
            (alone,) = EVERYTHING.detect(depth, CAMERA)
            errors_mm.append([error_mm(fused, head), error_mm(alone, head)])
            likenesses.append([fused.signature @ true, alone.signature @ true])
    (fused_mm, alone_mm), (fused, alone) = np.mean(errors_mm, axis=0), np.mean(likenesses, axis=0)
    assert fused_mm < alone_mm < 1.4
    assert fused > alone


def test_the_mesh_is_in_the_frame_of_the_landmarks_however_the_camera_is_mounted():
    depth = shot(sitter(4, (20, 10, 600), (15, 0, 0)), shape=SHAPE).depth
    to_world = np.eye(4)
    to_world[:3] = np.c_[Rotation.from_rotvec([0.3, -1, 2]).as_matrix(), (100, 2000, -50)]
    (plain,) = EVERYTHING.detect(depth, CAMERA)
    for turned, camera in (
        (np.rot90(depth), replace(CAMERA, rotate=90, to_world=to_world)),
        (depth[:, ::-1], replace(CAMERA, mirrored=True)),
    ):
        (face,) = EVERYTHING.detect(turned, camera)
        own, expected = (
            (one.mesh.vertices - one.pose.translation) @ one.pose.rotation for one in (face, plain)
        )
        np.testing.assert_allclose(own, expected, atol=0.05)
        np.testing.assert_allclose(face.signature, plain.signature, atol=1e-3)


@pytest.mark.parametrize(
    ("action", "name"),
    [
        ("jawOpen", "jawOpen"),
        ("mouthSmile", "mouthSmileLeft"),
        ("eyeBlink", "eyeBlinkRight"),
        ("browOuterUp", "browOuterUpLeft"),
        ("mouthPucker", "mouthPucker"),
    ],
)
def test_an_action_raises_its_own_weight_from_about_zero(action, name):
    resting = [face_of(acting(person)).expression[name] for person in range(3)]
    acted = [face_of(acting(person, **{action: 0.9})).expression[name] for person in range(3)]
    assert np.mean(resting) < 0.15  # one frame cannot wholly tell a face's build from an action
    assert np.mean(acted) > 0.3


def test_a_neutral_mesh_has_lost_its_open_jaw():
    neutral, closed = Detector(mesh="neutral"), face_of(acting(5)).mesh.vertices
    as_seen, undone = (
        np.linalg.norm(face_of(acting(5, jawOpen=0.7), detector=one).mesh.vertices - closed, axis=1)
        for one in (EVERYTHING, neutral)
    )
    assert undone.mean() < as_seen.mean() / 2
    assert undone[13] < 6 < 15 < as_seen[13]


def test_a_signature_knows_its_person_in_another_pose_and_expression_on_another_sensor():
    enrolled = np.array([face_of(acting(person)).signature for person in range(6)])
    probes = [face_of(acting(p, (20, -8, 5), mouthSmile=0.6), STEREO).signature for p in range(6)]
    np.testing.assert_allclose(np.linalg.norm(enrolled, axis=1), 1, atol=1e-5)
    assert (probes @ enrolled.T).argmax(axis=1).tolist() == list(range(6))


def test_a_landmark_models_adaptation_moves_the_mesh_with_it_and_leaves_the_signature():
    depth = shot(sitter(), shape=SHAPE).depth
    plain, adapted = (
        EVERYTHING.detect(depth, replace(CAMERA, sensor=s))[0] for s in (None, "time-of-flight")
    )
    assert np.abs(adapted.mesh.vertices - plain.mesh.vertices).max() > 0.2
    np.testing.assert_array_equal(adapted.signature, plain.signature)


def test_a_signature_names_its_model_and_is_never_printed():
    surface, face = shipped_surface(), face_of(sitter())
    other = surface.with_metric(surface.metric._replace(embedding=2 * surface.metric.embedding))
    changed = face_of(sitter(), detector=Detector(signature=True, surface=other))
    assert face.signature_model == surface.name != changed.signature_model
    assert "signature=" not in repr(face)


def test_quality_falls_with_turn_noise_and_a_gaping_mouth():
    plain = Detector()
    best = face_of(acting(), detector=plain).quality
    assert 0.7 < best <= 1
    assert face_of(acting(angles=(45, 0, 0)), detector=plain).quality < best - 0.1
    assert face_of(acting(), soft_stereo(6, 1), plain).quality < best - 0.04
    assert face_of(acting(jawOpen=1), detector=plain).quality < best


@given(st.integers(0, 2**32 - 1), st.floats(0, 0.5), st.integers(60, 240), st.floats(0, 3))
def test_any_damage_to_a_frame_leaves_numbers_that_are_in_range(seed, holes, width, noise_mm):
    rng = np.random.default_rng(seed)
    depth = CLEAN[:, :width] + rng.normal(0, noise_mm, (SHAPE[0], width))
    depth[rng.random(depth.shape) < holes] = rng.choice([0, np.nan, np.inf, 1e30, 300])
    tracker, camera = Tracker(EVERYTHING), Camera(600, 600, cx=119.5, cy=139.5)
    tracker.update(CLEAN, camera, 0)
    for face in tracker.update(depth, camera, 0.03):
        assert np.linalg.norm(face.mesh.vertices - face.pose.translation, axis=1).max() < 250
        assert all(0 <= weight <= 1 for weight in [*face.expression.values(), face.quality])
        assert np.linalg.norm(face.signature) == pytest.approx(1, abs=1e-4)


CLEAN = shot(sitter(), sensor=Sensor("laser"), shape=SHAPE).depth


def test_what_cannot_be_given_is_refused(tmp_path):
    with pytest.raises(InputError, match="cascade method gives no mesh"):
        Detector(method="cascade", signature=True)
    with pytest.raises(InputError, match="mesh must be"):
        Detector(mesh="smiling")
    arrays = dict(np.load(SHIPPED_SURFACE))
    np.savez(tmp_path / "short.npz", **arrays | {"modes/rows": arrays["modes/rows"][:, 1:]})
    (tmp_path / "cut.npz").write_bytes(SHIPPED_SURFACE.read_bytes()[:999])
    for name in ("short.npz", "cut.npz", "missing.npz"):
        with pytest.raises(InputError, match="not a surface model"):
            Detector(surface=tmp_path / name)
