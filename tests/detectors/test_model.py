from pathlib import Path

import numpy as np
import pytest

from depthmark.calibration import InputError
from depthmark.detectors import Detector, Model
from depthmark.detectors.model import SHIPPED_MODEL, shipped_model
from tests.scenes import shot, sitter

STORED = Path(__file__).parents[1] / "stored" / "model-v1.npz"


def rewritten(tmp_path, **changes):
    with np.load(STORED) as file:
        arrays = dict(file) | changes
    np.savez(tmp_path / "model.npz", **{k: v for k, v in arrays.items() if v is not None})
    return tmp_path / "model.npz"


def test_a_stored_model_of_format_1_opens_whole_and_finds_a_face():
    depth, camera, (truth,) = shot(sitter(1))
    detector = Detector(STORED)
    (face,) = detector.detect(depth, camera)
    assert len(detector.model.fit.adaptations) == 1
    assert list(detector.model.cascades.extras) == ["brow"]
    for name, true_name in (("pronasale", "pronasale"), ("brow", "ibug_19")):
        assert np.linalg.norm(face.landmarks[name].xyz - truth[true_name]) < 5


def test_saving_loses_nothing(tmp_path):
    shipped_model().save(tmp_path / "copy")
    with np.load(SHIPPED_MODEL) as before, np.load(tmp_path / "copy") as after:
        np.testing.assert_equal(dict(after), dict(before))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 2}, "format version 2"),
        ({"version": None}, "not a depthmark model"),
        ({"about": np.array([print], object)}, "not a depthmark model"),
        ({"pose/anchors": np.array([99] * 13)}, "damaged"),
        ({"set0/rigid": True}, "further points is rigid"),
        ({"detail/weights1": np.zeros((1, 3, 3))}, "weights1 is malformed"),
    ],
)
def test_a_bad_model_is_refused_with_its_cause(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        Model.load(rewritten(tmp_path, **changes))


def test_a_model_cut_short_is_refused(tmp_path):
    (tmp_path / "cut.npz").write_bytes(STORED.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"cut\.npz: not a depthmark model"):
        Model.load(tmp_path / "cut.npz")
