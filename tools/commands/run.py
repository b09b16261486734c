"""`depthmark run`."""

import gc
import logging
import math
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from depthmark.calibration import InputError
from depthmark.stream.output import refuse_overwrite
from depthmark.tools.commands.options import (
    AllowOption,
    CameraOption,
    ForceOption,
    InsecureOption,
    KeyOption,
    Method,
    MethodOption,
    ModelOption,
    PointsOption,
    PresetOption,
    ResolutionOption,
    RotateOption,
)
from depthmark.tools.interruption import Interruption

LIVE_BUDGET_MS = 3.0

log = logging.getLogger("depthmark")


def run(
    source: Annotated[
        str, typer.Argument(help="realsense, realsense:SERIAL, demo, a file or a folder.")
    ],
    publish: Annotated[
        str, typer.Option(metavar="ENDPOINT", help="The ZeroMQ endpoint to publish on.")
    ] = "tcp://127.0.0.1:5556",
    wait_for: Annotated[
        int,
        typer.Option(
            min=0, metavar="N", help="Wait for N subscribers. A replay gives each every record."
        ),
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
    view: Annotated[bool, typer.Option("--view", help="Serve a live view on loopback.")] = False,
    track: Annotated[
        bool, typer.Option("--track", help="Take separate files for one sequence.")
    ] = False,
    smooth: Annotated[bool, typer.Option(help="Smooth the landmarks of tracked faces.")] = True,
    resolution: ResolutionOption = None,
    preset: PresetOption = None,
    rotate: RotateOption = None,
    camera: CameraOption = None,
    model: ModelOption = None,
    points: PointsOption = None,
    method: MethodOption = Method.FIT,
    key: KeyOption = None,
    allow: AllowOption = None,
    insecure: InsecureOption = False,
    force: ForceOption = False,
) -> None:
    """Find the faces in each frame of SOURCE, and publish them."""
    from depthmark import calibration, detectors
    from depthmark.stream.sources.source import Source
    from depthmark.stream.sources.watchdog import Watchdog

    chosen = Source(
        source,
        camera=calibration.load_camera(camera) if camera else None,
        rotate=rotate,
        resolution=resolution,
        fps=fps or None,
        preset=preset,
    )
    _require(not fps or 0.001 <= fps <= 1e6, "--fps must be 0, or from 0.001 to a million")
    _require(math.isfinite(budget or 0), "--budget must be a finite number")
    _require(chosen.live or not resolution, "--resolution is for a live camera")
    _require(chosen.realsense or not preset, "--preset is for a RealSense camera")
    _require(
        not crops or method is Method.FIT, "--crops needs a pose, which only --method fit gives"
    )
    if record is not None:
        _check_recording(record, None if chosen.live else Path(source), force)
    budget_ms = (LIVE_BUDGET_MS if budget is None and chosen.live else budget) or None

    pipeline = viewer = recorder = None
    with Interruption(expected=chosen.live) as interruption, ExitStack() as stack:
        # First, so that its process starts while this one loads the rest.
        watchdog = stack.enter_context(closing(Watchdog(chosen)))
        from depthmark.stream.pipeline import Pipeline, Settings
        from depthmark.stream.wire.publisher import Publisher
        from depthmark.tools.status_line import StatusLine

        publisher = Publisher(
            publish,
            replay=not chosen.live,
            wait_for=wait_for,
            key=key,
            allow=allow,
            insecure=insecure,
        )
        stack.enter_context(publisher)
        detector = detectors.Detector(model, points=points or (), method=method.value)
        opened = watchdog.open()  # before the kernels, which the first run has to compile
        settings = Settings(
            live=chosen.live, track=track, fps=fps, budget_ms=budget_ms, smooth=smooth, crops=crops
        )
        pipeline = Pipeline(detector, publisher, settings)
        log.info("Publishing on %s (`depthmark listen` prints the records)", publisher.endpoint)

        if view:
            from depthmark.stream.viewer.server import Viewer

            viewer = stack.enter_context(Viewer(publisher.status, detector, budget_ms=budget_ms))
            log.info("Watch at %s", viewer.url)
        if record is not None:
            from depthmark.stream.formats.recorder import Recorder, create_recording

            recorder = Recorder(create_recording(record, force), chosen.live)
            stack.callback(recorder.close)
        if publisher.subscribers < wait_for:
            log.info("Waiting for %d to subscribe.", wait_for)
            publisher.wait_for_subscribers()

        gc.freeze()  # a full collection of numba's objects would cost several frames
        status_line = stack.enter_context(StatusLine(publisher))
        for step in pipeline.steps(chain([opened], watchdog.events()), recorder):
            if viewer and step:
                viewer.show(*step)
            status_line.update(step)
            interruption.check()
    if (pipeline and pipeline.bad_files) or (recorder and recorder.error):
        raise typer.Exit(1)


def _require(condition: object, message: str) -> None:
    if not condition:
        raise typer.BadParameter(message)


def _check_recording(path: Path, replayed: Path | None, force: bool) -> None:
    _require(path.suffix.lower() == ".mcap", "--record needs a name that ends in .mcap")
    if replayed and path.exists() and path.resolve().is_relative_to(replayed.resolve()):
        raise InputError(f"{path} is being replayed, so it cannot be recorded over")
    refuse_overwrite(path, force)
