"""`depthmark detect`."""

import math
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from depthmark.tools.axes import Axes
from depthmark.tools.commands.options import (
    AxesOption,
    CameraOption,
    ExpressionOption,
    ForceOption,
    JobsOption,
    MeshOption,
    Method,
    MethodOption,
    ModelOption,
    PathsArgument,
    PointsOption,
    ResumeOption,
    RotateOption,
    SchedulerOption,
    SignatureOption,
    TopicOption,
    UnitOption,
    extras,
    job_settings,
    read_options,
)


class Format(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"


def detect(
    context: typer.Context,
    paths: PathsArgument,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write here instead, so that the job can be resumed."),
    ] = None,
    resume: ResumeOption = False,
    track: Annotated[
        bool, typer.Option("--track", help="Treat separate files as one camera's frames, in order.")
    ] = False,
    fps: Annotated[
        float | None,
        typer.Option(min=0, max=1e6, help="The rate of frames that have no times. [default: 30]"),
    ] = None,
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also draw each frame's landmarks here.")
    ] = None,
    slicer: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also write each face here, as 3D Slicer's .mrk.json."),
    ] = None,
    output_format: Annotated[
        Format | None,
        typer.Option(
            "--format",
            help="A record for each frame, or a row for each face. "
            "[default: jsonl, or csv if --out ends so]",
        ),
    ] = None,
    axes: AxesOption = Axes.CAMERA,
    model: ModelOption = None,
    camera: CameraOption = None,
    rotate: RotateOption = None,
    unit: UnitOption = None,
    topic: TopicOption = None,
    points: PointsOption = None,
    method: MethodOption = Method.FIT,
    mesh: MeshOption = False,
    expression: ExpressionOption = False,
    signature: SignatureOption = False,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    force: ForceOption = False,
) -> None:
    """Print the landmarks of every frame in files or folders, in order."""
    as_csv = output_format == Format.CSV if output_format else out and out.suffix.lower() == ".csv"
    if axes == Axes.FILE and not as_csv:
        raise typer.BadParameter("--axes file needs --format csv; records have one set of axes")
    if as_csv and (mesh or signature):
        raise typer.BadParameter(
            "a table has no room for --mesh or --signature: use --format jsonl"
        )
    wanted = extras(method, mesh, expression, signature)
    if fps is not None and math.isnan(fps):
        raise typer.BadParameter("--fps must be a number")
    if track and scheduler:
        raise typer.BadParameter("--track follows one sequence, which a cluster cannot share")
    if resume and not out:
        raise typer.BadParameter("--resume needs --out")

    from depthmark.stream.faces import Finder
    from depthmark.stream.sources.source import BadFile
    from depthmark.tools.batch.csv_rows import CsvRows
    from depthmark.tools.batch.detecting import Detect
    from depthmark.tools.batch.input_files import DetectorChoice
    from depthmark.tools.batch.job import Job
    from depthmark.tools.batch.workers import Workers

    # On a terminal the results themselves show progress, and a bar would garble them.
    workers = Workers(1 if track else jobs, scheduler, bool(out) or not sys.stdout.isatty())
    model_file = model and workers.reachable(model)
    choice = DetectorChoice(model_file, tuple(points or ()), method.value, **wanted)
    detector = choice.detector()
    table = CsvRows(detector.landmark_names, detector.expression_names) if as_csv else None
    options = read_options(camera, rotate, unit, topic, model)
    sequence = Finder(detector, track=True, fps=fps) if track else None
    with Job(paths, workers, force, resume) as job:
        if out:
            settings = job_settings(context, options) | {"--format": "csv" if as_csv else "jsonl"}
            job.keep_journal(out, settings, is_folder=False)
        stagings = (folder and job.staging(folder) for folder in (draw, slicer))
        work = Detect(choice, options, fps, sequence, *stagings)
        results = job.results(out, table.header if table else "")
        for scan, outcome in job.run(work, one_sequence=track):
            if isinstance(outcome, BadFile):
                results.write(table.of_bad_file(scan.source, outcome.message) if table else "")
            elif table and outcome.result:
                signs = outcome.file_axes if axes == Axes.FILE else (1, 1, 1)
                results.write(table.of_result(outcome.result, signs))
            elif outcome.result:
                results.write(outcome.result.to_json() + "\n")
    if workers.failures:
        raise typer.Exit(1)
