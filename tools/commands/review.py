"""`depthmark review`."""

import logging
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from depthmark.calibration import InputError
from depthmark.tools.axes import Axes
from depthmark.tools.commands.options import (
    AxesOption,
    CameraOption,
    ModelOption,
    PointsOption,
    RotateOption,
    TopicOption,
    UnitOption,
    read_options,
)
from depthmark.tools.interruption import wait_for_interruption

log = logging.getLogger("depthmark")


def review(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="PATH", help="A folder of scans, one scan, a recording, or a label file."
        ),
    ],
    labels: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The label file to show and change. [default: labels.jsonl, beside the scans]",
        ),
    ] = None,
    axes: AxesOption = Axes.CAMERA,
    model: ModelOption = None,
    camera: CameraOption = None,
    rotate: RotateOption = None,
    unit: UnitOption = None,
    topic: TopicOption = None,
    points: PointsOption = None,
) -> None:
    """Check and correct landmarks in a browser, and save them as labels."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")

    from depthmark.tools.labels import LabelBook, Verdict
    from depthmark.tools.review.paths import scans_and_labels
    from depthmark.tools.review.session import Session

    scans, labelled = scans_and_labels(path, labels)
    book, options = LabelBook(labelled, axes), read_options(camera, rotate, unit, topic, model)
    with Session(scans, book, options, tuple(points or ())) as session:
        wait_for_interruption(
            f"Review at {session.url} (each change is saved in {book.path}; Ctrl-C ends)"
        )
    verdicts = Counter(scan.verdict for scan in session.survey.scans)
    accepted, rejected = verdicts[Verdict.ACCEPTED], verdicts[Verdict.REJECTED]
    log.info("Accepted %d and rejected %d, of %d.", accepted, rejected, verdicts.total())
