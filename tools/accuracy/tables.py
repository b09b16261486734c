"""Outcomes as Markdown tables and curves."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation

from depthmark.detectors import LANDMARKS
from depthmark.stream.output import whole_file
from depthmark.tools.accuracy.outcomes import Outcome
from depthmark.tools.evaluation.scoring import Summary, summarise, without_offsets
from depthmark.tools.simulation.props import turn

Sets = Mapping[str, Sequence[Outcome]]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in row), "|")
    print(flush=True)


def _summary(outcomes: Sequence[Outcome]) -> Summary:
    return summarise(outcome.score for outcome in outcomes)


def overall(title: str, sets: Sets) -> None:
    rows = []
    for name, outcomes in sets.items():
        faces, found_rate, points, _ = _summary(outcomes)
        within = f"{points.within_5_mm:.1%}", f"{points.within_10_mm:.1%}"
        centred = summarise(without_offsets([outcome.score for outcome in outcomes])).overall
        rows.append((name, faces, f"{found_rate:.1%}", points.mean_mm, centred.mean_mm, *within))
    columns = "Faces", "Found", "Mean mm", "Offsets removed", "Within 5 mm", "Within 10 mm"
    print_table((title, *columns), rows)


def by_landmark(sets: Sets, cell: str = "{0.mean_mm:.2f}") -> None:
    """A row for each landmark, of `cell` formatted with its Accuracy."""
    columns = [_summary(outcomes).landmarks for outcomes in sets.values()]
    rows = [(n, *(cell.format(c[n]) if n in c else "" for c in columns)) for n in LANDMARKS]
    print_table(("Landmark", *sets), (row for row in rows if any(row[1:])))


def binned(
    outcomes: Sequence[Outcome],
    value: Callable[[Outcome], float],
    edges: Sequence[float],
    name: str,
) -> Sets:
    """`outcomes` between each two `edges` of `value`. `name` is formatted with those two."""
    bins = {
        name.format(a, b): [o for o in outcomes if a <= value(o) < b] for a, b in pairwise(edges)
    }
    return {name: some for name, some in bins.items() if some}


def calibration(sets: Sets) -> None:
    """In each quartile of `error_mm`: its mean, and the true mean error."""
    rows = []
    for name, outcomes in sets.items():
        pairs = sorted(
            (outcome.face.landmarks[point].error_mm, error_mm)
            for outcome in outcomes
            if outcome.face and outcome.score.found
            for point, error_mm in outcome.score.errors_mm.items()
        )
        quartiles = [part.mean(axis=0) for part in np.array_split(np.array(pairs), 4)]
        rows.append((name, *(f"{said:.2f} / {true:.2f}" for said, true in quartiles)))
    print_table(("Reported / true, mm", "1st quartile", "2nd", "3rd", "4th"), rows)


def pose_errors(sets: Sets, frontal: Mapping[str, np.ndarray]) -> None:
    """The mean error of each angle, given each subject's rotation (3, 3) in a `frontal` view."""
    rows = []
    for name, outcomes in sets.items():
        misses = [
            o.face.pose.rotation @ (turn(*o.angles) @ frontal[o.score.subject]).T
            for o in outcomes
            if o.face and o.face.pose and o.score.found
        ]
        degrees = np.abs(Rotation.from_matrix(misses).as_euler("YXZ", degrees=True))
        rows.append((name, *degrees.mean(axis=0), float(np.percentile(degrees.max(axis=1), 95))))
    print_table(
        ("Pose error, degrees", "Yaw", "Pitch", "Roll", "Worst axis, 95th percentile"), rows
    )


def plot_curves(sets: Sets, path: Path) -> None:
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    chart = figure.subplots()
    for name, outcomes in sets.items():
        errors_mm = np.sort([e for outcome in outcomes for e in outcome.score.errors_mm.values()])
        chart.plot(np.minimum(errors_mm, 99), np.linspace(0, 100, len(errors_mm)), label=name)
    chart.set(xlim=(0, 10), ylim=(0, 101), xlabel="Error (mm)", ylabel="Points within it (%)")
    chart.grid(alpha=0.3)
    chart.legend(loc="lower right", frameon=False)
    with whole_file(path, force=True) as partial:
        figure.savefig(partial, dpi=110)
