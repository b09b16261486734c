"""Headless Chromium, for the pages' tests and for the viewer's picture in the manual.

python -m depthmark.tools.browser docs/images/viewer.png
"""

import re
import shutil
import time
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
    """The address that a run with --view prints."""
    while not (found := re.search(r"(http://\S+)\s", run.stderr())):
        if run.process.poll() is not None:
            raise ChildProcessError(f"the run has exited:\n{run.stderr()}")
        time.sleep(0.05)
    return found[1]


def photograph_viewer(out: Path, frame: int = 85) -> None:
    """Save a picture of the viewer at about this frame of the demo camera."""
    with headless_browser() as browser, WatchedRun([*DEPTHMARK, "run", "demo", "--view"]) as run:
        page = browser.new_page(viewport={"width": 1360, "height": 720})
        page.goto(viewer_url(run))
        while (record := run.record()) and record["frame"] < frame:
            pass
        page.wait_for_selector("#scene .face")
        page.screenshot(path=out, full_page=True)


if __name__ == "__main__":
    typer.run(photograph_viewer)
