"""Trains a surface model.

python -m depthmark.tools.training.surface --heads ICT-FaceKit --data kinect2 --out model.npz
"""

from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from depthmark.detectors import Detector
from depthmark.stream.output import whole_file
from depthmark.tools.commands.options import ForceOption, ModelOption
from depthmark.tools.labels import labelled_frames
from depthmark.tools.simulation.head_model import CREDIT, load_heads
from depthmark.tools.training.surface.trainer import adapted_to, train_surface


def main(
    heads: Annotated[Path, typer.Option(help="An ICT-FaceKit checkout.")],
    out: Annotated[Path, typer.Option(help="The file to write.")],
    data: Annotated[
        list[Path] | None,
        typer.Option(help="A labelled folder with many frames of each subject. May be repeated."),
    ] = None,
    people: Annotated[int, typer.Option(min=300, help="How many to simulate.")] = 6000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    model: ModelOption = None,
    force: ForceOption = False,
) -> None:
    with whole_file(out, force) as partial:
        partial.touch()  # a folder that cannot be written to must not cost a whole training
        detector, frames = Detector(model), list(chain(*map(labelled_frames, data or ())))
        surface = train_surface(load_heads(heads), detector, people, seed)
        (adapted_to(surface, detector, frames) if frames else surface).save(partial, CREDIT)


if __name__ == "__main__":
    typer.run(main)
