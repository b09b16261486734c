"""The shipped cascades, on simulated people that they have not seen."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthmark.calibration import Camera, InputError
from depthmark.detectors.cascades import (
    Cascades,
    find_faces,
    find_heads,
    find_landmarks,
    find_noses,
    search_view,
)
from depthmark.detectors.cascades.model import PAPER_LANDMARKS
from depthmark.detectors.model import shipped_model
from depthmark.detectors.range_image import RangeImage, range_image
from depthmark.tools.simulation.rough import rough_surface
from depthmark.tools.simulation.scenes import compact_image
from depthmark.tools.simulation.sensors import STEREO
from tests.scenes import shot, sitter


@pytest.fixture(scope="module")
def cascades():
    return shipped_model().cascades


def view(*sitters, **options):
    """An image, and the paper's points (11, 3) on each face in it."""
    depth, camera, truths = shot(*sitters, **options)
    points = [np.array([truth[name] for name in PAPER_LANDMARKS]) for truth in truths]
    return compact_image(depth, camera), *points


def misses_mm(found, truth):
    return np.linalg.norm(found[..., :3] - truth, axis=-1)


def without_nose(image, nose_mm):
    rows, columns = np.indices(image.depth.shape)
    x, y = (columns - image.cx) / image.fx, (rows - image.cy) / image.fy
    covered = np.hypot(x * nose_mm[2] - nose_mm[0], y * nose_mm[2] - nose_mm[1]) < 17
    depth = np.where(covered, 0, image.depth * image.unit_mm)
    return range_image(depth, Camera(fx=image.fx, fy=image.fy))


@pytest.mark.parametrize(
    ("at", "angles", "camera"),
    [
        ((0, 0, 220), (0, 0, 0), Camera(fx=420, fy=420)),
        ((300, -200, 1600), (0, 0, 0), Camera(fx=600, fy=600)),
        ((0, 0, 700), (60, 0, 0), Camera(fx=600, fy=600)),
        ((0, 0, 700), (-20, 30, 30), Camera(fx=600, fy=600)),
        ((0, 0, 700), (10, 0, 0), Camera(fx=600, fy=350)),
        ((345, 0, 700), (20, 0, 0), Camera(fx=600, fy=600)),
    ],
    ids=["near", "far", "turned", "tilted", "oblong pixels", "at the edge"],
)
def test_the_best_nose_is_the_nose(cascades, at, angles, camera):
    image, truth = view(sitter(2, at, angles), camera=camera, sensor=STEREO, wall_mm=2000)
    assert misses_mm(find_noses(image, cascades)[0], truth[-1]) < 12


def test_a_band_of_rows_finds_its_own_nose_alone(cascades):
    image, upper, lower = view(sitter(0, (-150, -200, 900)), sitter(1, (150, 150, 900)))
    for rows, inside, outside in (((0, 240), upper, lower), ((240, 480), lower, upper)):
        noses = find_noses(image, cascades, rows)
        assert misses_mm(noses[0], inside[-1]) < 8
        assert misses_mm(noses, outside[-1]).min() > 50


def test_the_papers_method_finds_each_landmark_within_5_mm(cascades):
    rng, errors_mm = np.random.default_rng(0), []
    for person in range(12):
        image, truth = view(sitter(person, angles=rng.uniform(-12, 12, 3)), wall_mm=None)
        (face,) = find_faces(image, cascades)
        errors_mm.append(misses_mm(face.points, truth))
    within = np.array(errors_mm) < 5
    assert within.mean() > 0.9
    assert within.mean(axis=0).min() > 0.7


def test_several_faces_are_each_found_once(cascades):
    image, *truths = view(*(sitter(i, (220 * i - 220, 0, 900)) for i in range(3)))
    faces = sorted(find_faces(image, cascades), key=lambda face: face.points[-1, 0])
    assert np.nanmax(misses_mm(np.array([face.points for face in faces]), truths)) < 10


