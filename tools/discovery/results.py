"""Writing a discovery's folder: the landmark model, coloured meshes, figures and the report."""

from collections.abc import Iterator
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path

import numpy as np
import trimesh
from matplotlib.cm import ScalarMappable

from depthmark.calibration import InputError
from depthmark.stream.output import refuse_overwrite, whole_file
from depthmark.tools.discovery.figures import (
    RESPONSE,
    draw_figures,
    saliency_colours,
    ubiquity_colours,
)
from depthmark.tools.discovery.landmark_file import landmarks_json
from depthmark.tools.discovery.method import Discovery
from depthmark.tools.discovery.report import CAPTIONS, report_html
from depthmark.tools.discovery.surface import TriangleMesh

_PATTERNS = (
    "landmarks.json",
    "report.html",
    "saliency.ply",
    "ubiquity.ply",
    "response_discovered_[0-9]*.ply",
    *(f"{figure}.png" for figure in CAPTIONS),
)


def check_folder(folder: Path, force: bool) -> None:
    """Refuse, before the work is done, a folder that the results could not go into."""
    for path in _earlier_results(folder):
        refuse_overwrite(path, force)
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"{existing} is a file, and --out takes a folder")


def write_results(discovery: Discovery, folder: Path, force: bool) -> None:
    """Write every file or none. No file of an earlier discovery is left among them."""
    files = {folder / name: data for name, data in _files(discovery)}
    check_folder(folder, force)
    with ExitStack() as stack:
        for path, data in files.items():
            stack.enter_context(whole_file(path, force)).write_bytes(data)
    for path in set(_earlier_results(folder)) - files.keys():
        path.unlink()


def _earlier_results(folder: Path) -> list[Path]:
    return [path for pattern in _PATTERNS for path in folder.glob(pattern)]


def _files(discovery: Discovery) -> Iterator[tuple[str, bytes]]:
    template = discovery.training.template
    yield "landmarks.json", landmarks_json(discovery).encode()
    yield "saliency.ply", _ply(template, discovery.saliency, saliency_colours(discovery))
    yield "ubiquity.ply", _ply(template, discovery.ubiquity, ubiquity_colours(discovery))
    for choice in discovery.choices:
        response = discovery.ratings[choice.vertex].response
        yield f"response_{choice.name}.ply", _ply(template, response, RESPONSE)
    figures = dict(draw_figures(discovery))
    for name, figure in figures.items():
        picture = BytesIO()
        figure.savefig(picture, dpi=110)
        yield f"{name}.png", picture.getvalue()
    yield "report.html", report_html(discovery, figures).encode()


def _ply(template: TriangleMesh, values: np.ndarray, colours: ScalarMappable) -> bytes:
    """A coloured mesh that keeps `values` (V,) as "quality", which MeshLab can plot."""
    mesh = trimesh.Trimesh(
        *template,
        vertex_colors=colours.to_rgba(values, bytes=True),
        vertex_attributes={"quality": values.astype(np.float32)},
        process=False,
    )
    return trimesh.exchange.ply.export_ply(mesh)
