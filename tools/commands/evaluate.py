"""`depthmark evaluate`."""

import logging
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from depthmark.tools.axes import Axes
from depthmark.tools.commands.options import (
    AxesOption,
    CameraOption,
    ForceOption,
    JobsOption,
    Method,
    MethodOption,
    ModelOption,
    PointsOption,
    RotateOption,
    SchedulerOption,
    TopicOption,
    Unit,
    UnitOption,
    read_options,
)

log = logging.getLogger("depthmark")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


def evaluate(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A labelled folder, or a label file beside scans.")
    ],
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw cumulative error curves, as .png, .svg or .pdf."),
    ] = None,
    output_format: Annotated[
        Format, typer.Option("--format", help="A table, or JSON that also has each face's errors.")
    ] = Format.TABLE,
    axes: AxesOption = Axes.CAMERA,
    model: ModelOption = None,
    camera: CameraOption = None,
    rotate: RotateOption = None,
    unit: UnitOption = None,
    topic: TopicOption = None,
    points: PointsOption = None,
    method: MethodOption = Method.FIT,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    force: ForceOption = False,
) -> None:
    """Score the detector against a labelled folder."""
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise typer.BadParameter("--plot takes a .png, .svg or .pdf file")

    from depthmark.stream.output import refuse_overwrite
    from depthmark.tools.batch.input_files import DetectorChoice
    from depthmark.tools.batch.workers import Workers
    from depthmark.tools.evaluation.folder import score_folder
    from depthmark.tools.evaluation.report import as_json, as_table, flattery, plot_curves

    if plot:
        refuse_overwrite(plot, force)
    workers = Workers(jobs, scheduler, show_progress=True)
    choice = DetectorChoice(model and workers.reachable(model), tuple(points or ()), method.value)
    scores = score_folder(
        folder, choice, workers, read_options(camera, rotate, unit, topic, model), axes
    )
    if scores:
        report = as_json if output_format == Format.JSON else as_table
        print(report(scores, workers.failures), flush=True)
        # On a terminal, the table has just said it.
        if not (output_format == Format.TABLE and sys.stdout.isatty()):
            for warning in flattery(scores):
                log.warning(warning)
        if unit == Unit.UNKNOWN:
            log.warning("The unit is unknown, so errors are those of a face of average size.")
        if plot:
            plot_curves(scores, plot, force)
    if workers.failures:
        raise typer.Exit(1)
