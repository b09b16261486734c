"""Chromium for the tests of a module, and plain requests."""

import http.client
import json
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from depthmark.tools.browser import find_chromium, headless_browser
from tests.streams import PATIENCE_S

expect.set_options(timeout=PATIENCE_S * 1000)


# No wider than a module, since Playwright holds the thread's event loop.
@pytest.fixture(scope="module", name="browser")
def browser_fixture():
    if not find_chromium():
        pytest.skip("Chromium is not installed")
    with headless_browser() as browser:
        yield browser


@pytest.fixture(name="page")
def page_fixture(browser):
    """It must raise no error, and ask no other host for anything."""
    faults = []
    with browser.new_page(viewport={"width": 1366, "height": 768}) as page:
        own = ("http://127.0.0.1:", "data:")
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
        yield page
    assert faults == []


def ask(url, body=None, **headers):
    """The status and text of a GET or, with a `body`, of a POST."""
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc, timeout=PATIENCE_S)
    if body is None:
        connection.request("GET", f"{address.path}?{address.query}", headers=headers)
    else:
        text = body if isinstance(body, str) else json.dumps(body)
        connection.request(
            "POST", address.path, text, {"Content-Type": "application/json"} | headers
        )
    response = connection.getresponse()
    text = response.read().decode()
    connection.close()
    return response.status, text


def answer(url, body=None):
    status, text = ask(url, body)
    assert status == 200, text
    return json.loads(text)
