"""Prints the accuracy page's tables."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from depthmark.calibration import Camera
from depthmark.detectors import Detector, Model
from depthmark.detectors.cascades.model import PAPER_LANDMARKS
from depthmark.stream.formats import find_files, read_frames
from depthmark.tools.accuracy import ordeals, tables, tracking, trials
from depthmark.tools.accuracy.outcomes import (
    Find,
    Outcome,
    leaving_each_out,
    mediapipe_outcomes,
    outcomes,
    unadapted,
    whole_frame_cascades,
)
from depthmark.tools.accuracy.trials import Trial
from depthmark.tools.commands.options import ModelOption
from depthmark.tools.discovery.placement import place_landmarks
from depthmark.tools.simulation.head_model import HeadModel, load_heads
from depthmark.tools.simulation.people import EXPRESSIONS, Population
from depthmark.tools.simulation.scenes import Simulator
from depthmark.tools.simulation.sensors import LASER
from depthmark.tools.simulation.studio import Sitter, photograph

KINECT, FRGC = "Kinect v2, each person left out", "Real scans, `frgc-format`"
LASER_SCANS, STEREO_SCANS = "Real scans, laser noise", "Real scans, stereo noise"
D435_SCANS, SIMULATED = "Real scans, a D435's noise", "Simulated heads, laser noise"
_UNSEEN_SEED = 10**6  # far from any seed that training is given


def main(
    data: Annotated[Path, typer.Argument(help="The folder of real data that the page lists.")],
    heads: Annotated[Path, typer.Option(help="An ICT-FaceKit checkout.")],
    peers: Annotated[Path | None, typer.Option(help="A Python that has MediaPipe.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Where to draw the curves.")] = None,
    landmarks: Annotated[
        Path | None, typer.Option(help="The model's discovered landmarks.json.")
    ] = None,
    model: ModelOption = None,
    size: Annotated[float, typer.Option(help="Scales the number of rendered trials.")] = 1.0,
) -> None:
    detector, head_model = Detector(model), load_heads(heads)
    population, sitters = Population(head_model), trials.scanned_sitters(data / "meshes")
    kinect, frgc = (trials.recorded_trials(data / name) for name in ("kinect2", "frgc-format"))
    simulated = partial(trials.simulated_trials, population, seed=_UNSEEN_SEED)
    stereo = partial(trials.stereo_trials, sitters, round(200 * size), _UNSEEN_SEED)
    run = partial(outcomes, detector.detect)
    sets = {
        KINECT: leaving_each_out(detector.model, kinect),
        FRGC: run(frgc),
        LASER_SCANS: run(trials.laser_trials(sitters, round(100 * size), _UNSEEN_SEED)),
        STEREO_SCANS: run(stereo()),
        D435_SCANS: run(stereo(like_d435=True)),
        SIMULATED: run(simulated(round(2000 * size))),
    }
    beside = {"Kinect v2, with no `sensor` declared": outcomes(_undeclared(detector), kinect)}
    if peers:
        infrared = data / "kinect2-infrared"
        beside["MediaPipe, on the same frames in infrared"] = mediapipe_outcomes(
            peers, infrared, kinect
        )
    tables.overall("Data", sets | beside)
    if plot:
        tables.plot_curves({n: s for n, s in (sets | beside).items() if n != FRGC}, plot)
    _break_down(sets)
    hardships = ordeals.measurements(data / "meshes", detector, round(200 * size))
    tables.print_table(("Real heads", "Result"), hardships)
    frontal = {name: _frontal_rotation(detector, sitter) for name, sitter in sitters.items()}
    tables.pose_errors({n: sets[n] for n in (LASER_SCANS, STEREO_SCANS, D435_SCANS)}, frontal)

    papers = list(simulated(round(500 * size), names=PAPER_LANDMARKS))
    _compare_cascades(detector.model, {"`frgc-format`": frgc, "Kinect v2": kinect}, papers)
    if landmarks:
        _compare_discovered(detector.model, head_model, landmarks, round(500 * size))
    _count_faces(detector, head_model, data, round(10_000 * size))
    followed = tracking.measurements(detector, population, list(sitters.values()), data)
    tables.print_table(("Tracking", "Result"), followed)


def _undeclared(detector: Detector) -> Find:
    return lambda depth, camera: detector.detect(depth, replace(camera, sensor=None))


def _compare_cascades(model: Model, real: dict[str, list[Trial]], simulated: list[Trial]) -> None:
    methods = {
        "sub-regions": Detector(model, method="cascade").detect,
        "whole frame": whole_frame_cascades(model),
    }
    alone = {
        f"{source}, {method}": outcomes(find, some)
        for source, some in (real | {"Simulated": simulated}).items()
        for method, find in methods.items()
    }
    tables.overall("Cascades alone", alone)
    tables.by_landmark({"Within 5 mm": alone["Simulated, sub-regions"]}, "{0.within_5_mm:.1%}")


def _count_faces(detector: Detector, heads: HeadModel, data: Path, empty_scenes: int) -> None:
    """In frames that have no labels, and with the sub-region search's evidence left out."""
    fit = detector.model.fit
    unsupported = replace(fit, thresholds=fit.thresholds._replace(support_weight=0))
    detectors = detector, Detector(replace(detector.model, fit=unsupported))

    def row(name: str, frames: Iterable[tuple[np.ndarray, Camera]]) -> tuple[object, ...]:
        counts = [[len(each.detect(*frame)) for each in detectors] for frame in frames]
        return name, len(counts), *np.sum(counts, axis=0).tolist()

    rows = []
    for name in ("no-face", "still-person", "pcl/person.pcd", "pcl/five_people.pcd"):
        frames = (frame for path in find_files([data / name]) for frame in read_frames(path))
        rows.append(row(f"`{name}`", ((frame.depth, frame.camera) for frame in frames)))
    scenes = Simulator(heads.reduced(3, 9)).scenes(empty_scenes, _UNSEEN_SEED, empty=True)
    rows.append(row("Simulated clutter", ((s.image.depth, Camera(*s.image[1:6])) for s in scenes)))
    tables.print_table(("Frames", "Count", "Faces reported", "Without sub-regions"), rows)


