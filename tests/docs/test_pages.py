"""The README, the pages about the detector, and the links between all pages."""

import re
from threading import Thread

import numpy as np
import pytest

from depthmark.stream import Publisher
from tests.docs.pages import ROOT, blocks
from tests.streams import replay


def ran(code):
    names = {}
    exec(code, names)
    return names


def test_the_readmes_subscriber_prints_each_face(capsys):
    publisher = Publisher(replay=True, wait_for=1)
    (sender := Thread(target=replay, args=(publisher, 3))).start()
    ran(blocks("../README.md", "python")[0])
    sender.join()
    assert len(capsys.readouterr().out.splitlines()) == 3


def test_the_detectors_example_follows_the_demos_face():
    assert [face.id for face in ran(blocks("detector.md", "python")[0])["faces"]] == [1]


def test_the_meshes_example_gives_what_its_page_says():
    face, page = (
        ran(blocks("mesh.md", "python")[0])["face"],
        (ROOT / "docs/mesh.md").read_text("utf-8"),
    )
    assert f"float32 {face.mesh.vertices.shape}" in page
    assert str(face.mesh.triangles.shape) in page
    assert f"maps {len(face.expression)} of ARKit's names" in page


def test_the_cascades_example_finds_the_demos_landmarks():
    names = ran(blocks("cascades.md", "python")[0])
    reach_mm = np.linalg.norm(names["points"] - names["nose"][:3], axis=1)
    assert (reach_mm < 100).sum() >= 9


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_every_link_leads_to_a_file(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
