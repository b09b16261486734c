"""What each kind of depth sensor does to an exact range image."""

from dataclasses import dataclass

import cv2
import numpy as np

from depthmark.tools.simulation.softening import SOFTENINGS, UNSEEN, blurred
from depthmark.tools.simulation.surface import noise_field, patches

# Each kind's share of the training scenes.
SENSORS = {
    "laser": 0.21,
    "stereo": 0.2,
    "time-of-flight": 0.22,
    "structured": 0.07,
    "lidar": 0.05,
    "soft stereo": 0.25,
}
_SOFTENINGS = [name for name in (*SOFTENINGS, "gaussian", "dots") if name != UNSEEN]

_SUBJECT_DEPTH_MM = 250  # what lies further behind the face than this is background


@dataclass(frozen=True)
class Sensor:
    """One sensor's faults at one distance. The defaults are a perfect sensor."""

    kind: str
    blur_px: float = 0.0
    softness_mm: float = 0.0  # in millimetres, since alignment to colour changes the pixel's size
    softening: str = "gaussian"  # one of SOFTENINGS
    flattening: float = 0.0  # the share of a face's relief that a phone's network leaves out
    ragged_mm: float = 0.0  # how far edges and slopes wander
    block_px: float = 1.0  # alignment to colour repeats each measured pixel over this many
    blurs_across_edges: bool = False  # which strings pixels between a head and the wall
    rounding: float = 0.0  # light by way of nearby skin fills hollows, or if negative deepens them
    skin_delay_mm: float = 0.0  # infrared enters skin, which then seems further away than hair
    noise_mm: float = 0.0
    grain_px: float = 0.3
    streaks: float = 1.0  # stereo noise is drawn out along the rows
    waves_mm: float = 0.0
    step_mm: float = 0.0
    steepest_slope: float = np.inf
    shadow_px: int = 0  # beside each edge, where the projector or second camera cannot see
    dropout: float = 0.0
    spikes: float = 0.0
    pupil_hole_mm: float = 0.0


# The two settings that the accuracy page reports on.
LASER = Sensor("laser", noise_mm=0.15, steepest_slope=5, spikes=0.0005, pupil_hole_mm=2.5)
STEREO = Sensor("stereo", blur_px=1.5, noise_mm=1.2, grain_px=2, step_mm=1)


def soft_stereo(softness_mm: float, pixel_mm: float, softening: str = "gaussian") -> Sensor:
    """What a real RealSense was seen to give, aligned to colour, at 4 to 7 mm of softness."""
    return Sensor(
        "soft stereo",
        softness_mm=softness_mm,
        softening=softening,
        noise_mm=1.7,
        grain_px=4 / pixel_mm,
        step_mm=1,
    )


def d435(distance_mm: float) -> Sensor:
    """A RealSense D435 at 848×480: 0.08 px of disparity noise, f = 424 px, a 50 mm baseline."""
    noise_mm = 0.08 * distance_mm**2 / (424 * 50)
    return Sensor(
        "stereo",
        blur_px=1.5,
        noise_mm=noise_mm,
        grain_px=2,
        step_mm=1,
        steepest_slope=5,
        shadow_px=5,
    )


