"""Learns what the fit gets wrong, from fits of simulated faces whose truth is known."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor

from depthmark.detectors.fit.shape import LEVER_MM
from depthmark.detectors.surface import layout as at
from depthmark.detectors.surface.fitting import View
from depthmark.detectors.surface.model import Actions, Readout
from depthmark.detectors.surface.modes import Modes
from depthmark.tools.training.surface.modes import true_pose
from depthmark.tools.training.surface.sittings import Sitting

# Those of ARKit's weights that depth can measure. Where ARKit has no sides, both are averaged.
ONE_SIDED = (
    "jawOpen",
    "jawForward",
    "jawLeft",
    "jawRight",
    "mouthFunnel",
    "mouthPucker",
    "mouthLeft",
    "mouthRight",
    "mouthRollLower",
    "mouthRollUpper",
    "cheekPuff",
    "browInnerUp",
)
TWO_SIDED = (
    "mouthSmile",
    "mouthFrown",
    "mouthStretch",
    "mouthUpperUp",
    "mouthLowerDown",
    "noseSneer",
    "browDown",
    "browOuterUp",
    "eyeBlink",
)

_NOISE, _BIAS, _ERROR = range(at.CORRECTED, at.READOUTS)
_MAIN_MODES = slice(at.SIZE + 1, at.SIZE + 33)
_EPOCHS = 60
_MOST_GAIN = 2.0
_GROWTH = 3  # of a POSE

NO_READOUT = Readout(
    np.zeros((at.CLUES + 1, at.READOUTS)), np.zeros((at.CLUES + 1, 1)), np.zeros((2, at.READOUTS))
)


def targets(view: View, sitting: Sitting, weights: np.ndarray) -> np.ndarray:
    """The READOUTS that would make `view` true, but for LOG_ERROR, which depends on the others."""
    wanted, (axes, origin_mm), sensor = np.zeros(at.READOUTS), true_pose(sitting), sitting.sensor
    change = np.linalg.solve(view.pose.axes, axes)
    growth = np.cbrt(np.linalg.det(change))
    turn = Rotation.from_matrix(change / growth).as_rotvec()
    shift_mm = np.linalg.solve(axes, (origin_mm - view.pose.points)[0])
    wanted[at.POSE] = np.r_[LEVER_MM * turn, LEVER_MM * np.log(growth), shift_mm] / at.POSE_MM
    own = slice(at.SIZE + 1, at.CORRECTED)
    wanted[own] = weights - view.estimate[own]
    blur_mm = np.hypot(sensor.softness_mm, sensor.blur_px * origin_mm[0, 2] / sitting.camera.fx)
    wanted[_NOISE] = np.log(
        np.linalg.norm([sensor.noise_mm, sensor.waves_mm, sensor.step_mm / 4, 0.1])
    )
    wanted[_BIAS] = np.log(np.linalg.norm([blur_mm / 5, sensor.skin_delay_mm / 5, 0.1]))
    return wanted.astype(np.float32)


def train_readout(modes: Modes, clues: np.ndarray, wanted: np.ndarray, seed: int) -> Readout:
    """From `clues` (v, CLUES) to `wanted` (v, READOUTS), whose LOG_ERROR it fills in."""
    middle, spread = clues.mean(axis=0), clues.std(axis=0) + 1e-3
    inputs = (clues - middle) / spread
    # The identity is corrected linearly, and from the weights alone: more would learn the
    # simulator's own habits, and tell real people apart less well.
    weights = inputs * (np.arange(at.CLUES) < at.MODES)
    shrinking = Ridge(30).fit(weights, wanted)
    errors = (wanted - shrinking.predict(weights))[:, _MAIN_MODES]
    wanted[:, _ERROR] = np.log(np.mean(errors**2, axis=1)) / 2
    trend = Ridge(30).fit(inputs, wanted)
    trend.coef_[at.IDENTITY] = shrinking.coef_[at.IDENTITY]

    sizes_mm, stress = np.linalg.norm(modes.rows, axis=1), np.zeros(at.READOUTS, np.float32)
    stress[at.POSE], stress[at.CORRECTED :] = 8, 3
    stress[at.EXPRESSION] = 2 * np.sqrt(sizes_mm[at.EXPRESSION] / 5).clip(0.6, 2)
    used = stress > 0
    rest = ((wanted - trend.predict(inputs)) * stress)[:, used]
    network = MLPRegressor(
        hidden_layer_sizes=at.HIDDEN,
        alpha=0.2,
        batch_size=512,
        learning_rate_init=7e-4,
        max_iter=_EPOCHS,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(inputs, rest)
    last = np.zeros((at.HIDDEN + 1, at.READOUTS), np.float32)
    last[:, used] = np.vstack([network.coefs_[1], network.intercepts_[1]]) / stress[used]

    def of_clues(weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
        weights = weights / spread[:, None]
        return np.vstack([weights, biases - middle @ weights]).astype(np.float32)

    return Readout(
        of_clues(trend.coef_.T, trend.intercept_),
        of_clues(network.coefs_[0], network.intercepts_[0]),
        last,
    )


def read_out(
    readout: Readout, clues: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The estimates (v, ESTIMATE) that `clues` would lead to, and their errors (v, CORRECTED)."""
    trend, hidden, last = readout
    outputs = clues @ trend[:-1] + trend[-1]
    outputs += np.maximum(clues @ hidden[:-1] + hidden[-1], 0) @ last[:-1] + last[-1]
    estimates = np.hstack([clues, outputs[:, at.CORRECTED :]])
    estimates[:, : at.CORRECTED] += outputs[:, : at.CORRECTED]
    estimates[:, at.SIZE] += outputs[:, _GROWTH] * at.POSE_MM / LEVER_MM / at.SIZE_SPREAD
    return estimates, (outputs - wanted)[:, : at.CORRECTED]


def train_actions(
    modes: Sequence[str], estimates: np.ndarray, errors: np.ndarray, at_rest: np.ndarray
) -> Actions:
    """The published weights among the head model's `modes`. Some views (v,) are `at_rest`."""
    sources: dict[str, tuple[str, ...]] = {
        name: (name, f"{name}_L", f"{name}_R") for name in ONE_SIDED
    }
    for name in TWO_SIDED:
        sources |= {f"{name}Left": (f"{name}_L",), f"{name}Right": (f"{name}_R",)}
    mixing = np.array([np.isin(modes, some) for some in sources.values()], float).T
    mixing *= at.EXPRESSION_SPREAD / mixing.sum(axis=0)
    # A readout that is unsure answers too little. Make up for that, as far as fine sensors need.
    fine = estimates[:, at.LOG_ERROR] < np.percentile(estimates[:, at.LOG_ERROR], 25)
    found = estimates[fine, at.EXPRESSION] @ mixing
    true = found - errors[fine, at.EXPRESSION] @ mixing
    slopes = np.mean(found * (true - true.mean(axis=0)), axis=0) / true.var(axis=0)
    mixing /= slopes.clip(1 / _MOST_GAIN, 1)
    neutral = estimates[at_rest]
    sensors = np.column_stack([neutral[:, [at.LOG_NOISE, at.LOG_BIAS]], np.ones(len(neutral))])
    weights = neutral[:, at.EXPRESSION] @ mixing
    usual = np.linalg.lstsq(sensors, weights)[0]
    scatter = np.linalg.lstsq(sensors, np.abs(weights - sensors @ usual))[0]
    resting = usual + 1.5 * scatter
    return Actions(np.array(list(sources)), *(m.astype(np.float32, "C") for m in (mixing, resting)))
