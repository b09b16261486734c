"""Prints the figures of the pages on the mesh and on recognition.

python -m depthmark.tools.accuracy.surface DATA --heads ICT-FaceKit
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from depthmark.detectors import Detector
from depthmark.tools.accuracy.surface import expressions, meshes, recognition
from depthmark.tools.accuracy.surface.sightings import Sightings
from depthmark.tools.accuracy.tables import print_table
from depthmark.tools.commands.options import ModelOption
from depthmark.tools.simulation.head_model import load_heads
from depthmark.tools.training.surface.sittings import Studio

_UNSEEN_SEED = 10**6  # far from any seed that training is given
_IDS = "Same person keeps it", "Stranger inherits it"
_RATES = "Rank 1", "Equal error", "Accepted at 0.1% false", "Likeness there"


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds `kinect2` and `meshes`.")],
    heads: Annotated[Path, typer.Option(help="An ICT-FaceKit checkout.")],
    model: ModelOption = None,
    size: Annotated[float, typer.Option(help="Scales the number of trials.")] = 1.0,
) -> None:
    detector = Detector(model, mesh=True, expression=True, signature=True)
    seen, rng = Sightings(data / "kinect2", detector.model), np.random.default_rng(0)
    print_table(("Identified from", *_RATES), recognition.real_rates(seen, rng))
    print_table(("Figure", "Rank correlation with likeness"), recognition.predictions(seen))
    print_table(
        ("The next face comes", "Frames before", *_IDS, "The likest pair"),
        recognition.kept_ids(seen, round(40 * size), rng),
    )
    print_table(("Weight", "Against", "r"), expressions.against_labels(seen, data / "kinect2"))
    print_table(("Mesh", "Error"), meshes.measurements(detector, data / "meshes", round(8 * size)))

    studio, people = Studio(load_heads(heads)), round(1000 * size)
    print_table(
        ("Weight", *expressions.SENSORS),
        expressions.by_sensor(detector, studio, people // 2, _UNSEEN_SEED),
    )
    print_table(
        ("Identified by", "Found", *_RATES),
        recognition.simulated_rates(detector, studio, people, _UNSEEN_SEED),
    )
    print_table(
        ("Sensor", *_IDS),
        recognition.simulated_ids(Detector(model), studio, people // 5, _UNSEEN_SEED),
    )


if __name__ == "__main__":
    typer.run(main)