def random_sensor(kind: str, rng: np.random.Generator) -> tuple[Sensor, float]:
    """A sensor of one of the SENSORS, and the width of its pixel on the face in millimetres."""
    between = rng.uniform

    def sometimes(share: float, low: float, high: float) -> float:
        return between(low, high) if rng.random() < share else 0

    match kind:
        case "laser":
            return Sensor(
                kind,
                blur_px=sometimes(0.6, 0.5, 1.6),  # real scans are softer than the head model
                noise_mm=sometimes(0.8, 0.03, 0.35),
                grain_px=between(0.3, 1),
                waves_mm=sometimes(0.6, 0, 0.5),
                steepest_slope=between(2.5, 12),
                dropout=sometimes(0.3, 0, 0.04),
                spikes=sometimes(0.6, 0, 0.003),
                pupil_hole_mm=sometimes(0.6, 1.5, 5.5),
            ), between(0.75, 1.3)
        case "stereo":
            pixel_mm = between(0.8, 1.7) if rng.random() < 0.7 else between(1.7, 3.3)
            return Sensor(
                kind,
                blur_px=between(0.8, 2.2),
                blurs_across_edges=rng.random() < 0.35,
                noise_mm=min(4.5, between(0.3, 1.2) * max(1.3, 0.65 * pixel_mm**2)),
                grain_px=between(1.2, 3),
                streaks=1 + sometimes(0.3, 0, 1),
                waves_mm=sometimes(0.5, 0, 0.9),
                step_mm=1,
                steepest_slope=between(3, 20),
                shadow_px=int(sometimes(0.5, 2, 10)),
                dropout=sometimes(0.3, 0, 0.1),
            ), pixel_mm
        case "soft stereo":
            pixel_mm = between(0.8, 1.3) if rng.random() < 0.5 else between(1.3, 2.6)
            return Sensor(
                kind,
                softness_mm=rng.triangular(2, 5.5, 8.5),
                softening=str(rng.choice(_SOFTENINGS)),
                blurs_across_edges=rng.random() < 0.15,
                ragged_mm=sometimes(0.5, 0.3, 1.6),
                block_px=1 + sometimes(0.3, 0, 1.5 / pixel_mm),
                noise_mm=rng.triangular(0.3, 1.5, 2.8),
                grain_px=between(2, 5.5) / pixel_mm,
                streaks=1 + sometimes(0.4, 0, 1),
                step_mm=1,
                steepest_slope=between(3, 20),
                shadow_px=int(sometimes(0.5, 2, 14) / pixel_mm),
                dropout=sometimes(0.25, 0, 0.08),
            ), pixel_mm
        case "time-of-flight":
            return Sensor(
                kind,
                blur_px=between(0.35, 0.8),
                blurs_across_edges=rng.random() < 0.5,
                rounding=between(-0.35, 0.2),
                skin_delay_mm=rng.triangular(0, 3, 4.5),
                noise_mm=rng.triangular(0.5, 1, 2),
                grain_px=between(0.4, 0.9),
                waves_mm=between(0, 0.7),
                step_mm=1,
                steepest_slope=between(5, 30),
                spikes=sometimes(0.2, 0, 0.002),
                pupil_hole_mm=sometimes(0.05, 2, 4),
            ), rng.triangular(0.8, 2.3, 3.5)
        case "structured":
            pixel_mm = between(0.8, 2.6)
            return Sensor(
                kind,
                blur_px=between(0.8, 2.2),
                noise_mm=between(0.2, 0.8) * pixel_mm,
                grain_px=between(0.5, 1.5),
                step_mm=between(0, 0.9) * pixel_mm**2,
                steepest_slope=between(2.5, 8),
                shadow_px=int(between(0, 10)),
                dropout=sometimes(0.3, 0, 0.05),
            ), pixel_mm
        case "lidar":
            return Sensor(
                kind,
                softness_mm=between(2.5, 8),
                softening=str(rng.choice(("gaussian", "edge-aware", "filling"))),
                flattening=sometimes(0.7, 0, 0.45),
                blur_px=between(0.6, 1.5),
                blurs_across_edges=True,
                rounding=between(0, 0.4),
                waves_mm=between(0.2, 1.5),
            ), between(1.3, 3.3)
    raise ValueError(f"no sensor is called {kind}")


