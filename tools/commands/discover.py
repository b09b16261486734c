"""`depthmark discover`: learn which points of a kind of surface make good landmarks."""

import math
from pathlib import Path
from typing import Annotated

import typer
from typer import BadParameter, Option

from depthmark.tools.commands.options import (
    CameraOption,
    ForceOption,
    ModelOption,
    RotateOption,
    TopicOption,
    Unit,
    read_options,
)
from depthmark.tools.discovery.settings import MAX_VERTICES, Metric, Settings

PAPER = Settings()


def discover(
    out: Annotated[Path, Option(help="The folder for landmarks.json, the maps and the report.")],
    heads: Annotated[Path | None, Option(help="Sample faces from an ICT-FaceKit checkout.")] = None,
    meshes: Annotated[Path | None, Option(help="A folder of registered OBJ or PLY meshes.")] = None,
    scans: Annotated[Path | None, Option(help="A folder of range scans of faces.")] = None,
    metric: Annotated[Metric, Option(help="The map to choose landmarks from.")] = PAPER.metric,
    seed: Annotated[int, Option(min=0, help="For the faces and the LDA subsets.")] = PAPER.seed,
    faces: Annotated[
        int | None, Option(min=3, max=10_000, help="How many --heads to sample.  [default: 200]")
    ] = None,
    unit: Annotated[
        Unit | None, Option(help="The unit of meshes.  [default: mm, or by its face for --scans]")
    ] = None,
    vertices: Annotated[
        int | None,
        Option(
            min=100,
            max=MAX_VERTICES,
            help="The most vertices of the template.  [default: 2000, or 4000 for --meshes]",
        ),
    ] = None,
    crop: Annotated[
        float | None,
        Option(min=40, max=150, help="Keep this many mm around the nose tip.  [default: 100]"),
    ] = None,
    radius: Annotated[float, Option(help="The descriptors' radius, in mm.")] = PAPER.radius_mm,
    neighbourhood: Annotated[
        float, Option(min=0, help="Points within this many mm count as the same place.")
    ] = PAPER.neighbourhood_mm,
    shell: Annotated[
        tuple[float, float],
        Option(metavar="INNER OUTER", help="The points that a landmark must differ from, in mm."),
    ] = PAPER.shell_mm,
    subsets: Annotated[
        int, Option(min=1, max=1000, help="How many subsets LDA is averaged over.")
    ] = PAPER.subsets,
    landmarks: Annotated[
        int, Option(min=1, max=50, help="The most landmarks, not counting twins.")
    ] = PAPER.landmarks,
    separation: Annotated[
        float, Option(min=0, help="The least distance between two landmarks, in mm.")
    ] = PAPER.separation_mm,
    twins: Annotated[int, Option(min=0, max=19, help="The most twins of each.")] = PAPER.twins,
    twin_response: Annotated[
        float, Option(min=0, max=1, help="A twin's least response, as a share of its landmark's.")
    ] = PAPER.twin_response,
    camera: CameraOption = None,
    rotate: RotateOption = None,
    topic: TopicOption = None,
    model: ModelOption = None,
    force: ForceOption = False,
) -> None:
    """Discover a landmark model from one of --heads, --meshes and --scans."""
    if [heads, meshes, scans].count(None) != 2:
        raise BadParameter("give exactly one of --heads, --meshes and --scans")
    for option, value, source, used in (
        ("--faces", faces, "--heads", heads),
        ("--unit", unit, "--meshes or --scans", meshes or scans),
        ("--crop", crop, "--heads or --scans", heads or scans),
        ("--camera", camera, "--scans", scans),
        ("--rotate", rotate, "--scans", scans),
        ("--topic", topic, "--scans", scans),
        ("--model", model, "--scans", scans),
    ):
        if value is not None and used is None:
            raise BadParameter(f"{option} goes with {source}")
    if meshes and unit == Unit.UNKNOWN:
        raise BadParameter("--meshes need a unit, since the method's distances are in mm")
    if not all(map(math.isfinite, (radius, *shell, separation, twin_response, crop or 0))):
        raise BadParameter("distances and shares must be finite numbers")
    if not (radius > 0 and neighbourhood <= shell[0] < shell[1]):
        raise BadParameter(
            "--radius must be over 0, and --neighbourhood <= INNER < OUTER of --shell"
        )
    settings = Settings(
        metric,
        radius,
        neighbourhood,
        shell,
        subsets,
        landmarks,
        separation,
        twins,
        twin_response,
        seed,
    )

    from depthmark.tools.discovery import method, results

    results.check_folder(out, force)
    if heads:
        from depthmark.tools.discovery.heads import sample_heads
        from depthmark.tools.simulation.head_model import load_heads

        training = sample_heads(
            load_heads(heads), faces or 200, vertices or 2000, crop or 100, seed
        )
    elif meshes:
        from depthmark.stream.frame import MM_PER_UNIT
        from depthmark.tools.discovery.meshes import load_meshes

        training = load_meshes(meshes, MM_PER_UNIT[unit or Unit.MM], vertices or 4000)
    elif scans:
        from depthmark.detectors import Detector
        from depthmark.tools.discovery.scans import load_scans

        options = read_options(camera, rotate, unit, topic, model)
        training = load_scans(scans, Detector(model), options, vertices or 2000, crop or 100)

    discovery = method.discover(training, settings)
    results.write_results(discovery, out, force)
    typer.echo(f"{'landmark':20}{'x':>8}{'y':>8}{'z':>8}{'saliency':>10}{'ubiquity':>10}")
    for choice in discovery.choices:
        for name, vertex in choice.named_vertices.items():
            xyz = "".join(f"{mm:z8.1f}" for mm in training.template.vertices[vertex])
            rating = discovery.ratings[vertex]
            typer.echo(f"{name:20}{xyz}{rating.saliency:10.5f}{rating.ubiquity:10.1f}")
    typer.echo(f"The report is {out / 'report.html'}", err=True)
