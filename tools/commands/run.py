"""`depthmark run`."""

import gc
import math
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from depthmark.calibration import InputError
from depthmark.stream.output import refuse_overwrite
from depthmark.tools.commands.options import (
    AllowOption,
    CameraOption,
    ExpressionOption,
    ForceOption,
    InsecureOption,
    KeyOption,
    MeshOption,
    Method,
    MethodOption,
    ModelOption,
    PointsOption,
    PresetOption,
    ResolutionOption,
    RotateOption,
    SignatureOption,
    TopicOption,
    UnitOption,
    extras,
    read_options,
)
from depthmark.tools.interruption import Interruption, wait_for_interruption

LIVE_BUDGET_MS = 3.0


def run(
    source: Annotated[
        str,
        typer.Argument(
            help="realsense, realsense:SERIAL, demo, a camera's script FILE.py, a file or a folder."
        ),
    ],
    publish: Annotated[
        str | None,
        typer.Option(
            metavar="ENDPOINT",
            help="The ZeroMQ endpoint to publish on. By default, a socket that only you can open.",
        ),
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="NAME", help="Open the ipc:// socket to this group.")
    ] = None,
    wait_for: Annotated[
        int, typer.Option(min=0, metavar="N", help="Wait for N subscribers before the first frame.")
    ] = 0,
    fps: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="F",
            help="A camera's rate, or a replay's pace: by default a recording's own, else 30. "
            "0 does not wait.",
        ),
    ] = None,
    budget: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="MS",
            help=f"The time for each frame: by default {LIVE_BUDGET_MS:g} when live, and none in "
            "a replay. 0 is none.",
        ),
    ] = None,
    record: Annotated[
        Path | None, typer.Option(metavar="FILE.mcap", help="Record the depth, losslessly.")
    ] = None,
    crops: Annotated[bool, typer.Option("--crops", help="Add each face's aligned depth.")] = False,
    view: Annotated[
        bool, typer.Option("--view", help="Serve a live view on loopback. A replay waits for it.")
    ] = False,
    track: Annotated[
        bool, typer.Option("--track", help="Take separate files for one sequence.")
    ] = False,
    smooth: Annotated[bool, typer.Option(help="Smooth the landmarks of tracked faces.")] = True,
    resolution: ResolutionOption = None,
    preset: PresetOption = None,
    rotate: RotateOption = None,
    camera: CameraOption = None,
    unit: UnitOption = None,
    topic: TopicOption = None,
    model: ModelOption = None,
    points: PointsOption = None,
    method: MethodOption = Method.FIT,
    mesh: MeshOption = False,
    expression: ExpressionOption = False,
    signature: SignatureOption = False,
    key: KeyOption = None,
    allow: AllowOption = None,
    insecure: InsecureOption = False,
    force: ForceOption = False,
) -> None:
    """Find the faces in each frame of SOURCE, and publish them."""
    from depthmark import detectors
    from depthmark.stream.sources.choice import ChoiceError, choose_source
    from depthmark.stream.sources.watchdog import Watchdog

    _require(not fps or 0.001 <= fps <= 1e6, "--fps must be 0, or from 0.001 to a million")
    _require(math.isfinite(budget or 0), "--budget must be a finite number")
    _require(
        not crops or method is Method.FIT, "--crops needs a pose, which only --method fit gives"
    )
    _require(
        not (group and publish and publish.startswith("tcp:")), "--group is for an ipc:// socket"
    )
    wanted = extras(method, mesh, expression, signature)
    options = read_options(camera, rotate, unit, topic, model)
    try:
        chosen = choose_source(
            source, options, resolution=resolution, fps=fps or None, preset=preset
        )
    except ChoiceError as error:
        raise typer.BadParameter(str(error)) from None
    if record is not None:
        _check_recording(record, None if chosen.live else Path(source), force)

    pipeline = stream = None
    # The source is first, so that its process starts while this one loads the rest.
    with Interruption(expected=chosen.live) as interruption, closing(Watchdog(chosen)) as watchdog:
        from depthmark.stream.pipeline import Pipeline
        from depthmark.stream.stream import Stream
        from depthmark.tools.status_line import StatusLine

        detector = detectors.Detector(model, points=points or (), method=method.value, **wanted)
        opened = watchdog.open()  # before the kernels, which the first run has to compile
        stream = Stream(
            publish,
            view=view,
            record=record,
            force=force,
            detector=detector,
            crops=crops,
            smooth=smooth,
            budget_ms=(LIVE_BUDGET_MS if budget is None and chosen.live else budget) or None,
            wait_for=wait_for,
            group=group,
            key=key,
            allow=allow,
            insecure=insecure,
            replay=not chosen.live,
            track=track,
            fps=fps,
        )
        with stream:
            with StatusLine(stream, pipeline := Pipeline(stream, fps)) as status_line:
                gc.freeze()  # a full collection of numba's objects would cost several frames
                for result in pipeline.results(chain([opened], watchdog.events())):
                    status_line.update(result)
                    interruption.check()
            if pipeline.playback:
                stream.end()
                wait_for_interruption("The replay has finished. Ctrl-C closes its page.")
    if (pipeline and pipeline.bad_files) or (stream and stream.recorder and stream.recorder.error):
        raise typer.Exit(1)


def _require(condition: object, message: str) -> None:
    if not condition:
        raise typer.BadParameter(message)


def _check_recording(path: Path, replayed: Path | None, force: bool) -> None:
    _require(path.suffix.lower() == ".mcap", "--record needs a name that ends in .mcap")
    if replayed and path.exists() and path.resolve().is_relative_to(replayed.resolve()):
        raise InputError(f"{path} is being replayed, so it cannot be recorded over")
    refuse_overwrite(path, force)
