import numpy as np
import pytest

from depthmark.calibration import InputError
from depthmark.detectors import LANDMARKS
from depthmark.detectors.cascades import Cascades, find_landmarks, find_noses
from depthmark.detectors.cascades.cascade import Cascade
from depthmark.detectors.face import PRONASALE
from depthmark.tools.simulation.head_model import small_heads
from depthmark.tools.simulation.scenes import Conditions, Simulator
from depthmark.tools.simulation.sensors import LASER
from depthmark.tools.training.cascades import train_cascades, train_extra_landmarks
from depthmark.tools.training.cascades.boosting import Samples, add_stage
from depthmark.tools.training.cascades.features import Features

EFFORT = 0.015


@pytest.fixture(scope="module")
def scenes():
    simulator, rng = Simulator(small_heads()), np.random.default_rng(0)
    angles = rng.uniform(-10, 10, (72, 3))
    return [
        simulator.face_scene(rng, Conditions(LASER, 2.0, tuple(some), "neutral", plain=True))
        for some in angles
    ]


@pytest.fixture(scope="module")
def cascades(scenes):
    return train_cascades(scenes[:60], effort=EFFORT)


def labelled_only(scenes, *names):
    unknown = np.array([name not in names for name in small_heads().points])[:, None]
    return [scene._replace(points=np.where(unknown, np.nan, scene.points)) for scene in scenes]


def test_sixty_scans_and_no_empty_scene_teach_it_unseen_faces(scenes, cascades):
    errors_mm = []
    for scene in scenes[60:]:
        nose = find_noses(scene.image, cascades)[0]
        found = find_landmarks(scene.image, cascades, nose)
        errors_mm.append(np.linalg.norm(found - scene.points[: PRONASALE + 1], axis=1))
    assert (np.array(errors_mm) < 8).mean(axis=0).min() > 0.7


def test_an_extra_landmark_gets_a_cascade_and_a_sub_region(scenes, cascades):
    row, shares = LANDMARKS.index("nasion"), []
    trained = train_extra_landmarks(
        cascades, scenes[:60], {"bridge": row}, effort=2 * EFFORT, progress=shares.append
    )
    stored = Cascades.from_arrays(trained.to_arrays())
    assert stored.names[PRONASALE + 1 :] == ("bridge",)
    assert stored.extras["bridge"].region.bottom < -15
    assert shares[-1] == 1
    for scene in scenes[60:]:
        found = find_landmarks(scene.image, stored, scene.points[PRONASALE], extras=True)
        assert np.linalg.norm(found[-1] - scene.points[row]) < 8


def test_landmarks_with_no_labels_are_left_out_or_kept_from_a_base(scenes, cascades):
    partial = labelled_only(scenes[:20], "pronasale", "cheilion_left")
    alone = train_cascades(partial, effort=0.003)
    adapted = train_cascades(partial, effort=0.003, base=cascades)
    assert list(alone.pairs) == ["cheilion"]
    assert adapted.pairs["pupil"] is cascades.pairs["pupil"]
    # The same seed has drawn the same cascade.
    assert np.array_equal(
        adapted.pairs["cheilion"].cascade.votes, alone.pairs["cheilion"].cascade.votes
    )


def test_scans_with_no_pronasale_are_refused(scenes):
    with pytest.raises(InputError, match="pronasale"):
        train_cascades(labelled_only(scenes[:5], "pupil_left"), effort=0.001)


def test_boosting_finds_the_features_that_matter_and_loses_no_more_than_it_may():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 1, (6000, 30)).astype(np.float32)
    positive = (values[:, 7] > 0) & (abs(values[:, 21]) < 0.6)
    numbers = np.arange(len(values))
    examples = Samples(
        values, 0 * numbers, 1 + 0 * numbers, np.where(positive, numbers, -1), numbers
    )
    named = np.broadcast_to(np.arange(30, dtype=np.int16)[:, None, None], (30, 2, 1))
    features = Features(named, np.ones((30, 2), np.float32))

    cascade, best_scores = add_stage(Cascade.untrained(1), features, examples, 3, 0.02, rng)

    assert set(cascade.parts[0].ravel()) == {7, 21}
    assert np.isfinite(best_scores).mean() >= 0.98
    assert (cascade.votes[0] < cascade.floors[0]).mean() > 0.5