def measure(
    exact_mm: np.ndarray,
    sensor: Sensor,
    pixel_mm: float,
    subject_mm: float,
    pupils_uv: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """What `sensor` reports (h, w) for `exact_mm` (h, w), with its subject at depth `subject_mm`.

    `pupils_uv` (k, 2) are the pixels where light may vanish into an eye.
    """
    shape, valid = exact_mm.shape, exact_mm > 0
    subject = valid & (exact_mm < subject_mm + _SUBJECT_DEPTH_MM)
    depth_mm = _softened(exact_mm, subject, sensor, pixel_mm, rng)
    rise_x = np.diff(depth_mm, axis=1, append=depth_mm[:, -1:])
    rise_y = np.diff(depth_mm, axis=0, append=depth_mm[-1:])
    lost = ~valid | (rise_x**2 + rise_y**2 > (sensor.steepest_slope * pixel_mm) ** 2)
    if sensor.shadow_px:
        reach = np.ones((1, sensor.shadow_px), np.uint8)
        nearest_mm = cv2.erode(np.where(valid, exact_mm, np.float32(1e6)), reach, anchor=(0, 0))
        lost |= exact_mm - nearest_mm > 12 + 2 * sensor.shadow_px * pixel_mm
    if sensor.dropout:
        lost |= patches(shape, rng.uniform(1, 4) / pixel_mm, sensor.dropout, rng)

    if sensor.noise_mm:
        depth_mm += sensor.noise_mm * noise_field(shape, sensor.grain_px, rng, sensor.streaks)
    if sensor.waves_mm:
        depth_mm += sensor.waves_mm * noise_field(shape, rng.uniform(2.5, 9) / pixel_mm, rng)
    spikes = rng.integers(depth_mm.size, size=int(sensor.spikes * depth_mm.size))
    depth_mm.flat[spikes] += rng.normal(0, 15, len(spikes))
    if sensor.step_mm > 0.1:
        depth_mm = np.round(depth_mm / sensor.step_mm) * np.float32(sensor.step_mm)
    depth_mm[lost] = 0
    for pupil in pupils_uv if sensor.pupil_hole_mm else ():
        u, v = np.round(pupil + rng.normal(0, 0.5 / pixel_mm, 2)).astype(int).tolist()
        cv2.circle(depth_mm, (u, v), round(sensor.pupil_hole_mm / pixel_mm), (0,), cv2.FILLED)
    if sensor.ragged_mm or sensor.block_px > 1:
        return _resampled(depth_mm, sensor, pixel_mm, rng)
    return depth_mm


def _softened(
    exact_mm: np.ndarray,
    subject: np.ndarray,
    sensor: Sensor,
    pixel_mm: float,
    rng: np.random.Generator,
) -> np.ndarray:
    depth_mm = exact_mm.copy()
    if sensor.rounding:
        depth_mm += sensor.rounding * (blurred(depth_mm, subject, 7 / pixel_mm) - depth_mm)
    if sensor.flattening:
        depth_mm += sensor.flattening * (blurred(depth_mm, subject, 28 / pixel_mm) - depth_mm)
    if sensor.softness_mm:
        soften = SOFTENINGS[sensor.softening]
        depth_mm = soften(depth_mm, subject, sensor.softness_mm / pixel_mm, rng)
    if sensor.blurs_across_edges:
        return blurred(depth_mm, exact_mm > 0, sensor.blur_px or 1.5)
    return blurred(depth_mm, subject, sensor.blur_px) if sensor.blur_px else depth_mm


def _resampled(
    depth_mm: np.ndarray, sensor: Sensor, pixel_mm: float, rng: np.random.Generator
) -> np.ndarray:
    """Each pixel takes the depth of one nearby: the middle of its block, or one at random."""
    block_px, places = sensor.block_px, []
    for place in np.indices(depth_mm.shape, np.float32)[::-1]:
        wander_px = sensor.ragged_mm / pixel_mm * noise_field(depth_mm.shape, 3 / pixel_mm, rng)
        places.append((np.rint(place / block_px) * block_px + wander_px).astype(np.float32))
    return cv2.remap(
        depth_mm, places[0], places[1], cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE
    )
