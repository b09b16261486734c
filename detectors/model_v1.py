"""Opening models of format version 1."""

import hashlib
import json

import numpy as np

from depthmark.detectors.cascades.model import Sweep
from depthmark.detectors.face import LANDMARKS
from depthmark.detectors.fit.model import STAGES, Thresholds
from depthmark.detectors.fit.outputs import outputs_for
from depthmark.detectors.fit.probes import DESCRIPTION, PATCH_FEATURES

_NEVER = -100.0  # log odds

# What every model was judged by, before each had its own.
_THRESHOLDS = Thresholds(
    on_the_way=(-2, -2, 0, 0),
    face=4,
    keep=1,
    support_weight=0,
    usual_support=0,
    precise_mm=0,
    close_mm=1e6,
    steered=True,
)
_SWEEP = Sweep(13.5, 28, across_mm=22, across_bulge_mm=2.5, down_mm=22, down_bulge_mm=2.5)
# The weights of the adaptation to a Kinect v2, which models made `--from shipped` inherited.
_KINECT_DIGEST = "75d146308152"


def upgraded(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The `arrays` of a version-1 file, as version 2 holds them."""
    about = json.loads(arrays["about"].item())
    points = dict.fromkeys(STAGES, len(LANDMARKS))
    for number, names in enumerate(dict(about["point_sets"]).values()):
        arrays[f"set{number}/same_as"] = np.full(len(names), -1)
        points[f"set{number}"] = len(LANDMARKS) + len(names)
    for stage, count in points.items():  # they did not judge whether a point is hidden
        weights, biases = _last_layer(arrays, stage)
        arrays[weights] = np.pad(arrays[weights], ((0, 0), (0, 0), (0, count)))
        arrays[biases] = np.pad(arrays[biases], (0, count), constant_values=_NEVER)
    for number in range(about["adaptations"]):
        _upgrade_adaptation(arrays, f"adaptation{number}")
    arrays["cascades/sweep"] = np.array(_SWEEP)
    about |= {"features": 1, "thresholds": _THRESHOLDS._asdict()}
    return arrays | {"about": np.array(json.dumps(about))}


def _last_layer(arrays: dict[str, np.ndarray], stage: str) -> tuple[str, str]:
    last = sum(key.startswith(f"{stage}/weights") for key in arrays) - 1
    return f"{stage}/weights{last}", f"{stage}/biases{last}"


def _upgrade_adaptation(arrays: dict[str, np.ndarray], name: str) -> None:
    """It applied by a frame's pixel size and noise, but for a shift that every frame got."""
    weights = arrays[f"{name}/weights"]
    for_kinect = hashlib.sha256(weights.tobytes()).hexdigest().startswith(_KINECT_DIGEST)
    unused = [DESCRIPTION] * (PATCH_FEATURES - DESCRIPTION)
    arrays[f"detail/{name}/weights"] = np.insert(weights, unused, 0, axis=0)
    arrays[f"detail/{name}/sensor"] = np.array("time-of-flight" if for_kinect else "")
    for key in ("biases", "error_terms"):
        arrays[f"detail/{name}/{key}"] = arrays[f"{name}/{key}"]
    _, biases = _last_layer(arrays, "detail")
    arrays[biases][outputs_for(len(LANDMARKS)).shifts] += arrays[f"{name}/shared_mm"]
