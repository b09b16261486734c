"""Whatever had to be rendered to find a face, its landmarks come back in the input's frame."""

import pickle
from functools import cache

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from depthmark.calibration import Camera, InputError
from depthmark.detectors import LANDMARKS, Detector, Tracker
from depthmark.stream import Frame, find_faces
from depthmark.stream.formats import ReadOptions
from depthmark.stream.frame import MM_PER_UNIT, Placement
from tests.scenes import shot, sitter
from tests.stream.formats import samples
from tests.stream.formats.samples import read_one, save
from tests.streams import whole_face

CAMERA, SHAPE = Camera(fx=900, fy=900), (280, 240)
Y_UP = np.diag([1.0, -1, -1])


@cache
def detector():
    return Detector()


@cache
def scan():
    """The points (h, w, 3) of a turned head, and the face found in their own image."""
    depth = shot(
        sitter(1, (10, 5, 900), (15, 5, 0)), camera=CAMERA, shape=SHAPE, wall_mm=None
    ).depth
    return CAMERA.points(depth), *detector().detect(depth, CAMERA)


def only_face(path, options=None):
    frame = pickle.loads(
        pickle.dumps(read_one(path, options))
    )  # as it comes from the acquisition process
    (face,) = find_faces(frame, detector())
    return frame, face


def column(face, field="xyz"):
    return np.array([getattr(face.landmarks[name], field) for name in LANDMARKS])


def mean_distance(a, b):
    return np.linalg.norm(a - b, axis=1).mean()


@pytest.mark.parametrize("name", ["a.abs", "a.bnt", "a.pcd"])
def test_a_grid_with_another_origin_keeps_that_origin_and_its_own_pixels(tmp_path, name):
    points, expected = scan()
    turn = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]]) if name == "a.pcd" else np.eye(3)  # ROS's
    moved = (points - (30, -20, 950)) @ turn.T
    write = {
        "a.abs": samples.abs_text,
        "a.bnt": samples.bnt,
        "a.pcd": lambda p: samples.pcd(p / 1000),
    }
    frame, face = only_face(save(tmp_path / name, write[name](moved)))

    assert frame.placement is not None and frame.mesh_unit is None
    xyz = column(face) @ turn + (30, -20, 950)
    assert mean_distance(xyz, column(expected)) < 1.5
    assert mean_distance(column(face, "uv"), CAMERA.project(xyz, SHAPE)) < 0.2
    assert mean_distance(frame.pixels_of_uv(column(face, "uv")), frame.pixels(column(face))) < 0.2
    assert turn.T @ face.pose.rotation == pytest.approx(expected.pose.rotation, abs=0.05)


BODY_AXES = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # ROS's: x ahead, y left, z up


@cache
def room():
    """The points (h, w, 3) of a person before a wide wall."""
    camera = Camera(260, 260)
    depth = shot(sitter(0, (60, 10, 600)), camera=camera, shape=(150, 260), wall_mm=2500).depth
    return camera.points(depth)


@pytest.mark.parametrize("organised", [True, False])
@pytest.mark.parametrize("aside_mm", [0, 1000])
def test_a_room_in_body_axes_is_seen_from_where_its_sensor_stood(tmp_path, organised, aside_mm):
    points = (room() @ BODY_AXES.T + (0, aside_mm, 0)) / 1000
    data = samples.pcd(points if organised else points.reshape(-1, 3))
    data = data.replace(b"VIEWPOINT 0.0 0.0", b"VIEWPOINT 0.0 %g" % (aside_mm / 1000))
    frame, face = only_face(save(tmp_path / "a.pcd", data))
    nose_mm = face.landmarks["pronasale"].xyz * frame.mm_per_unit
    assert nose_mm == pytest.approx([600, aside_mm - 60, -10], abs=4)


def test_a_grid_in_other_axes_takes_its_mirroring_and_mounting_from_a_named_camera(tmp_path):
    to_world = np.array([[0, -1, 0, 5], [1, 0, 0, 0], [0, 0, 1, 1500], [0, 0, 0, 1]])
    path = save(tmp_path / "a.npy", samples.npy(room() @ BODY_AXES.T))
    _, plain = only_face(path)
    save(path, samples.npy(room()[:, ::-1] @ BODY_AXES.T))
    frame, face = only_face(path, Camera(1, 1, mirrored=True, to_world=to_world))
    expected = column(plain) @ to_world[:3, :3].T + to_world[:3, 3]
    assert frame.camera.to_world and mean_distance(column(face), expected) < 0.05
    assert mean_distance(column(face, "uv"), column(plain, "uv") * (-1, 1) + (259, 0)) < 0.05


