"""`depthmark detect`."""

import io
import math
import sys
from contextlib import ExitStack, closing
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
    PathsArgument,
    PointsOption,
    RotateOption,
    SchedulerOption,
    TopicOption,
    UnitOption,
    read_options,
)


class Format(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"


def detect(
    paths: PathsArgument,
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
        Format, typer.Option("--format", help="A record for each frame, or a row for each face.")
    ] = Format.JSONL,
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
    """Print the landmarks of every frame in files or folders, in order."""
    if axes == Axes.FILE and output_format != Format.CSV:
        raise typer.BadParameter("--axes file needs --format csv; records have one set of axes")
    if fps is not None and math.isnan(fps):
        raise typer.BadParameter("--fps must be a number")
    if track and scheduler:
        raise typer.BadParameter("--track follows one sequence, which a cluster cannot share")

    from depthmark.stream.faces import Finder
    from depthmark.stream.formats import find_files
    from depthmark.tools.batch.csv_rows import CsvRows
    from depthmark.tools.batch.detecting import Detect
    from depthmark.tools.batch.input_files import DetectorChoice, input_files
    from depthmark.tools.batch.out_folder import out_folder
    from depthmark.tools.batch.workers import Workers

    # On a terminal the results themselves show progress, and a bar would garble them.
    workers = Workers(1 if track else jobs, scheduler, show_progress=not sys.stdout.isatty())
    choice = DetectorChoice(model and workers.reachable(model), tuple(points or ()), method.value)
    landmark_names = choice.detector().landmark_names
    options = read_options(camera, rotate, unit, topic, model)
    sequence = Finder(choice.detector(), track=True, fps=fps) if track else None
    files = find_files(paths)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # file names in CSV, whatever the locale
    with ExitStack() as stack:
        pictures = stack.enter_context(out_folder(draw, files, force)) if draw else None
        lists = stack.enter_context(out_folder(slicer, files, force)) if slicer else None
        table = CsvRows(sys.stdout, landmark_names) if output_format == Format.CSV else None
        stagings = (folder.staging if folder else None for folder in (pictures, lists))
        work = Detect(choice, options, fps, sequence, *stagings)
        found = stack.enter_context(closing(workers.map(work, input_files(files, workers))))
        for seq, (result, file_axes, picture, point_lists) in enumerate(found):
            if pictures and picture:
                pictures.place(picture)
            if lists:
                for point_list in point_lists:
                    lists.place(point_list)
            result.seq = seq
            if table:
                table.add(result, file_axes if axes == Axes.FILE else (1, 1, 1))
            else:
                print(result.to_json())
            sys.stdout.flush()
    if workers.failures:
        raise typer.Exit(1)
