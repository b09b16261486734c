import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from depthmark.calibration import Camera, InputError
from depthmark.detectors import Detector, Model
from depthmark.detectors.model import shipped_model
from tests.scenes import shot, sitter

STORED = Path(__file__).parents[1] / "stored" / "model-v1.npz"


def rewritten(tmp_path, **changes):
    with np.load(STORED) as file:
        arrays = dict(file) | changes
    np.savez(tmp_path / "model.npz", **{k: v for k, v in arrays.items() if v is not None})
    return tmp_path / "model.npz"


def test_a_stored_model_of_format_1_opens_whole_and_keeps_its_results(tmp_path):
    Model.load(STORED).save(tmp_path / "again.npz")
    with np.load(STORED.with_name("model-v1-result.npz")) as file:  # from release 0.1.1
        depth, points, confidence = file["depth"], file["points"], file["confidence"]
    for detector in (Detector(STORED), Detector(tmp_path / "again.npz")):
        assert list(detector.model.cascades.extras) == ["brow"]
        (face,) = detector.detect(depth, Camera(600, 600, depth_unit_mm=0.1))
        found = [[*point.xyz, point.error_mm] for point in face.landmarks.values()]
        np.testing.assert_allclose(found, points, atol=0.05)
        assert face.confidence == pytest.approx(confidence, abs=0.01)


def test_a_model_is_judged_by_its_own_thresholds():
    depth, camera, _ = shot(sitter(1))
    model = shipped_model()
    strict = replace(model.fit, thresholds=model.fit.thresholds._replace(face=50))
    assert Detector(model).detect(depth, camera)
    assert not Detector(replace(model, fit=strict)).detect(depth, camera)


def test_a_model_of_other_features_is_refused(tmp_path):
    shipped_model().save(tmp_path / "sound.npz")
    with np.load(tmp_path / "sound.npz") as file:
        about = json.loads(file["about"].item()) | {"features": 99}
        np.savez(tmp_path / "model.npz", **dict(file) | {"about": json.dumps(about)})
    with pytest.raises(InputError, match="features of version 99"):
        Model.load(tmp_path / "model.npz")


def test_saving_loses_nothing(tmp_path):
    shipped_model().save(tmp_path / "first")
    Model.load(tmp_path / "first").save(tmp_path / "copy")
    with np.load(tmp_path / "first") as before, np.load(tmp_path / "copy") as after:
        np.testing.assert_equal(dict(after), dict(before))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 3}, "format version 3"),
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
