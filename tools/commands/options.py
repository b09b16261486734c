"""Options that several commands share."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from depthmark.tools.axes import Axes

if TYPE_CHECKING:
    from depthmark.stream.formats import ReadOptions


class Method(StrEnum):
    FIT = "fit"
    CASCADE = "cascade"


class Preset(StrEnum):
    DEFAULT = "default"
    HAND = "hand"
    HIGH_ACCURACY = "high-accuracy"
    HIGH_DENSITY = "high-density"
    MEDIUM_DENSITY = "medium-density"


class Unit(StrEnum):
    MM = "mm"
    CM = "cm"
    M = "m"
    IN = "in"
    UNKNOWN = "unknown"


class Resolution(NamedTuple):
    width: int
    height: int


def _resolution(text: str) -> Resolution:
    found = re.fullmatch(r"(\d{1,4})[x×](\d{1,4})", text.lower())
    if found is None or not all(16 <= int(side) <= 4096 for side in found.groups()):
        raise typer.BadParameter("give a width and a height, such as 848x480")
    return Resolution(int(found[1]), int(found[2]))


def _quarter_turns(degrees: int | None) -> int | None:
    if degrees and (degrees % 90 or abs(degrees) > 360):
        raise typer.BadParameter("give 0, 90, 180 or 270")
    return degrees


ResolutionOption = Annotated[
    Resolution | None,
    typer.Option(
        "--resolution", parser=_resolution, metavar="WxH", help="A camera's, such as 848x480."
    ),
]
PresetOption = Annotated[
    Preset | None, typer.Option("--preset", help="A RealSense's depth preset.")
]
RotateOption = Annotated[
    int | None,
    typer.Option(
        "--rotate",
        callback=_quarter_turns,
        metavar="DEGREES",
        help="The clockwise turn that makes the picture upright: 0, 90, 180 or 270.",
    ),
]
ModelOption = Annotated[
    Path | None, typer.Option("--model", help="A model from `train`, in place of the shipped one.")
]
CameraOption = Annotated[
    Path | None, typer.Option("--camera", help="A camera file, in place of the frames' own.")
]
UnitOption = Annotated[
    Unit | None,
    typer.Option(
        "--unit",
        help="A mesh's or cloud's unit; unknown searches for its scale. [default: by its face]",
    ),
]
TopicOption = Annotated[
    str | None, typer.Option("--topic", metavar="NAME", help="The depth topic of a ROS recording.")
]
PointsOption = Annotated[
    list[str] | None,
    typer.Option("--points", help="A further set of landmarks: ibug68 or discovered."),
]
MethodOption = Annotated[
    Method, typer.Option("--method", help="The shape fit, or the paper's cascades alone.")
]
MeshOption = Annotated[bool, typer.Option("--mesh", help="Add each face's dense mesh.")]
ExpressionOption = Annotated[
    bool, typer.Option("--expression", help="Add each face's expression, as ARKit's weights.")
]
SignatureOption = Annotated[
    bool, typer.Option("--signature", help="Add each face's signature, which is biometric data.")
]
ForceOption = Annotated[bool, typer.Option("--force", help="Overwrite existing files.")]
ResumeOption = Annotated[
    bool, typer.Option("--resume", help="Go on with a job that was interrupted.")
]
AxesOption = Annotated[
    Axes,
    typer.Option(
        "--axes",
        help="The axes of 3D points in label and CSV files: the camera's, or the scan file's own, "
        "in which FRGC's labels are published.",
    ),
]
KeyOption = Annotated[
    Path | None, typer.Option("--key", help="This end's secret key, NAME.key_secret, from `keys`.")
]
AllowOption = Annotated[
    Path | None, typer.Option("--allow", help="A folder with each allowed client's NAME.key.")
]
InsecureOption = Annotated[
    bool, typer.Option("--insecure", help="Publish to other machines without keys or encryption.")
]
PathsArgument = Annotated[
    list[Path], typer.Argument(metavar="PATH...", help="Depth files, or folders to search.")
]
JobsOption = Annotated[
    int | None,
    typer.Option("--jobs", min=1, help="The most processes to use. [default: all cores]"),
]
SchedulerOption = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead."),
]


def extras(method: Method, mesh: bool, expression: bool, signature: bool) -> dict[str, Any]:
    """Those options as a Detector's arguments."""
    wanted = {"mesh": mesh, "expression": expression, "signature": signature}
    if method is not Method.FIT and any(wanted.values()):
        raise typer.BadParameter("--mesh, --expression and --signature need --method fit")
    return wanted


def read_options(
    camera: Path | None,
    rotate: int | None,
    unit: Unit | None,
    topic: str | None,
    model: Path | None,
) -> "ReadOptions":
    """The options that say how files are read, as one value that any worker can use."""
    from depthmark.calibration import load_camera
    from depthmark.stream.formats import ReadOptions

    given_camera = load_camera(camera) if camera else None
    return ReadOptions(
        given_camera, rotate, unit.value if unit else None, topic, model and model.absolute()
    )


def job_settings(context: typer.Context, options: "ReadOptions") -> dict[str, Any]:
    """All that shapes a command's output, by the options' names. Files count by their content."""
    import hashlib

    from depthmark.tools.version import versions

    settings = {
        parameter.opts[0]: str(context.params[parameter.name])
        for parameter in context.command.params
        if parameter.name and parameter.name not in ("out", "resume", "force", "jobs", "scheduler")
    }
    model = options.model and hashlib.sha256(options.model.read_bytes()).hexdigest()
    return settings | {"--camera": repr(options.camera), "--model": model, "--version": versions()}
