"""`depthmark export`."""

import logging
from contextlib import closing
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
    RotateOption,
    SchedulerOption,
    TopicOption,
    UnitOption,
    read_options,
)


class Format(StrEnum):
    ABS = "abs"
    PNG = "png"
    PLY = "ply"


def export(
    paths: PathsArgument,
    output_format: Annotated[
        Format,
        typer.Option("--format", help="FRGC scans, 16-bit images with camera.json, or clouds."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")],
    aligned: Annotated[
        bool, typer.Option("--aligned", help="Write each face alone, turned to the front.")
    ] = False,
    model: ModelOption = None,
    camera: CameraOption = None,
    rotate: RotateOption = None,
    unit: UnitOption = None,
    topic: TopicOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    force: ForceOption = False,
) -> None:
    """Convert frames to another format, or write the faces in them aligned."""
    from depthmark.stream.formats import find_files
    from depthmark.tools.batch.exporting import Export, NoFace
    from depthmark.tools.batch.input_files import DetectorChoice, input_files
    from depthmark.tools.batch.out_folder import out_folder
    from depthmark.tools.batch.workers import Workers

    workers = Workers(jobs, scheduler, show_progress=True)
    choice = DetectorChoice(model and workers.reachable(model)) if aligned else None
    if choice:
        choice.detector()  # a bad model is reported once, not for each file
    options = read_options(camera, rotate, unit, topic, model)
    files = find_files(paths)
    written, faceless, example = 0, 0, ""
    with out_folder(out, files, force) as folder:
        work = Export(f".{output_format}", folder.staging, options, choice)
        with closing(workers.map(work, input_files(files, workers))) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, NoFace):
                    faceless, example = faceless + 1, example or outcome.source
                else:
                    folder.place(outcome)
                    written += 1
    log = logging.getLogger("depthmark")
    log.info("Files written to %s: %d", out, written)
    if faceless:
        log.info("Frames with no face: %d, the first of them in %r", faceless, example)
    if workers.failures:
        raise typer.Exit(1)