def _break_down(sets: dict[str, list[Outcome]]) -> None:
    stereo = sets[STEREO_SCANS]
    covered = [outcome for outcome in stereo if outcome.covered]
    tables.by_landmark(
        {name: sets[name] for name in (KINECT, LASER_SCANS, STEREO_SCANS, SIMULATED)}
    )
    parts: dict = {}
    for name, label in ((STEREO_SCANS, "Stereo"), (D435_SCANS, "D435")):
        parts |= tables.binned(
            sets[name], lambda o: o.distance_mm, (400, 600, 750, 900), label + ", {}–{} mm"
        )
    parts |= tables.binned(
        stereo, lambda o: abs(o.angles[0]), (0, 20, 40, 55), "Stereo, yaw {}–{}°"
    )
    parts |= tables.binned(stereo, lambda o: abs(o.angles[1]), (15, 30), "Stereo, pitch {}–{}°")
    parts["Stereo, a corner covered"] = covered
    for name in EXPRESSIONS:
        parts[f"Simulated, {name}"] = [o for o in sets[SIMULATED] if o.expression == name]
    tables.overall("Condition", {name: some for name, some in parts.items() if some})
    tables.calibration(
        {n: sets[n] for n in (KINECT, LASER_SCANS, STEREO_SCANS, D435_SCANS, SIMULATED)}
    )
    hidden = [not o.face.landmarks[o.covered].measured for o in covered if o.face and o.covered]
    print(f"Covered points with `measured` false: {np.mean(hidden):.1%} of {len(hidden)}.\n")


def _compare_discovered(model: Model, heads: HeadModel, landmarks: Path, count: int) -> None:
    """Both kinds on the same heads, without the adaptation, which moves only anatomical points."""
    discovered, model = place_landmarks(landmarks, heads), unadapted(model)
    population, sets = Population(replace(heads, points=heads.points | discovered)), {}
    for kind, names in (("Anatomical", PAPER_LANDMARKS), ("Discovered", tuple(discovered))):
        some = list(trials.simulated_trials(population, count, _UNSEEN_SEED, names))
        for method in ("cascade", "fit"):
            detector = Detector(model, points=["discovered"], method=method)
            sets[f"{kind}, {method}"] = outcomes(detector.detect, some)
    tables.overall("Points, method", sets)


def _frontal_rotation(detector: Detector, sitter: Sitter) -> np.ndarray:
    posed, camera = sitter.posed((0, 0, 1400), (0, 0, 0)), trials.LASER_CAMERA
    depth = photograph([posed], LASER, camera, trials.VGA, np.random.default_rng(0))
    pose = detector.detect(depth, camera)[0].pose
    assert pose
    return pose.rotation


if __name__ == "__main__":
    typer.run(main)