def head_file(path, turn=Y_UP, unit="mm", cloud=False, size=1):
    """Saves a head mesh. Returns what takes the file's points back into the head's frame."""
    offset_mm, surface = (20, -300, 50), sitter(2, at=(0, 0, 0)).surface
    vertices = size * (surface.vertices + offset_mm) @ turn.T / MM_PER_UNIT[unit]
    mesh = trimesh.Trimesh(vertices, surface.triangles, process=False)
    if cloud:
        mesh = trimesh.PointCloud(trimesh.sample.sample_surface(mesh, 30_000, seed=0)[0])
    if as_points := {".npy": samples.npy, ".xyz": samples.xyz}.get(path.suffix):
        save(path, as_points(mesh.vertices))
    else:
        mesh.export(path)
    return lambda xyz: xyz * MM_PER_UNIT[unit] @ turn / size - offset_mm


@pytest.fixture(scope="module")
def head_points(tmp_path_factory):
    to_head = head_file(path := tmp_path_factory.mktemp("mesh") / "a.ply")
    return to_head(column(only_face(path)[1]))


def test_a_mesh_gives_its_landmarks(head_points):
    truth = sitter(2, at=(0, 0, 0)).points
    assert mean_distance(head_points, np.array([truth[name] for name in LANDMARKS])) < 3


@pytest.mark.parametrize(
    ("name", "unit", "angles", "tolerance_mm"),
    [
        ("a.obj", "m", (90, 0, 0), 0.3),
        ("a.stl", "cm", (0, 90, 180), 0.3),
        ("a.ply", "in", (180, 0, 90), 0.3),
        ("a.ply", "mm", (130, 40, 50), 1.0),
        ("a.glb", "m", (0, 0, 0), 0.3),
        ("cloud.ply", "m", (0, 180, 0), 1.5),
        ("cloud.xyz", "cm", (0, 0, 0), 1.5),
        ("cloud.npy", "mm", (0, 0, 0), 1.5),
    ],
)
def test_unit_and_axes_do_not_change_them(tmp_path, head_points, name, unit, angles, tolerance_mm):
    turn = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    to_head = head_file(tmp_path / name, turn, unit, cloud="cloud" in name)
    frame, face = only_face(tmp_path / name)
    assert frame.mesh_unit == unit
    assert mean_distance(to_head(column(face)), head_points) < tolerance_mm
    assert face.pose.translation == pytest.approx(face.landmarks["pronasale"].xyz, abs=1e-3)
    assert face.pose.rotation == pytest.approx(turn, abs=0.15)


@pytest.mark.parametrize("size", [0.0003, 0.02, 0.026, 0.4, 2.5])
def test_an_arbitrary_scale_is_never_guessed_but_is_searched_for(tmp_path, head_points, size):
    turn = Rotation.from_euler("xyz", (130, 40, 50), degrees=True).as_matrix()
    to_head = head_file(path := tmp_path / "a.ply", turn, size=size)
    with pytest.raises(InputError, match=r"unit is in doubt.*--unit unknown"):
        read_one(path)
    frame, face = only_face(path, ReadOptions(unit="unknown"))
    assert frame.mesh_unit == "unknown"
    assert mean_distance(to_head(column(face)), head_points) < 1


def test_a_named_unit_may_make_a_child_but_no_impossible_face(tmp_path, head_points):
    to_head = head_file(path := tmp_path / "a.ply", unit="cm", size=0.75)
    _, face = only_face(path, ReadOptions(unit="cm"))
    assert mean_distance(to_head(column(face)), head_points) < 4
    with pytest.raises(InputError, match="no person has in m; it fits --unit cm"):
        read_one(path, ReadOptions(unit="m"))


