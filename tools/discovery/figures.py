"""The paper's figures, for one discovery."""

from collections.abc import Iterator, Sequence
from math import ceil

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import FuncNorm, LogNorm, Normalize
from matplotlib.figure import Figure

from depthmark.tools.discovery.method import Discovery
from depthmark.tools.discovery.metrics import THRESHOLDS
from depthmark.tools.discovery.painter import Painter

DISCOVERED, TWIN, ANATOMICAL = "#d1352b", "#e8890c", "#2a6fb8"
NEAR, SHELL = "#2e9e5b", "#d1352b"
RESPONSE = ScalarMappable(Normalize(0, 1), colormaps["magma_r"])
SALIENCY_TICKS = (0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.998, 0.999, 1)
UBIQUITY_TICKS = (1, 3, 10, 30, 100, 300, 1000, 3000)
PANEL_INCHES = 2.5
ROW_INCHES = 12.0


def saliency_colours(discovery: Discovery) -> ScalarMappable:
    """Bright is salient. The scale spreads out the best vertices, which crowd just under 1."""
    stretch = (
        lambda saliency: -np.log(np.maximum(1.0003 - saliency, 1e-9)),
        lambda stretched: 1.0003 - np.exp(-stretched),
    )
    return ScalarMappable(FuncNorm(stretch, np.percentile(discovery.saliency, 2), 1), "viridis")


def ubiquity_colours(discovery: Discovery) -> ScalarMappable:
    """Bright is rare."""
    return ScalarMappable(LogNorm(*np.percentile(discovery.ubiquity, (0, 98))), "viridis_r")


def draw_figures(discovery: Discovery) -> Iterator[tuple[str, Figure]]:
    """Each figure, with the name of its file."""
    training = discovery.training
    painter = Painter(training.template, training.view)
    chosen = {choice.name: choice.vertex for choice in discovery.choices}
    yield "landmarks", _landmarks(discovery, painter)
    yield "maps", _maps(discovery, painter)
    yield "responses", _responses(discovery, painter, chosen)
    yield "separation", _separation(discovery, chosen)
    yield "comparison", _comparison(discovery)
    if training.anatomical:
        yield "anatomical", _responses(discovery, painter, one_side(training.anatomical))


def one_side(anatomical: dict[str, int]) -> dict[str, int]:
    """One landmark of each symmetric pair, as the paper compares them."""
    return {
        name.removesuffix("_right"): vertex
        for name, vertex in anatomical.items()
        if not name.endswith("_left")
    }


def _panels(count: int, width: float, height: float) -> tuple[Figure, Sequence[Axes]]:
    """A figure of `count` panels, in as many rows as they need. Sizes are in inches."""
    columns = min(count, max(1, int(ROW_INCHES // width)))
    rows = ceil(count / columns)
    columns = ceil(count / rows)
    figure = Figure((columns * width + 0.5, rows * height), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, n + 1) for n in range(count)]


def _landmarks(discovery: Discovery, painter: Painter) -> Figure:
    anatomical = discovery.training.anatomical
    figure, panels = _panels(2 if anatomical else 1, 5 * painter.aspect, 5.3)
    for panel in panels:
        painter.paint(panel)
    panels[0].set_title(f"Discovered by {discovery.settings.metric} (twins in orange)")
    for number, choice in enumerate(discovery.choices):
        for vertex in choice.named_vertices.values():
            colour = DISCOVERED if vertex == choice.vertex else TWIN
            painter.mark(panels[0], vertex, colour, str(number), size=14)
    if anatomical:
        panels[1].set_title("Anatomical")
        for vertex in anatomical.values():
            painter.mark(panels[1], vertex, ANATOMICAL, size=10)
    return figure


def _maps(discovery: Discovery, painter: Painter) -> Figure:
    figure, panels = _panels(2, 5 * painter.aspect + 0.6, 5.3)
    maps = (
        ("Saliency", discovery.saliency, saliency_colours(discovery), SALIENCY_TICKS),
        ("Ubiquity", discovery.ubiquity, ubiquity_colours(discovery), UBIQUITY_TICKS),
    )
    for panel, (title, values, colours, ticks) in zip(panels, maps, strict=True):
        painter.paint(panel, colours.to_rgba(values))
        panel.set_title(title)
        figure.colorbar(colours, ax=panel, shrink=0.7, ticks=ticks, format="%g")
    return figure


def _responses(discovery: Discovery, painter: Painter, vertices: dict[str, int]) -> Figure:
    figure, panels = _panels(len(vertices), PANEL_INCHES * painter.aspect, PANEL_INCHES + 0.45)
    for panel, (name, vertex) in zip(panels, vertices.items(), strict=True):
        rating = discovery.ratings[vertex]
        painter.paint(panel, RESPONSE.to_rgba(rating.response))
        painter.mark(panel, vertex, ANATOMICAL, size=4)
        panel.set_title(f"{name}\nubiquity {rating.ubiquity:.0f}", size=10)
    figure.colorbar(RESPONSE, ax=list(panels), shrink=0.6, aspect=30, pad=0.01, label="response")
    return figure


def _separation(discovery: Discovery, vertices: dict[str, int]) -> Figure:
    figure, panels = _panels(len(vertices), ROW_INCHES / 6, 1.9)
    bins = 25
    edges = np.linspace(0, 1, bins + 1)
    for panel, (name, vertex) in zip(panels, vertices.items(), strict=True):
        rating = discovery.ratings[vertex]
        for shares, colour in ((rating.shell, SHELL), (rating.near, NEAR)):
            coarse = shares.reshape(bins, THRESHOLDS // bins).sum(axis=1)
            panel.stairs(coarse / coarse.max(), edges, fill=True, color=colour, alpha=0.65)
        panel.set_title(f"{name}\nsaliency {rating.saliency:.5f}", size=10)
        panel.set(xlim=(0, 1), xticks=(0, 0.5, 1), yticks=())
        panel.spines[["left", "right", "top"]].set_visible(False)
    return figure


def _comparison(discovery: Discovery) -> Figure:
    """A row for each landmark, against the median vertex."""
    discovered = {choice.name: choice.vertex for choice in discovery.choices}
    anatomical = one_side(discovery.training.anatomical)
    rows = discovered | dict(
        sorted(anatomical.items(), key=lambda a: discovery.ratings[a[1]].ubiquity)
    )
    colours = [DISCOVERED] * len(discovered) + [ANATOMICAL] * len(anatomical)
    figure, (left, right) = _panels(2, 5, 1 + 0.24 * len(rows))
    for panel, values, label in (
        (left, np.maximum(1 - discovery.saliency, 1e-6), "overlap of the classes (1 - saliency)"),
        (right, discovery.ubiquity, "ubiquity"),
    ):
        panel.barh(list(rows), values[list(rows.values())], color=colours)
        panel.axvline(np.median(values), color="0.4", linestyle=":", label="median vertex")
        panel.set(xlabel=label, ylim=(len(rows) - 0.4, -0.6))
        panel.spines[["right", "top"]].set_visible(False)
    left.set_xscale("log")
    right.tick_params(labelleft=False)
    figure.legend(handles=right.lines, loc="outside upper right", frameon=False)
    return figure
