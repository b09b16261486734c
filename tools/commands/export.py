"""`depthmark export`."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from depthmark.tools.commands.options import (
    CameraOption,
    ForceOption,
    JobsOption,
    ModelOption,
    PathsArgument,
    ResumeOption,
    RotateOption,
    SchedulerOption,
    TopicOption,
    UnitOption,
    job_settings,
    read_options,
)


class Format(StrEnum):
    ABS = "abs"
    PNG = "png"
    PLY = "ply"


def export(
    context: typer.Context,
    paths: PathsArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")],
    output_format: Annotated[
        Format | None,
        typer.Option("--format", help="FRGC scans, 16-bit images with camera.json, or clouds."),
    ] = None,
    aligned: Annotated[
        bool, typer.Option("--aligned", help="Write each face alone, turned to the front.")
    ] = False,
    mesh: Annotated[
        bool, typer.Option("--mesh", help="Write each face's fitted mesh, as PLY.")
    ] = False,
    neutral: Annotated[
        bool, typer.Option("--neutral", help="Take the expression out of each mesh.")
    ] = False,
    resume: ResumeOption = False,
    model: ModelOption = None,
    camera: CameraOption = None,
    rotate: RotateOption = None,
    unit: UnitOption = None,
    topic: TopicOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    force: ForceOption = False,
) -> None:
    """Convert frames to another format, or write the faces in them, aligned or as meshes."""
    if neutral and not mesh:
        raise typer.BadParameter("--neutral needs --mesh")
    if mesh and output_format not in (None, Format.PLY):
        raise typer.BadParameter("--mesh writes only --format ply")
    if not (mesh or output_format):
        raise typer.BadParameter("give --format or --mesh")

    from depthmark.tools.batch.exporting import Export
    from depthmark.tools.batch.input_files import DetectorChoice
    from depthmark.tools.batch.job import Job, Outcome
    from depthmark.tools.batch.workers import Workers

    workers = Workers(jobs, scheduler, show_progress=True)
    choice = DetectorChoice(model and workers.reachable(model), mesh="neutral" if neutral else mesh)
    of_faces = choice if aligned or mesh else None
    if of_faces or model:
        choice.detector()  # a bad model is reported once, not for each file
    options = read_options(camera, rotate, unit, topic, model)
    written, faceless, example = 0, 0, ""
    with Job(paths, workers, force, resume) as job:
        job.keep_journal(out, job_settings(context, options), is_folder=True)
        suffix = f".{output_format or Format.PLY}"
        work = Export(suffix, job.staging(out), options, of_faces, aligned)
        for scan, outcome in job.run(work):
            if isinstance(outcome, Outcome):
                written += len(outcome.files)
                if not outcome.files:
                    faceless, example = faceless + 1, example or scan.source
    log = logging.getLogger("depthmark")
    log.info("Files written to %s: %d", out, written)
    if faceless:
        log.info("Frames with no face: %d, the first of them in %r", faceless, example)
    if workers.failures:
        raise typer.Exit(1)
