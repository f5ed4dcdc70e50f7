"""A real browser for the tests of pages."""

import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture
def page():
    """Fails the test on any console error or network request."""
    trouble = []
    with sync_playwright() as playwright:
        system = shutil.which("chromium") or shutil.which("chromium-browser")
        if not shutil.which(system or playwright.chromium.executable_path):
            pytest.skip("install Chromium, or run `playwright install chromium`")
        page = playwright.chromium.launch(executable_path=system).new_page()
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or trouble.append(r.url))
        yield page
    assert not trouble