def test_with_no_nose_the_whole_frame_is_searched(cascades):
    image, truth = view(sitter(3, (100, 50, 700)), wall_mm=None)
    image = without_nose(image, truth[-1])
    blind = cascades.gate._replace(floors=cascades.gate.floors + 99)
    (face,) = find_faces(image, Cascades(blind, cascades.nose, cascades.head, cascades.pairs))
    assert np.isnan(face.points[-1]).all()
    assert misses_mm(face.points, truth)[:6].max() < 7
    assert misses_mm(find_heads(image, cascades)[0], truth[-1]) < 60


def test_without_sub_regions_the_same_cascades_search_everywhere(cascades):
    image, truth = view(sitter(3, (100, 50, 700)), wall_mm=None)
    (face,) = find_faces(image, cascades, sub_regions=False)
    assert (misses_mm(face.points, truth) < 7).sum() >= 9


def test_noisy_walls_give_few_noses_and_no_face(cascades):
    rng = np.random.default_rng(123)
    for image in [compact_image(*rough_surface(rng)) for _ in range(5)]:
        assert len(find_noses(image, cascades)) <= 6
        assert find_faces(image, cascades) == []


def test_the_view_shows_the_regions_that_the_landmarks_were_found_in(cascades):
    image, truth = view(sitter(4))
    nose = truth[-1]
    seen, points = search_view(image, cascades, nose), find_landmarks(image, cascades, nose)
    assert seen.gradients.shape == (4, 81, 81)
    for name, point in zip(PAPER_LANDMARKS[:10], points, strict=False):
        x, y = point[:2] * nose[2] / point[2] - nose[:2]
        left, right, top, bottom = seen.regions[name]
        assert left <= x <= right
        assert top <= y <= bottom


ODD = st.sampled_from([0.0, -300.0, 1e-30, 0.01, 1.0, 30.0, 300.0, 9e6, 1e30, np.inf, np.nan])


@given(
    shape=st.sampled_from([(0, 0), (0, 5), (5, 0), (1, 1), (1, 90), (90, 1), (2, 2), (40, 50)]),
    lens=st.tuples(*[st.just(usual) | ODD for usual in (200.0, 200.0, 20.0, 20.0, 1.0)]),
    nose=st.tuples(ODD, ODD, ODD),
    rows=st.tuples(st.integers(-99, 99), st.integers(-99, 99)),
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_any_image_is_survived(cascades, shape, lens, nose, rows):
    depth = np.random.default_rng(0).integers(280, 330, shape, np.uint16)
    depth.flags.writeable = False
    image = RangeImage(depth, *lens)
    assert np.isfinite(find_noses(image, cascades, rows)).all()
    assert np.isfinite(find_heads(image, cascades)).all()
    assert find_landmarks(image, cascades, np.array(nose)).shape == (11, 3)
    assert find_faces(image, cascades) == []


def test_cascades_come_back_from_their_arrays(cascades):
    arrays = cascades.to_arrays()
    again = Cascades.from_arrays(arrays).to_arrays()
    assert again.keys() == arrays.keys()
    assert all(np.array_equal(again[key], arrays[key]) for key in arrays)


@pytest.mark.parametrize(
    ("key", "damage"),
    [
        ("nose_parts", lambda parts: parts * 50),
        ("pupil_parts", lambda parts: parts + np.array([4, 0, 0, 0, 0])),
        ("gate_votes", lambda votes: votes[:-1]),
        ("alare_weights", lambda weights: weights * np.nan),
        ("alare_depth", lambda weights: weights[1:]),
        ("gate_floors", lambda floors: floors.astype(str)),
    ],
)
def test_a_damaged_cascade_is_refused(cascades, key, damage):
    arrays = cascades.to_arrays()
    with pytest.raises(InputError, match="cascades are damaged"):
        Cascades.from_arrays(arrays | {key: damage(arrays[key])})
