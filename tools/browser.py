"""Headless Chromium, for the viewer's tests and for its picture in the manual.

python -m depthmark.tools.browser docs/images/viewer.png
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer
from playwright.sync_api import Browser, sync_playwright

from depthmark.tools.watched_run import DEPTHMARK, WatchedRun

_QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


def find_chromium() -> str | None:
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def headless_browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=_QUIET)


def viewer_url(run: WatchedRun) -> str:
    """The address that a run with --view has printed."""
    run.record()
    return re.findall(r"http://\S+", run.stderr())[0]


def photograph_viewer(out: Path, frame: int = 85) -> None:
    """Save a picture of the viewer at about this frame of the demo camera."""
    with headless_browser() as browser, WatchedRun([*DEPTHMARK, "run", "demo", "--view"]) as run:
        page = browser.new_page(viewport={"width": 1360, "height": 600})
        page.goto(viewer_url(run))
        while (record := run.record()) and record["frame"] < frame:
            pass
        page.wait_for_selector("#scene .face")
        page.screenshot(path=out, full_page=True)


if __name__ == "__main__":
    typer.run(photograph_viewer)
