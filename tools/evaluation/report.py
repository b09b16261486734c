"""Scores as a table, as JSON, and as the paper's cumulative error curves."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from depthmark.stream.output import whole_file
from depthmark.tools.evaluation.scoring import (
    FOUND_WITHIN_MM,
    Accuracy,
    Score,
    summarise,
    without_offsets,
)

MAX_NAMED_CURVES = 20
HEADINGS = (
    "landmark",
    "labelled",
    "found",
    "mean mm",
    "within 5 mm",
    "within 10 mm",
    "less offset",
)


def as_table(scores: Sequence[Score], failed_files: int = 0) -> str:
    summary, centred = summarise(scores), summarise(without_offsets(scores))
    rows = [
        HEADINGS,
        *((n, *_cells(each, centred.landmarks[n])) for n, each in summary.landmarks.items()),
        ("all", *_cells(summary.overall, centred.overall)),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in rows
    ]
    found = sum(score.found for score in scores)
    total = f"Found {found} of {summary.faces} faces ({summary.found_rate:.1%})"
    lines += ["", total + (f", with a mean error of {summary.mean_mm:.2f} mm." if found else ".")]
    if found:
        lines.append(f"With each landmark's mean offset removed, it is {centred.mean_mm:.2f} mm.")
    if failed_files:
        lines.append(f"Files that failed, and are not counted: {failed_files}.")
    return "\n".join([*lines, *flattery(scores)])


def flattery(scores: Sequence[Score]) -> Iterator[str]:
    """Each reason why the figures are better than the detector is."""
    if count := sum(score.learnt_from for score in scores):
        yield (
            f"The model learnt from {count} of these {len(scores)} faces, so this is NOT its "
            "accuracy on unseen people. The manual's accuracy page has that for the shipped model."
        )
    if count := sum(score.accepted for score in scores):
        labelled = sum(len(score.errors_mm) for score in scores)
        yield (
            f"{count} of these {labelled} labels are a detector's own points, accepted and not "
            "corrected, so the figures flatter that detector."
        )


def _cells(accuracy: Accuracy, centred: Accuracy) -> tuple[str, ...]:
    return (
        str(accuracy.labelled),
        f"{accuracy.found_rate:.1%}",
        _mm(accuracy.mean_mm),
        f"{accuracy.within_5_mm:.1%}",
        f"{accuracy.within_10_mm:.1%}",
        _mm(centred.mean_mm),
    )


def _mm(error_mm: float) -> str:
    return "-" if math.isnan(error_mm) else f"{error_mm:.2f}"


def as_json(scores: Sequence[Score], failed_files: int = 0) -> str:
    """The table's figures and each face's errors. An error that does not exist is null."""
    summary, centred = summarise(scores), summarise(without_offsets(scores))
    overall = _figures(summary.overall, centred.overall)
    report = {
        "version": 1,
        "faces": summary.faces,
        "failed_files": failed_files,
        "learnt_from": sum(score.learnt_from for score in scores),
        "accepted": sum(score.accepted for score in scores),
        "found_rate": summary.found_rate,
        "mean_mm": overall["mean_mm"],
        "offset_removed_mm": overall["offset_removed_mm"],
        "all": overall,
        "landmarks": {n: _figures(a, centred.landmarks[n]) for n, a in summary.landmarks.items()},
        "scores": [
            {
                "source": score.source,
                "frame": score.frame,
                "subject": score.subject,
                "found": score.found,
                "learnt_from": score.learnt_from,
                "accepted": score.accepted,
                **_finite({"mean_mm": score.mean_mm}),
                "errors_mm": _finite(score.errors_mm),
            }
            for score in scores
        ],
    }
    return json.dumps(report, allow_nan=False)


def _figures(accuracy: Accuracy, centred: Accuracy) -> dict[str, float | None]:
    return _finite(accuracy._asdict() | {"offset_removed_mm": centred.mean_mm})


def _finite(numbers: dict[str, float]) -> dict[str, float | None]:
    return {key: number if math.isfinite(number) else None for key, number in numbers.items()}


def plot_curves(scores: Sequence[Score], path: Path, force: bool = False) -> None:
    """For each landmark, the share of its labels that were met within each distance."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    chart = figure.subplots()
    limits_mm = np.linspace(0, FOUND_WITHIN_MM, 401)

    def percent_within(errors_mm: list[float]) -> np.ndarray:
        return 100 * np.searchsorted(np.sort(errors_mm), limits_mm, "right") / len(errors_mm)

    names = list(summarise(scores).landmarks)
    features = list(dict.fromkeys(map(_feature, names)))
    for name in names:
        errors_mm = [score.errors_mm[name] for score in scores if name in score.errors_mm]
        chart.plot(
            limits_mm,
            percent_within(errors_mm),
            color=f"C{features.index(_feature(name))}",
            linestyle="--" if name.endswith("_left") else "-",
            linewidth=1.2,
            label=name if len(names) <= MAX_NAMED_CURVES else None,
        )
    every_mm = [error for score in scores for error in score.errors_mm.values()]
    chart.plot(limits_mm, percent_within(every_mm), color="black", linewidth=2.5, label="all")
    title = f"{len(scores)} labelled faces"
    if learnt_from := sum(score.learnt_from for score in scores):
        title += f", {learnt_from} of them in the model's training"
    if accepted := sum(score.accepted for score in scores):
        title += f"\n{accepted} of the {len(every_mm)} labels are a detector's own points"
    chart.set(xlim=(0, FOUND_WITHIN_MM), ylim=(0, 101), title=title)
    chart.set(xlabel="Error (mm)", ylabel="Labelled points within it (%)")
    chart.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    with whole_file(path, force) as partial:
        figure.savefig(partial, dpi=130)


def _feature(name: str) -> str:
    return name.removesuffix("_left").removesuffix("_right")
