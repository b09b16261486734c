"""`depthmark calibrate`."""

from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import typer

from depthmark.tools.commands.options import (
    CameraOption,
    ForceOption,
    PresetOption,
    ResolutionOption,
    RotateOption,
    TopicOption,
    read_options,
)

_SETTLING_FRAMES = 15  # a camera's exposure takes half a second to settle


def calibrate(
    source: Annotated[str, typer.Argument(help="realsense[:SERIAL], a file or a folder.")],
    out: Annotated[Path, typer.Option(help="The camera file to write.")] = Path("camera.json"),
    distance: Annotated[
        float | None,
        typer.Option(
            metavar="MM", help="The true distance to the wall, to correct the depth unit."
        ),
    ] = None,
    frames: Annotated[int, typer.Option(min=1, help="The most frames to measure.")] = 30,
    resolution: ResolutionOption = None,
    preset: PresetOption = None,
    rotate: RotateOption = None,
    camera: CameraOption = None,
    topic: TopicOption = None,
    force: ForceOption = False,
) -> None:
    """Measure a camera against a flat wall, and write its camera file."""
    from depthmark.calibration import InputError, camera_json
    from depthmark.calibration.wall import correct_scale, measure_wall
    from depthmark.stream.output import refuse_overwrite, whole_file
    from depthmark.stream.sources.choice import choose_source, source_frames

    refuse_overwrite(out, force)
    opened = choose_source(
        source,
        read_options(camera, rotate, None, topic, None),
        resolution=resolution,
        preset=preset,
    )
    skipped = _SETTLING_FRAMES if opened.live else 0
    with closing(source_frames(opened)) as all_frames:
        chosen = islice(all_frames, skipped, skipped + frames)
        first = next(chosen, None)
        if first is None or first.placement is not None:
            raise InputError(f"{source}: it holds no frames from a depth camera")
        wall = measure_wall((frame.depth for frame in chain([first], chosen)), first.camera)

    (height, width), (cx, cy) = first.depth.shape, first.camera.centre(first.depth.shape)
    result = replace(first.camera, cx=cx, cy=cy, width=width, height=height)
    if distance is not None:
        result = correct_scale(result, wall, distance)
    figures = {name: value and round(value, 4) for name, value in wall._asdict().items()}
    with whole_file(out, force) as partial:
        partial.write_text(camera_json(result, wall=figures))

    noise = "needs two frames or more" if wall.noise_mm is None else f"{wall.noise_mm:.2f} mm RMS"
    change = result.depth_unit_mm / first.camera.depth_unit_mm - 1
    scale = "not checked: give --distance" if distance is None else f"corrected by {change:+.2%}"
    print(f"frames      {wall.frames}")
    print(f"distance    {wall.distance_mm:.1f} mm, tilted by {wall.tilt_deg:.1f} degrees")
    print(f"fill rate   {wall.fill_rate:.1%}")
    print(f"noise       {noise}")
    print(f"flatness    {wall.flatness_mm:.2f} mm RMS")
    print(f"depth unit  {result.depth_unit_mm:g} mm, {scale}")
