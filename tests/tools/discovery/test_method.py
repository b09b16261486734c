from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from depthmark.tools.discovery.heads import sample_heads
from depthmark.tools.discovery.meshes import registered_set
from depthmark.tools.discovery.method import discover
from depthmark.tools.discovery.selection import select
from depthmark.tools.discovery.settings import Metric, Settings
from depthmark.tools.simulation.head_model import small_heads
from tests.tools.discovery.shapes import urchins


@cache
def faces(seed):
    return discover(sample_heads(small_heads(), 40, 1200, seed=seed), Settings(seed=seed))


@cache
def rough_faces():
    """With noise, and with deep pits in a few, as open mouths and holes leave in real scans."""
    training, rng = faces(0).training, np.random.default_rng(0)
    vertices, shapes = training.template.vertices, training.shapes.copy()
    shapes[..., 2] += rng.normal(0, 0.5, shapes.shape[:2])
    for mouth_or_eye in ((0, -40, 110), (32, 36, 95), (-32, 36, 95)):
        pit_mm = 30 * np.exp(-((vertices - mouth_or_eye) ** 2).sum(axis=1) / 200)
        shapes[..., 2] -= np.outer(rng.random(len(shapes)) < 0.2, pit_mm)
    return discover(replace(training, shapes=shapes), Settings())


def points(discovery):
    chosen = [vertex for choice in discovery.choices for vertex in choice.named_vertices.values()]
    return discovery.training.template.vertices[chosen]


def test_heads_are_cropped_outward_facing_and_in_the_models_own_frame():
    training = faces(0).training
    assert training.shapes.shape == (40, 1200, 3)
    nose_tip = training.template.vertices[training.anatomical["pronasale"]]
    assert nose_tip == pytest.approx([0, 2.80, 130.77], abs=0.01)
    assert 95 < np.linalg.norm(training.template.vertices - nose_tip, axis=1).max() <= 100.01
    assert (training.template.triangle_areas[:, 2] >= 0).all()


@pytest.mark.parametrize("seed", [0, 1])
def test_saliency_finds_the_nose_tip_and_both_inner_eye_corners(seed):
    training, found = faces(seed).training, points(faces(seed))
    wanted = [
        training.anatomical[n] for n in ("pronasale", "endocanthion_right", "endocanthion_left")
    ]
    assert KDTree(found).query(training.template.vertices[wanted])[0].max() < 15
    assert len(faces(seed).choices) == 10
    assert pdist(found).min() >= 10


@pytest.mark.parametrize("metric", Metric)
def test_on_rough_faces_every_point_finds_itself_and_the_nose_tip_comes_early(metric):
    found = rough_faces()
    training = found.training
    vertices = training.template.vertices
    choices = select(training.template, found.ratings, Settings(metric))
    chosen = vertices[[choice.vertex for choice in choices]]
    peaks = vertices[[found.ratings[choice.vertex].response.argmax() for choice in choices]]
    assert len(choices) == 10
    assert np.linalg.norm(peaks - chosen, axis=1).max() <= 10
    assert KDTree(chosen[:4]).query(vertices[training.anatomical["pronasale"]])[0] < 10


def test_two_seeds_agree_on_most_points():
    assert np.mean(KDTree(points(faces(0))).query(points(faces(1)))[0] < 10) > 0.5


def test_twins_are_mirror_images():
    vertices = faces(0).training.template.vertices
    pairs = np.array([vertices[[c.vertex, *c.twins]] for c in faces(0).choices if c.twins])
    assert len(pairs) >= 3
    assert np.median(np.linalg.norm(pairs[:, 0] * (-1, 1, 1) - pairs[:, 1], axis=1)) < 5


def test_an_urchins_spikes_are_salient_but_ubiquitous_and_its_odd_bump_wins():
    shapes, triangles, tips, bump = urchins(40)
    training = registered_set(shapes, triangles, 4000)
    assert not training.anatomical
    vertices = training.template.vertices
    bump, *tips = KDTree(vertices).query(np.mean(shapes, axis=0)[[bump, *tips]])[1]

    found = discover(training, Settings(Metric.UBIQUITY))
    assert np.linalg.norm(vertices[found.choices[0].vertex] - vertices[bump]) < 10
    assert not found.choices[0].twins
    assert np.median(found.saliency[tips]) > np.percentile(found.saliency, 90)
    assert np.median(found.ubiquity[tips]) > 10 * found.ubiquity[found.choices[0].vertex]

    # By saliency a spike wins, and subtracting its response leaves no other to be chosen.
    settings = replace(found.settings, metric=Metric.SALIENCY, twins=19, twin_response=0.5)
    choices = select(training.template, found.ratings, settings)
    assert [choice for choice in choices if choice.vertex in tips] == choices[:1]
    assert len(choices[0].twins) >= 15
    assert set(choices[0].twins) < set(tips)
