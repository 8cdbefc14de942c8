import os
import shutil

import pytest

from live.serving import Served

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
# Without these, Chromium calls its maker's hosts.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    """For one file, since Playwright keeps an event loop running in this thread while it is open."""
    names = [os.environ["WARMPREFIX_BROWSER"]] if os.environ.get("WARMPREFIX_BROWSER") else BROWSERS
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        give_up = pytest.fail if os.environ.get("WARMPREFIX_NEEDS_BROWSER") else pytest.skip
        give_up(f"No browser was found as {', '.join(names)}. Install Chromium, or name it in WARMPREFIX_BROWSER.")

    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        started = playwright.chromium.launch(executable_path=path, args=[*QUIET, "--no-first-run", "--disable-gpu"])
        yield started
        started.close()


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1000, "height": 600}, locale="en-GB", timezone_id="Asia/Tokyo")
    context.set_default_timeout(20_000)
    opened = context.new_page()
    errors = []
    opened.on("pageerror", lambda error: errors.append(error))
    opened.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
    yield opened
    context.close()
    assert errors == []


@pytest.fixture
def serve(emulator):
    started = []
    with emulator.serve() as upstream:

        def start(*flags, **options):
            started.append(Served(upstream, *flags, **options))
            return started[-1]

        yield start
        for served in started:
            served.stop()
