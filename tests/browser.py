"""A real browser, at the size of a desktop or of a tablet."""

import io
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

DESKTOP = {"viewport": {"width": 1440, "height": 900}}
TABLET = {"viewport": {"width": 820, "height": 1180}, "has_touch": True, "is_mobile": True}
SCREENS = {"desktop": DESKTOP, "tablet": TABLET}
_LOCAL = ("file:", "data:", "blob:", "http://127.0.0.1:")


@contextmanager
def open_page(screen=DESKTOP):
    """Yield a page, and fail on any script error, console message or request to a network."""
    trouble = []

    def note(message):
        if "status of 409" not in message.text:  # a refusal that the page shows
            trouble.append(message.text)

    with sync_playwright() as playwright:
        system = shutil.which("chromium") or shutil.which("chromium-browser")
        if not shutil.which(system or playwright.chromium.executable_path):
            pytest.skip("install Chromium, or run `playwright install chromium`")
        context = playwright.chromium.launch(executable_path=system).new_context(**screen)
        context.on("console", note)
        context.on("weberror", lambda error: trouble.append(error.error))
        context.on("request", lambda r: r.url.startswith(_LOCAL) or trouble.append(r.url))
        yield context.new_page()
    assert not trouble


def photograph(page):
    """Return what the window shows, as RGB."""
    return np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB")).astype(int)


def drag(page, *paths):
    """Move along a path of points: with the mouse, or on a tablet with a finger for each path."""
    if not page.evaluate("navigator.maxTouchPoints"):
        (path,) = paths
        page.mouse.move(*path[0])
        page.mouse.down()
        for point in path[1:]:
            page.mouse.move(*point)
        page.wait_for_timeout(100)  # a drag that ends in motion would glide on
        page.mouse.up()
        return
    session = page.context.new_cdp_session(page)
    for step, points in enumerate(zip(*paths, strict=True)):
        fingers = [{"x": float(x), "y": float(y), "id": n} for n, (x, y) in enumerate(points)]
        kind = "touchMove" if step else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    page.wait_for_timeout(100)
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def line(start, end, steps=6):
    return np.linspace(start, end, steps).tolist()


def fits_the_window(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
