import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import trimesh
from typer.testing import CliRunner

from depthmark.calibration import InputError
from depthmark.tools.cli import app
from depthmark.tools.discovery.descriptors import DESCRIPTORS
from depthmark.tools.discovery.heads import sample_heads
from depthmark.tools.discovery.placement import place_landmarks
from depthmark.tools.simulation.head_model import SMALL_HEAD, small_heads
from tests.tools.discovery.shapes import save_meshes

PAGE = (Path(__file__).parents[3] / "docs" / "discovery.md").read_text(encoding="utf-8")
SMALL = ("--vertices", 500, "--landmarks", 2)


def run(*arguments):
    return CliRunner().invoke(app, ["discover", *map(str, arguments)], catch_exceptions=False)


def documented(source):
    """The manual's example for `source`, without its folders."""
    words = shlex.split(re.search(rf"(?m)^depthmark discover {source} \S+ (.*)--out", PAGE)[1])
    return source, words


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    out = tmp_path_factory.mktemp("discovered")
    (out / "notes.txt").write_text("mine")
    (out / "notes.txt").chmod(0o644)
    (out / "response_discovered_9.ply").write_text("from an earlier run")
    source, options = documented("--heads")
    result = run(source, SMALL_HEAD, *options, "--faces", 12, *SMALL, "--out", out, "--force")
    assert result.exit_code == 0
    assert "discovered_1" in result.stdout
    return out


def test_the_model_has_points_on_the_head_and_their_score_functions(out):
    content = json.loads((out / "landmarks.json").read_bytes())
    assert content["version"] == 1
    for entry in content["landmarks"]:
        assert entry["xyz"] == content["template"]["vertices"][entry["vertex"]]
        assert tuple(entry["score_function"]) == DESCRIPTORS
        weights = [term["weight"] for term in entry["score_function"].values()]
        assert np.linalg.norm(weights) == pytest.approx(1, abs=1e-4)
    assert len(place_landmarks(out / "landmarks.json", small_heads())) == len(content["landmarks"])


@pytest.mark.parametrize(("metric", "rounding"), [("saliency", 1e-5), ("ubiquity", 0.01)])
def test_the_maps_are_coloured_and_keep_their_values(out, metric, rounding):
    first = json.loads((out / "landmarks.json").read_bytes())["landmarks"][0]
    mesh = trimesh.load(out / f"{metric}.ply", process=False)
    assert len(np.unique(mesh.visual.vertex_colors, axis=0)) > 50
    quality = mesh.metadata["_ply_raw"]["vertex"]["data"]["quality"]
    assert quality[first["vertex"]] == pytest.approx(first[metric], abs=rounding)


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_the_results_are_their_owners_alone(out):
    assert [path.name for path in out.iterdir() if path.stat().st_mode & 0o077] == ["notes.txt"]


def test_the_report_shows_every_figure(out):
    shown = re.findall(r'<img src="(.*?)"', (out / "report.html").read_text(encoding="utf-8"))
    assert sorted(shown) == sorted(path.name for path in out.glob("*.png"))
    assert len(shown) == 6


def test_force_replaces_earlier_results_and_nothing_else(out):
    assert len(list(out.glob("response_*.ply"))) == 2
    assert (out / "notes.txt").read_text() == "mine"
    with pytest.raises(InputError, match="--force"):
        run("--heads", SMALL_HEAD, "--out", out)


def test_meshes_in_centimetres_give_millimetres_in_their_own_frame(tmp_path):
    faces = sample_heads(small_heads(), 8, 500)
    shifted_mm = faces.shapes + np.array([500, 0, 0])
    folder = save_meshes(tmp_path / "in", shifted_mm / 10, faces.template.triangles, ".obj")
    source, options = documented("--meshes")
    assert run(source, folder, *options, *SMALL, "--out", tmp_path / "out").exit_code == 0
    path, heads = tmp_path / "out" / "landmarks.json", small_heads()
    xyz = np.array([entry["xyz"] for entry in json.loads(path.read_bytes())["landmarks"]])
    placed = heads.to_source_frame(heads.mean[list(place_landmarks(path, heads).values())])
    assert np.linalg.norm(xyz - (500, 0, 0) - placed, axis=1).max() < 6


def test_the_manuals_hand_written_model_can_be_placed(tmp_path):
    (path := tmp_path / "mine.json").write_text(re.search(r"(?s)```json\n(.*?)```", PAGE)[1])
    assert list(place_landmarks(path, small_heads())) == ["glabella"]


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--heads a --meshes b",
        "--heads a --unit cm",
        "--meshes a --unit unknown",
        "--meshes a --faces 9",
        "--meshes a --radius 0",
        "--meshes a --radius nan",
        "--meshes a --shell 45 10",
        "--meshes a --neighbourhood 11",
    ],
)
def test_wrong_usage_is_status_2(tmp_path, options):
    assert run(*options.split(), "--out", tmp_path).exit_code == 2
