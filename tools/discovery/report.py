"""The page that explains a discovery's figures. It holds only numbers and our own names."""

from collections.abc import Iterable

import numpy as np

from depthmark.tools.discovery.figures import one_side
from depthmark.tools.discovery.method import Discovery

CAPTIONS = {
    "landmarks": (
        "Landmarks",
        "Numbered in the order of discovery. A twin is another place where the same score "
        "function responds almost as strongly.",
    ),
    "maps": (
        "Saliency and ubiquity",
        "Bright is better in both. A salient vertex stands out from the shell around it. A vertex "
        "of low ubiquity is unlike the rest of the whole surface.",
    ),
    "responses": (
        "Response maps",
        "Where each landmark's score function answers as it does at the landmark, which is the "
        "dot. Its ubiquity is the sum of the map.",
    ),
    "separation": (
        "Class separation",
        "Scores of each landmark's neighbourhood (green) and of its shell (red), each scaled to "
        "its peak. The less they overlap, the greater the saliency.",
    ),
    "comparison": ("Landmarks by both metrics", "Shorter bars are better."),
    "anatomical": (
        "Response maps of anatomical landmarks",
        "The same score functions, learnt at the points that people usually choose.",
    ),
}
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem;
       color: #222; background: white }
img { max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 1rem 0 }
th, td { padding: 0.15rem 0.8rem; text-align: right; border-bottom: 1px solid #ddd }
th:first-child, td:first-child { text-align: left }
tr:last-child { font-weight: 600 }
"""


def report_html(discovery: Discovery, figures: Iterable[str]) -> str:
    """The page, which shows NAME.png from beside it for each name in `figures`."""
    training, settings = discovery.training, discovery.settings
    inner_mm, outer_mm = settings.shell_mm
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        f"<title>Landmark model</title>\n<style>{STYLE}</style>",
        f"<h1>Landmarks discovered by {settings.metric}</h1>",
        f"<p>From {len(training.shapes)} {training.kind} of {len(training.template.vertices):,} "
        f"vertices. Descriptors see {settings.radius_mm:g} mm. LDA parts the "
        f"{settings.neighbourhood_mm:g} mm neighbourhood from the {inner_mm:g}–{outer_mm:g} mm "
        f"shell, on {settings.subsets} subsets. The seed is {settings.seed}.</p>",
    ]
    for name in figures:
        title, caption = CAPTIONS[name]
        parts.append(f'<h2>{title}</h2>\n<p>{caption}</p>\n<img src="{name}.png" alt="{title}">')
    parts.append("<h2>In numbers</h2>\n<p>Positions are in millimetres.</p>")
    parts.append(_table(discovery, "Discovered", {c.name: c.vertex for c in discovery.choices}))
    if training.anatomical:
        parts.append(_table(discovery, "Anatomical", one_side(training.anatomical)))
    return "\n".join(parts) + "\n</html>\n"


def _table(discovery: Discovery, title: str, vertices: dict[str, int]) -> str:
    chosen = list(vertices.values())
    xyz = discovery.training.template.vertices[chosen]
    saliency, ubiquity = discovery.saliency[chosen], discovery.ubiquity[chosen]
    rows = [
        (name, *(f"{mm:z.1f}" for mm in xyz[n]), f"{saliency[n]:.5f}", f"{ubiquity[n]:.1f}")
        for n, name in enumerate(vertices)
    ]
    rows.append(("Mean", "", "", "", f"{np.mean(saliency):.5f}", f"{np.mean(ubiquity):.1f}"))
    head = "".join(f"<th>{cell}" for cell in (title, "x", "y", "z", "Saliency", "Ubiquity"))
    body = "".join("\n<tr>" + "".join(f"<td>{cell}" for cell in row) for row in rows)
    return f"<table>\n<tr>{head}{body}\n</table>"