def test_the_face_is_found_on_a_whole_body_with_its_arms_out(tmp_path, head_points):
    surface = sitter(2, at=(0, 0, 0)).surface
    parts = [trimesh.Trimesh(surface.vertices, surface.triangles)]
    for extents, middle in [((380, 1550, 220), (0, 950, 130)), ((1900, 90, 90), (0, 260, 130))]:
        parts.append(trimesh.creation.box(extents).subdivide_to_size(60).apply_translation(middle))
    body = trimesh.util.concatenate(parts).apply_scale(0.001)
    frame, face = only_face(save(tmp_path / "a.ply", samples.mesh("ply", body)))
    assert frame.mesh_unit == "m" and mean_distance(1000 * column(face), head_points) < 0.5


def test_the_named_model_is_the_one_that_seeks_the_view(tmp_path):
    head_file(tmp_path / "a.ply")
    with pytest.raises(InputError, match=r"absent\.npz"):
        read_one(tmp_path / "a.ply", ReadOptions(model=tmp_path / "absent.npz"))


def test_a_sensors_cloud_of_a_room_gives_every_face(tmp_path):
    camera, noses = Camera(260, 260), [(-130, 0, 600), (140, 20, 650)]
    room = shot(
        sitter(0, noses[0]), sitter(1, noses[1]), camera=camera, shape=(180, 240), wall_mm=2500
    )
    cloud = camera.points(room.depth)[room.depth > 0] @ Y_UP / 1000
    frame = read_one(save(tmp_path / "a.pcd", samples.pcd(cloud)))
    found = [face.pose.translation @ Y_UP * 1000 for face in find_faces(frame, detector())]
    np.testing.assert_allclose(sorted(found, key=lambda xyz: xyz[0]), noses, atol=5)


def test_a_mesh_with_no_face_says_what_was_tried(tmp_path, caplog):
    frame = read_one(save(tmp_path / "ball.ply", samples.mesh("ply")))
    assert find_faces(frame, detector()) == []
    assert "no face from any side" in caplog.text


def test_a_mesh_in_no_known_unit_is_refused(tmp_path):
    speck = trimesh.creation.icosphere(1, 1e-4)
    with pytest.raises(InputError, match="unit is in doubt"):
        read_one(save(tmp_path / "speck.ply", samples.mesh("ply", speck)))


def test_a_tangle_of_triangles_is_refused_and_not_drawn(tmp_path):
    rng = np.random.default_rng(0)
    corners = rng.integers(0, 500, (100_000, 3))
    tangle = trimesh.Trimesh(rng.uniform(0, 200, (500, 3)), corners, process=False)
    with pytest.raises(InputError, match="criss-cross"):
        read_one(save(tmp_path / "tangle.ply", samples.mesh("ply", tangle)))


def test_a_tracker_and_crops_go_through_the_same_mapping(tmp_path):
    points, expected = scan()
    frame = read_one(save(tmp_path / "a.bnt", samples.bnt(points - (0, 0, 950))))
    tracker = Tracker(detector())
    for time_s in (0, 0.03):
        (face,) = find_faces(frame, tracker, time_s, crops=True)
    assert mean_distance(np.add(column(face), (0, 0, 950)), column(expected)) < 1.5
    assert face.crop.measured.mean() > 0.4


def test_a_cameras_frame_is_left_as_it_is():
    points, expected = scan()
    (face,) = find_faces(Frame(points[..., 2], CAMERA, "camera"), detector())
    assert mean_distance(column(face), column(expected)) < 0.01


def test_a_faces_mesh_is_mapped_as_its_landmarks_are(monkeypatch):
    seen = whole_face(len(LANDMARKS))
    seen.mesh.vertices[:] = column(seen)
    monkeypatch.setattr(Detector, "detect", lambda *_: [seen])
    turn = Rotation.from_euler("xyz", (10, 70, -30), degrees=True).as_matrix()
    placement = Placement(turn, np.array([5.0, -300, 40]), "cm")
    (face,) = find_faces(Frame(np.ones((2, 2)), CAMERA, "a.obj", placement=placement), detector())
    assert mean_distance(column(face), column(seen)) > 100
    np.testing.assert_allclose(face.mesh.vertices, column(face), atol=1e-4)
    assert face.mesh.triangles is seen.mesh.triangles
