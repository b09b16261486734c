"""What is drawn of a frame, for the page and for `--draw`, and what is advised."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthmark.calibration import Camera
from depthmark.calibration.camera import SENSORS
from depthmark.detectors import LANDMARKS, Detector, Mesh
from depthmark.stream import Frame, Result, find_faces
from depthmark.stream.frame import Placement
from depthmark.stream.viewer.advice import advise, why_no_face
from depthmark.stream.viewer.drawing import PORTRAIT_SIDE, draw_faces
from depthmark.stream.viewer.panels import draw_panels
from depthmark.stream.viewer.playback import Shown
from depthmark.stream.viewer.portrait import NAME_PLACES, portrait
from depthmark.stream.viewer.reach import Reach, reach
from depthmark.stream.viewer.shading import INFERRED_COLOUR, MEASURED_COLOUR
from depthmark.stream.viewer.upright import Upright
from depthmark.tools.accuracy.ranges import MODES, sees
from depthmark.tools.simulation import props
from depthmark.tools.simulation.sensors import d435
from tests.scenes import CAMERA, shot, sitter

REACH = Reach(300, 1200)


@pytest.fixture(scope="module")
def detector():
    return Detector()


@pytest.fixture(scope="module")
def frame():
    return Frame(shot(sitter(at=(-60, 0, 600), angles=(20, 5, 0))).depth, CAMERA, "a")


def marks(frame, detector):
    shown = Shown(None, frame, Result.of(frame, find_faces(frame, detector)))
    panels = draw_panels(shown, detector.model.cascades, {})
    json.dumps(panels, allow_nan=False)
    return panels["faces"]


def as_seen_by(frame, kind):
    turned = np.array([[0.0, 0, 1, 500], [1, 0, 0, 0], [0, 1, 0, -40], [0, 0, 0, 1]])
    y_up = Placement(np.diag([1.0, -1, -1]), np.array([5.0, 0, 700]), mesh_unit="m")
    along_rays = np.nan_to_num(np.linalg.norm(CAMERA.points(frame.depth), axis=2))
    return {
        "sideways": Frame(np.rot90(frame.depth), replace(CAMERA, rotate=90), ""),
        "mirrored": Frame(frame.depth[:, ::-1], replace(CAMERA, mirrored=True), ""),
        "radial": Frame(along_rays, replace(CAMERA, radial=True), ""),
        "world": replace(frame, camera=replace(CAMERA, to_world=turned)),
        "mesh": replace(frame, placement=y_up),
    }[kind]


@pytest.mark.parametrize("kind", ["sideways", "mirrored", "radial", "world", "mesh"])
def test_every_kind_of_frame_is_shown_upright(detector, frame, kind):
    (plain,), (other,) = marks(frame, detector), marks(as_seen_by(frame, kind), detector)
    np.testing.assert_allclose(other["angles"], plain["angles"], atol=0.5)
    np.testing.assert_allclose(other["axes"], plain["axes"], atol=0.003)
    for key in ("at", "in_scene"):
        places = [[point[key] for point in face["points"]] for face in (plain, other)]
        np.testing.assert_allclose(*places, atol=0.003)


def test_the_cascade_method_and_odd_frames_can_be_shown(detector, frame):
    face = marks(frame, Detector(method="cascade"))[0]
    assert (face["angles"], len(face["portrait"]) > 5000) == (None, True)
    for value in (0, np.nan, np.inf, -1, 1e-9, 1e30):
        assert marks(replace(frame, depth=np.full((3, 2000), value)), detector) == []


@pytest.mark.parametrize("turn", [0, 70])
def test_points_lie_on_their_portraits_surface(detector, frame, turn):
    (face,) = detector.detect(frame.depth, frame.camera)
    view = portrait(Upright(frame), face.pose, 300, turn)
    for name in ("exocanthion_left", "cheilion_left"):
        xyz = face.landmarks[name].xyz
        column, row = (view.shares(xyz) * 300).astype(int)
        assert abs(view.depth_mm[row, column] - (xyz - view.centre_mm) @ view.axes[:, 2]) < 5


def test_draw_puts_each_face_beside_the_frame_with_names_rings_and_its_mesh(detector, frame):
    (face,) = detector.detect(frame.depth, frame.camera)
    face.landmarks |= {n: p._replace(measured=n != "pogonion") for n, p in face.landmarks.items()}
    picture = draw_faces(frame, [face]).astype(int)
    column, row = face.landmarks["pronasale"].uv.round().astype(int)
    assert tuple(picture[row, column]) == MEASURED_COLOUR
    assert set(NAME_PLACES) == set(LANDMARKS)
    for name, (on_right, down) in NAME_PLACES.items():
        row = int(down * PORTRAIT_SIDE)
        words = picture[row - 6 : row + 6, np.s_[-50:] if on_right else np.s_[640:690]]
        colour = INFERRED_COLOUR if name == "pogonion" else (240, 240, 240)
        assert np.abs(words - colour).max(axis=2).min() < 70, name
    corners = np.array([face.landmarks[n].xyz for n in ("pupil_left", "pupil_right", "pogonion")])
    meshed = replace(face, mesh=Mesh(corners, np.ones(3, bool), np.array([[0, 1, 2]])))
    assert 500 < (draw_faces(frame, [meshed]) != picture).any(axis=2).sum() < 5000


@pytest.mark.parametrize(
    ("at", "angles", "words"),
    [
        ((0, 0, 600), (10, 5, 0), "Well placed."),
        ((0, 0, 600), (50, 0, 0), "Turn to your left."),
        ((0, 0, 600), (-50, 0, 0), "Turn to your right."),
        ((0, 0, 600), (0, 42, 0), "Raise your chin."),
        ((0, 180, 600), (0, 0, 0), "The chin is out of the frame. Move up"),
        ((0, -205, 600), (0, 0, 0), "The brow is out of the frame. Move down"),
        ((285, 0, 600), (15, 0, 0), "Move to your right."),
        ((0, 0, 1400), (0, 0, 0), "Too far, at 1.40 m. Come closer."),
        ((0, 30, 230), (0, 0, 0), "Too near, at 0.23 m. Move back."),
    ],
)
def test_a_face_is_told_what_to_change(detector, at, angles, words):
    frame = Frame(shot(sitter(at=at, angles=angles), wall_mm=2500).depth, CAMERA, "")
    (face,) = detector.detect(frame.depth, CAMERA)
    assert words in " ".join(advise(face, Upright(frame), REACH)[1:])


@pytest.mark.parametrize(
    ("changes", "words"), [({"measured": False}, "Only 0 of 14"), ({"error_mm": 8}, "about 8 mm")]
)
def test_a_poorly_measured_face_is_told_so(detector, frame, changes, words):
    (face,) = detector.detect(frame.depth, CAMERA)
    face.landmarks = {name: point._replace(**changes) for name, point in face.landmarks.items()}
    assert words in advise(face, Upright(frame), REACH).finding


def test_someone_behind_a_desk_is_called_closer_and_an_empty_office_is_not():
    desk = props.blob((700, 20, 350), 0.3).moved(np.eye(3), (0, 350, 1100))
    office = {"sensor": d435(2500), "wall_mm": 3500, "props": [desk]}
    kinds = [
        why_no_face(Upright(Frame(depth, CAMERA, "")), REACH).kind
        for depth in (
            shot(sitter(at=(300, -100, 2500)), **office).depth,
            shot(**office).depth,
            np.full((48, 64), 3000),
            np.full((48, 64), 150),
            np.zeros((48, 64)),
        )
    ]
    assert kinds == ["far", "nobody", "nobody", "near", "blind"]


@given(st.floats(50, 5000), st.sampled_from([None, *SENSORS]), st.none() | st.floats(10, 200))
def test_a_finer_camera_sees_no_less_far(focal_px, sensor, baseline_mm):
    coarse, fine = (
        reach(Camera(f, f, sensor=sensor), (480, 640), baseline_mm)
        for f in (focal_px, 2 * focal_px)
    )
    assert 200 <= coarse.near_mm <= coarse.far_mm <= fine.far_mm


def test_a_d435_sees_faces_within_its_stated_reach_and_not_far_beyond(detector):
    mode = next(m for m in MODES if (m.name, m.width) == ("RealSense D435", 848))
    sitters = [sitter(person) for person in range(5)]
    assert sees(detector, mode, sitters, 0.9 * mode.rule.far_mm, 10)
    assert not sees(detector, mode, sitters, 2 * mode.rule.far_mm, 10)
