"""`depthmark train`."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from depthmark.tools.axes import Axes
from depthmark.tools.commands.options import (
    AxesOption,
    CameraOption,
    ForceOption,
    RotateOption,
    TopicOption,
    UnitOption,
    read_options,
)

if TYPE_CHECKING:
    from depthmark.tools.labels import LabelledFrame

log = logging.getLogger("depthmark")


def train(
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    heads: Annotated[
        Path | None, typer.Option(help="An ICT-FaceKit checkout, to simulate faces from.")
    ] = None,
    data: Annotated[
        list[Path] | None, typer.Option(help="A folder of labelled scans. May be repeated.")
    ] = None,
    landmarks: Annotated[
        Path | None, typer.Option(help="A landmarks.json from `discover`, to import.")
    ] = None,
    base: Annotated[
        Path | None,
        typer.Option("--from", "--model", help="A model to build on, or the word `shipped`."),
    ] = None,
    hold_out: Annotated[
        float,
        typer.Option(min=0, max=0.9, help="The share of --data's subjects to test on instead."),
    ] = 0,
    publish_landmarks: Annotated[
        bool, typer.Option(help="Report the imported points without `--points discovered`.")
    ] = True,
    for_sensor: Annotated[
        bool,
        typer.Option("--for-sensor", help="Adapt only for cameras that declare --data's sensor."),
    ] = False,
    effort: Annotated[
        float, typer.Option(min=0.001, max=1.5, help="Scales the scenes and the training time.")
    ] = 1.0,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    camera: CameraOption = None,
    rotate: RotateOption = None,
    unit: UnitOption = None,
    topic: TopicOption = None,
    axes: AxesOption = Axes.CAMERA,
    force: ForceOption = False,
) -> None:
    """Train a model, adapt one to labelled scans, or import discovered landmarks."""
    if not (heads or data or landmarks):
        raise typer.BadParameter("give --heads, --data or --landmarks to learn from")
    if hold_out and not data:
        raise typer.BadParameter("--hold-out needs --data")

    import numpy as np

    from depthmark.calibration import InputError
    from depthmark.detectors import Detector, Model
    from depthmark.detectors.model import shipped_model
    from depthmark.stream.output import whole_file
    from depthmark.tools.discovery.placement import place_landmarks
    from depthmark.tools.evaluation.report import as_table
    from depthmark.tools.evaluation.scoring import score_face
    from depthmark.tools.labels import labelled_frames
    from depthmark.tools.progress import task_reporter
    from depthmark.tools.simulation.head_model import load_heads, small_heads
    from depthmark.tools.training import trainer
    from depthmark.tools.training.scans import scan_of, split_by_subject

    options = read_options(camera, rotate, unit, topic, None if base == Path("shipped") else base)

    def labelled() -> Iterator["LabelledFrame"]:
        for folder in data or ():
            yield from labelled_frames(folder, options, axes)

    with whole_file(out, force) as partial, task_reporter() as task:
        partial.touch()  # a folder that cannot be written to must not cost a whole training
        start = None
        if base == Path("shipped") or not (base or heads or data):
            start = shipped_model()
        elif base:
            start = Model.load(base)
        head_model = load_heads(heads) if heads else None
        discovered = place_landmarks(landmarks, head_model or small_heads()) if landmarks else {}
        scans = [scan for scan in map(scan_of, labelled()) if scan]
        if data and not scans:
            raise InputError("none of the labels lies on a measured surface")
        scans, held = split_by_subject(scans, hold_out, np.random.default_rng(seed))
        if hold_out and not held:
            raise InputError("--hold-out needs the scans of at least two subjects")
        job = trainer.Job(
            head_model, scans, start, discovered, publish_landmarks, for_sensor, seed, effort
        )
        trainer.train(job, task).save(partial)
    log.info("Wrote %s", out)
    if subjects := {scan.subject for scan in held}:
        detector, tests = Detector(out), (one for one in labelled() if one.subject in subjects)
        log.info("On %d subjects that it has not seen:", len(subjects))
        scores = [score_face(t, detector.detect(t.frame.depth, t.frame.camera)) for t in tests]
        print(as_table(scores))
