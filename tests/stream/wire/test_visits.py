from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthmark.stream import StreamError, Visits, visits
from tests.streams import face, result

FACE = face()


def seen(time_s, qualities, **fields):
    """A live result with a face for each id in `qualities`."""
    faces = [replace(FACE, id=face_id, quality=quality) for face_id, quality in qualities.items()]
    return result(faces=faces, captured_ns=round(time_s * 1e9), **{"replay": False} | fields)


def story(results):
    return [(visit.event, visit.number, visit.face.quality) for visit in visits(results)]


def test_somebody_arrives_is_seen_better_and_leaves_with_their_best_view():
    results = [seen(0, {7: 0.3}), seen(1, {7: 0.8}), seen(2, {7: 0.5}), seen(3, {}), seen(4, {})]
    tracker = Visits()
    news = [[visit.event for visit in tracker.update(one)] for one in results]
    assert news == [["arrived"], ["better"], [], [], ["left"]]
    assert tracker.end() == []
    *_, left = visits(results)
    assert (left.face.quality, left.result) == (0.8, results[1])


def test_a_slow_reader_that_meets_a_moments_occlusion_sees_one_visit():
    results = [seen(0, {1: 0.5}), seen(5, {}), seen(10, {1: 0.5}), seen(15, {}), seen(20, {1: 0.4})]
    assert story(results) == [("arrived", 1, 0.5), ("left", 1, 0.5)]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"stream": "a"}, {"stream": "b"}),
        ({"replay": True, "sequence": "a.mcap"}, {"replay": True, "sequence": "b.mcap"}),
        ({"replay": True}, {"replay": True}),
    ],
    ids=["restart", "another recording", "separate files"],
)
def test_an_id_that_has_started_again_is_another_visit(before, after):
    results = [seen(0, {1: 0.9}, **before), seen(0.1, {1: 0.2}, **after)]
    assert story(results) == [
        ("arrived", 1, 0.9),
        ("left", 1, 0.9),
        ("arrived", 2, 0.2),
        ("left", 2, 0.2),
    ]


def test_each_camera_has_its_own_visits():
    results = [seen(t, {1: None}, endpoint=name, stream=name) for t in range(3) for name in "ab"]
    assert story(results) == [(event, n, None) for event in ("arrived", "left") for n in (1, 2)]


def test_a_view_with_a_signature_beats_one_that_lost_it_to_the_budget():
    signed = seen(1, {1: 0.2})
    signed.faces[0].signature = np.ones(1)
    assert story([seen(0, {1: 0.9}), signed, seen(2, {1: 1.0})])[-1] == ("left", 1, 0.2)


def test_everybody_leaves_before_an_error_is_raised():
    def cut_short():
        yield seen(0, {1: 0.5})
        raise StreamError

    news = visits(cut_short())
    assert [next(news).event, next(news).event] == ["arrived", "left"]
    with pytest.raises(StreamError):
        next(news)


SCENES = st.dictionaries(st.integers(1, 3), st.floats(0, 1))


@given(st.lists(st.tuples(SCENES, st.sampled_from("aaaab")), max_size=12))
def test_every_visit_arrives_once_only_gets_better_and_leaves_once(scenes):
    results = [seen(t, faces, stream=s) for t, (faces, s) in zip(count(0, 0.6), scenes)]
    news = story(results)
    for number in {number for _, number, _ in news}:
        events, _, qualities = zip(*(each for each in news if each[1] == number), strict=True)
        assert events == ("arrived", *["better"] * (len(events) - 2), "left")
        assert qualities == (*sorted(set(qualities)), max(qualities))
