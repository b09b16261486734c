"""`depthmark review` in Chromium."""

import json
import re
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from depthmark.calibration import Camera, camera_json
from depthmark.detectors import Detector
from depthmark.stream.formats import ReadOptions
from depthmark.tools.cli import app
from depthmark.tools.labels import LabelBook, labelled_frames
from depthmark.tools.review.session import Session
from depthmark.tools.watched_run import DEPTHMARK
from tests.browser import browser_fixture, page_fixture  # noqa: F401
from tests.docs.pages import blocks
from tests.scenes import shot, sitter

CAMERA = Camera(500, 500)


def scans(folder, names):
    folder.mkdir(exist_ok=True)
    (folder / "camera.json").write_text(camera_json(CAMERA))
    for person, name in enumerate(names):
        depth = shot(sitter(person, at=(0, 0, 550)), camera=CAMERA, shape=(240, 240)).depth
        (folder / name).parent.mkdir(exist_ok=True)
        np.save(folder / name, depth)
    return folder


def saved(folder):
    lines = (folder / "labels.jsonl").read_text().splitlines()
    return {item["file"]: item for item in map(json.loads, lines)}


def centre_of(page, view, name):
    box = page.locator(f"#{view} .point[data-name={name}] .halo").bounding_box()
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def drag(page, name, by_mm, view="front"):
    start = centre_of(page, view, name)
    end = start + np.multiply(by_mm, page.locator(f"#{view}").bounding_box()["width"] / 230)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()
    expect_saved(page, name, "corrected")
    return end


def expect_saved(page, name, kind):
    expect(page.locator(f"#points [data-name={name}] small")).to_have_text(kind)
    expect(page.locator("#saved")).to_have_text("saved")


def decide(page, key, count):
    page.keyboard.press(key)
    expect(page.locator("#counts")).to_contain_text(re.compile(f"^{count} of"))
    expect(page.locator("#saved")).to_have_text("saved")


@contextmanager
def reviewing(folder):
    with subprocess.Popen([*DEPTHMARK, "review", folder], stderr=subprocess.PIPE, text=True) as run:
        try:
            yield run, re.search(r"http://\S+", run.stderr.readline())[0]
        finally:
            run.kill()


def test_a_corrected_point_is_there_after_a_reload_and_the_manuals_commands_learn_it(
    page, tmp_path, monkeypatch
):
    folder = scans(tmp_path / "scans", [f"{number}.npy" for number in range(6)])
    with Session(folder, LabelBook(folder), ReadOptions()) as session:
        page.goto(session.url)
        end = drag(page, "pogonion", (0, -6))
        page.reload()
        expect_saved(page, "pogonion", "corrected")
        np.testing.assert_allclose(centre_of(page, "front", "pogonion"), end, atol=1)
        decide(page, "Enter", 1)
        for count in range(2, 7):
            drag(page, "pogonion", (0, -6))
            decide(page, "Enter", count)
        expect(page.locator("#notice")).to_contain_text("Every scan is reviewed.")
    reviews = [point["review"] for point in saved(folder)["0.npy"]["landmarks"].values()]
    assert sorted(reviews) == ["accepted"] * 13 + ["corrected"]

    monkeypatch.chdir(tmp_path)
    commands = [
        line.split()[1:] for block in blocks("adapting.md", "sh") for line in block.splitlines()
    ]
    assert [command[0] for command in commands] == ["review", "train", "detect"]
    for command in commands[1:]:
        assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    depth = shot(sitter(9, at=(0, 0, 550)), camera=CAMERA, shape=(240, 240)).depth
    before, after = (
        Detector(model).detect(depth, CAMERA)[0].landmarks["pogonion"].xyz
        for model in (None, tmp_path / "mine.npz")
    )
    assert after[1] - before[1] == pytest.approx(-6, abs=1.5)


def test_a_kill_loses_no_saved_change_and_the_page_says_what_was_not_saved(page, tmp_path):
    folder = scans(tmp_path, ["a.npy", "b.npy", "c.npy"])
    with reviewing(folder) as (run, url):
        page.goto(url)
        expect(page.locator("#rows li")).to_have_count(3)
        expect(page.locator("#reject")).to_be_enabled()
        decide(page, "x", 1)
        drag(page, "cheilion_left", (4, 0))
        page.click("#points [data-name=nasion]")
        page.keyboard.press("h")
        expect_saved(page, "nasion", "hidden")
        before = saved(folder)
        page.route("**/change", lambda route: (run.kill(), run.wait(), route.continue_()))
        page.keyboard.press("Enter")
        expect(page.locator("#notice")).to_contain_text("The last change may not be saved")
    assert saved(folder) == before
    assert (folder / "labels.jsonl").stat().st_mode & 0o077 == 0
    assert [list(one.labels) for one in labelled_frames(folder)] == [["cheilion_left"]]

    with Session(folder, LabelBook(folder), ReadOptions()) as session:
        page.goto(session.url)
        expect(page.locator("#counts")).to_have_text("1 of 3 reviewed · 1 rejected")
        name = next(name for name, item in before.items() if "review" not in item)
        page.click(f"#rows button:has-text('{name}')")
        expect_saved(page, "cheilion_left", "corrected")
        expect_saved(page, "nasion", "hidden")


def test_a_review_by_keyboard_with_undo_and_a_name_that_is_markup(page, tmp_path):
    folder = scans(tmp_path, ["<b>x</b>.npy"])
    (folder / "<b>x<" / "camera.json").write_text(camera_json(CAMERA))
    with Session(folder, LabelBook(folder), ReadOptions()) as session:
        page.goto(session.url)
        expect(page.locator("#title")).to_have_text("<b>x</b>.npy")
        expect(page.locator("#rows .path")).to_have_text("<b>x</b>.npy")
        page.keyboard.press(",")
        page.keyboard.press("Shift+ArrowRight")
        expect_saved(page, "pogonion", "corrected")
        first = saved(folder)["<b>x</b>.npy"]["landmarks"]["pogonion"]["xyz"]
        page.keyboard.press("Shift+ArrowRight")
        expect(page.locator("#saved")).to_have_text("saved")
        second = saved(folder)["<b>x</b>.npy"]["landmarks"]["pogonion"]["xyz"]
        assert second[0] - first[0] == pytest.approx(2, abs=0.2)
        page.keyboard.press("z")
        page.keyboard.press("Control+z")
        expect(page.locator("#undo")).to_be_disabled()
        assert saved(folder) == {}

        held = []
        page.route("**/change", lambda route: held.append(route), times=1)
        with page.expect_request("**/change"):
            page.keyboard.press("h")
        page.keyboard.press("Enter")  # which must not follow a change that failed
        while not held:
            page.wait_for_timeout(10)
        held[0].fulfill(status=400, body="the disk is full")
        expect(page.locator("#notice")).to_have_text("That was not done: the disk is full.")
        assert saved(folder) == {}

        page.click("#points [data-name=exocanthion_right]")
        expect(page.locator("#side-name")).to_have_text("Their right side")
        end = drag(page, "exocanthion_right", (-3, 3), view="side")
        np.testing.assert_allclose(centre_of(page, "side", "exocanthion_right"), end, atol=1)
