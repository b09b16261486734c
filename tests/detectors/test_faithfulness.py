"""The result is this person's face: at any distance and age, lopsided or covered."""

from dataclasses import replace

import numpy as np
import pytest

from depthmark.calibration import Camera
from depthmark.detectors import Detector
from depthmark.tools.accuracy import ordeals
from depthmark.tools.simulation.ages import Ages
from depthmark.tools.simulation.sensors import STEREO, soft_stereo
from depthmark.tools.simulation.softening import SOFTENINGS, UNSEEN
from depthmark.tools.simulation.studio import Sitter
from depthmark.tools.simulation.surface import Surface
from tests.scenes import CAMERA, population, shot, sitter

HEADS = [sitter(person, at=(0, 0, 0)) for person in range(3)]


@pytest.mark.parametrize("softening", [name for name in SOFTENINGS if name != UNSEEN])
def test_faces_are_found_through_each_kind_of_softness(softening):
    found, error_mm = ordeals.softened(HEADS, Detector(), softening, 6)
    assert found == 1
    assert error_mm < 3.5


@pytest.mark.parametrize("declared", [None, "time-of-flight"])
def test_the_eye_span_does_not_depend_on_distance(declared):
    assert ordeals.span_variation_mm(HEADS[:1], Detector(), declared, 10) < 2.5


def test_only_a_declared_sensor_is_corrected_for():
    depth = shot(sitter(1), sensor=STEREO).depth
    cameras = (replace(CAMERA, sensor=kind) for kind in (None, "stereo", "time-of-flight"))
    plain, stereo, flight = (Detector().detect(depth, c)[0].pose.translation for c in cameras)
    np.testing.assert_array_equal(plain, stereo)
    assert np.linalg.norm(flight - plain) > 0.3


@pytest.mark.parametrize(("name", "push_mm", "sigma_mm"), ordeals.BENDS)
def test_a_lopsided_face_is_reported_lopsided(name, push_mm, sigma_mm):
    assert 0.7 < ordeals.share_followed(HEADS, Detector(), name, push_mm, sigma_mm) < 1.15


def test_points_under_a_mask_are_not_measured():
    found, covered_unmeasured, others_measured = ordeals.masked(HEADS, Detector(), 8)
    assert found == 1
    assert min(covered_unmeasured, others_measured) > 0.9


def test_points_lie_on_a_clean_scan():
    (face,) = Detector().detect(shot(sitter(0), camera=Camera(900, 900)).depth, Camera(900, 900))
    points = {name: point.xyz - (0, 0, 600) for name, point in face.landmarks.items()}
    assert ordeals.off_surface_mm([HEADS[0]._replace(points=points)]).max() < 1


def test_the_wings_of_the_nose_are_not_drawn_forward_to_what_the_camera_sees():
    head = sitter(1, (0, 0, 700))
    (face,) = Detector().detect(shot(head).depth, CAMERA)
    for name in ("alare_right", "alare_left"):
        assert np.linalg.norm(face.landmarks[name].xyz - head.points[name]) < 1.5


def test_a_poor_view_has_less_confidence():
    clean, soft = (shot(sitter(2), **how).depth for how in ({}, {"sensor": soft_stereo(7, 1)}))
    sure, unsure = (Detector().detect(depth, CAMERA)[0].confidence for depth in (clean, soft))
    assert 0.5 < unsure < 0.95 < sure


@pytest.mark.parametrize("years", [0, 3, 85])
def test_people_of_any_age_are_found(years):
    heads = population().heads
    change_mm, size = Ages(heads.mean).draw(years, np.random.default_rng(years))
    vertices = (heads.mean + change_mm) * size
    points = {name: vertices[vertex] for name, vertex in heads.points.items()}
    posed = Sitter(Surface(vertices, heads.triangles), points).posed((0, 0, 500), (10, 0, 0))
    (face,) = Detector().detect(shot(posed).depth, CAMERA)
    assert np.mean([np.linalg.norm(p.xyz - posed.points[n]) for n, p in face.landmarks.items()]) < 2


@pytest.mark.parametrize("person", range(3))
def test_a_small_face_need_not_be_shaped_like_a_babys(person):
    head = sitter(person)
    (face,) = Detector().detect(0.75 * shot(head, sensor=STEREO).depth, CAMERA)
    assert np.linalg.norm(face.pose.translation - 0.75 * head.points["pronasale"]) < 3


@pytest.mark.parametrize("person", range(3))
@pytest.mark.parametrize("factor", [0.4, 0.5, 1.4, 1.6, 2])
def test_no_face_is_reported_under_a_scale_that_makes_it_nobodys(person, factor):
    depth = shot(sitter(person), sensor=STEREO).depth
    assert Detector().detect(depth, replace(CAMERA, depth_unit_mm=factor)) == []
    assert Detector().detect(depth, Camera(600 / factor, 600 / factor)) == []


def test_a_point_in_two_sets_is_one_point():
    (face,) = Detector(points="ibug68").detect(shot(sitter(1), sensor=STEREO).depth, CAMERA)
    for ibug, name in (("ibug_30", "pronasale"), ("ibug_45", "exocanthion_left")):
        np.testing.assert_equal(tuple(face.landmarks[ibug]), tuple(face.landmarks[name]))
