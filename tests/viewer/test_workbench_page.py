"""The workbench in a real browser."""

import csv
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from browser import drag, fits_the_window, line, photograph
from helpers import tissue, write_tiff
from playwright.sync_api import expect
from reviewing import MARKER, MODEL, ORIGIN, Client

import lymph_tf
from lymph_tf.slides.tiles.survey import to_jpeg

expect.set_options(timeout=30_000)


def settle(page):
    page.wait_for_function(
        """() => stage.picture && !document.querySelector(
            '.waiting, .leaflet-zoom-anim, #map .leaflet-tile:not(.leaflet-tile-loaded)')"""
    )


def open_case(page, case_id):
    expect(page.locator("#case-id")).not_to_be_empty()
    if not page.is_visible("#worklist"):
        page.click("#show-list")
    page.locator("#rows button", has=page.get_by_text(case_id, exact=True)).click()
    expect(page.locator("#case-id")).to_have_text(case_id)
    settle(page)


def extent(mask):
    """Return the left, top, right and bottom of what a mask marks."""
    rows, columns = np.flatnonzero(mask.sum(axis=1) > 3), np.flatnonzero(mask.sum(axis=0) > 3)
    return np.array([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1])


def find_marker(page):
    """Find the slide's green marker on the screen, by its pixels alone."""
    page.add_style_tag(content="#locator, #legends, #evidence * { visibility: hidden }")
    red, green, blue = photograph(page).transpose(2, 0, 1)
    return extent((green - red > 110) & (green - blue > 110))


def test_no_seam_crosses_the_tissue_between_whole_zooms(page, url):
    grey = to_jpeg(np.full((256, 256, 3), 100, np.uint8))
    page.route("**/tiles/**", lambda route: route.fulfill(body=grey, content_type="image/jpeg"))
    page.goto(url)
    open_case(page, "offset")
    page.uncheck("#overlay")
    page.add_style_tag(content="#field > :not(#map), .leaflet-overlay-pane { display: none }")
    larger = {"area": [0, 0, 4096, 4096], "full_zoom": 4, "evidence": {}}
    page.evaluate("larger => stage.show(stage.path, '', {...stage.picture, ...larger})", larger)
    field = page.locator("#map").bounding_box()
    x, y = int(field["x"] + field["width"] / 2), int(field["y"] + field["height"] / 2)
    for zoom in (-1.75, -1.25, -0.5, 0.25):
        page.evaluate("zoom => { stage.map.setView([1024, 1024], zoom, {animate: false}) }", zoom)
        settle(page)
        middle = photograph(page)[y - 250 : y + 250, x - 250 : x + 250]
        assert np.abs(middle - 100).max() <= 4


@pytest.mark.parametrize("zoom", [0, 0.5])
def test_an_overlay_and_an_outline_land_within_a_pixel_despite_a_bounds_offset(
    any_page, url, out, tmp_path, zoom
):
    page, scale = any_page, 2**zoom
    page.goto(url)
    open_case(page, "offset")
    page.uncheck("#overlay")
    page.evaluate("zoom => stage.map.setZoom(zoom, {animate: false})", zoom)
    settle(page)
    marker, before = find_marker(page), photograph(page)
    assert marker[2:] - marker[:2] == pytest.approx(scale * np.array(MARKER[2:]), abs=1)

    def on_screen(points):
        return marker[:2] + scale * (np.array(points) - MARKER[:2])

    page.add_style_tag(content=".leaflet-overlay-pane, .leaflet-marker-pane { display: none }")
    page.add_style_tag(content="#map .leaflet-tile-pane { filter: none !important }")
    page.check("#overlay")
    page.wait_for_selector(".leaflet-scores-pane canvas")
    field = page.locator("#map").bounding_box()
    changed = np.abs(photograph(page) - before).max(axis=2) > 12
    changed[: int(field["y"])] = False
    tiles = read_tiles(out, "offset")
    corners = [tiles[:, :2].min(axis=0), (tiles[:, :2] + tiles[:, 2:]).max(axis=0)]
    assert extent(changed) == pytest.approx(on_screen(corners).ravel(), abs=1)

    page.click("#draw")
    drawn = np.array([(370, 240), (700, 250), (690, 520), (380, 510)])
    press = page.touchscreen.tap if page.evaluate("navigator.maxTouchPoints") else page.mouse.click
    pressed = on_screen(drawn).round()
    for point in pressed.tolist():
        press(*point)
    page.click("#draw")
    page.get_by_label("large-cell", exact=True).check()
    page.click("#save")
    expect(page.locator("#saved")).to_have_text("Saved.")
    sheet = lymph_tf.reviews(out, tmp_path / "sheet.csv")
    with open(sheet.table["regions"][0]) as file:
        ring = json.load(file)["features"][0]["geometry"]["coordinates"][0][0][:-1]
    found = sorted(on_screen(np.array(ring) + ORIGIN).tolist())  # the file is in QuPath's frame
    assert np.array(found) == pytest.approx(np.array(sorted(pressed.tolist())), abs=1)


def read_tiles(out, case_id):

    tiles = pd.read_parquet(out / "tiles.parquet")
    return tiles[tiles["case_id"] == case_id][["x", "y", "width", "height"]].to_numpy()


def test_a_needle_core_is_panned_zoomed_and_outlined_by_hand(any_page, url):
    page = any_page
    page.goto(url)
    open_case(page, "core")
    field, locator = (page.locator(name).bounding_box() for name in ("#map", "#locator"))
    assert fits_the_window(page) and field["height"] > 400 and locator["height"] >= 36
    page.click("#evidence .picture >> nth=0")
    box = page.evaluate("stage.picture.evidence[0]")
    view = "[stage.map.getCenter().lng, stage.map.getCenter().lat, stage.map.getZoom()]"
    x, y, zoom = page.evaluate(view)
    assert zoom >= 0 and (x, y) == pytest.approx((box[0] + 32, box[1] + 32), abs=1)
    bar = page.locator("#field > .scale")
    microns = float(bar.inner_text().removesuffix(" µm"))
    assert bar.bounding_box()["width"] == pytest.approx(microns / 0.5 * 2**zoom, abs=1)

    middle = np.array([field["x"] + field["width"] / 2, field["y"] + field["height"] / 2])
    right = np.array([1, 0])
    drag(page, line(middle + 90 * right, middle - 30 * right))
    assert page.evaluate(view)[0] == pytest.approx(x + 120 / 2**zoom, abs=2)
    if page.evaluate("navigator.maxTouchPoints"):
        drag(page, *(line(middle + 160 * side, middle + 50 * side) for side in (right, -right)))
    else:
        page.mouse.wheel(0, 240)
    page.wait_for_function("zoom => stage.map.getZoom() < zoom", arg=zoom)
    settle(page)
    page.click("#draw")
    turn = np.linspace(0, 6, 14)
    drag(page, (middle + 190 * np.column_stack([np.cos(turn), np.sin(turn)])).tolist())
    page.get_by_label("cannot tell").check()
    page.click("#save")
    expect(page.locator("#entries")).to_contain_text("1 outline")


def test_a_review_needs_no_mouse_and_the_list_keeps_its_place(page, url):
    page.goto(url)
    settle(page)
    assert page.inner_text("#case-id") == "<i>stroma</i>"  # the doubtful case, and as text
    page.fill("#other", "Fibrosis")
    page.fill("#comment", "<b>no</b> nodes")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#agreement")).to_contain_text("Reviewed 1 of 4")
    page.keyboard.press("Escape")
    open_case(page, "offset")
    for key in "s", "ArrowUp", "d", " ", "ArrowDown", "ArrowDown", " ", "ArrowLeft", " ":
        page.keyboard.press(key)
        settle(page)
    for key in "ArrowUp", "ArrowUp", " ", "Enter", "2":
        page.keyboard.press(key)
    page.reload()  # what was not saved is still there
    expect(page.locator("#saved")).to_have_text("Not saved yet.")
    page.click("#save")
    expect(page.locator("#entries")).to_contain_text("1 outline")
    expect(page.locator("#agreement")).to_contain_text("leading class in 1 of 2")

    page.select_option("#show", "done")
    page.select_option("#order", "id")
    page.fill("#filter", "o")
    listed = page.locator("#rows b").all_inner_texts()
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("#case-id")).to_have_text("offset")
    assert page.locator("#rows b").all_inner_texts() == listed == ["<i>stroma</i>", "offset"]
    with page.expect_download() as download:
        page.click("#export")
    with open(download.value.path(), encoding="utf-8") as file:
        rows = [(row["label"], row["comment"], row["site"]) for row in csv.DictReader(file)]
    assert rows == [("Fibrosis", "<b>no</b> nodes", "north"), ("large-cell", "", "north")]


def test_blind_mode_shows_the_answer_only_after_a_verdict_and_a_second_tab_loses_nothing(page, url):
    page.goto(url)
    page.check("#blind")
    open_case(page, "two")
    expect(page.locator("#rows .badge, #evidence figure, #overlay")).to_have_count(0)
    assert page.locator("#picture option").all_inner_texts() == [
        "1 of 2: a/HE.tif",
        "2 of 2: b/HE.tif",
    ]
    other = page.context.new_page()
    other.goto(url)
    other.get_by_label("follicular").check()
    page.get_by_label("small-cell").check()
    page.click("#save")
    expect(page.locator("#verdict")).to_contain_text("Called: small-cell")
    other.click("#save")
    expect(other.locator("#notice")).to_contain_text("in another tab")
    client = Client(url, page.input_value("#reviewer"))
    entries = client.ask(client.path("two"))["entries"]
    assert [(e["diagnosis"], e["blind"]) for e in entries] == [
        ("follicular", False),
        ("small-cell", True),
    ]


def test_a_moved_slide_gets_a_message_and_is_found_in_the_folder_given(page, tmp_path):
    (tmp_path / "old").mkdir()
    slide = write_tiff(tmp_path / "old/HE.tif", tissue()[:256, :256])
    lymph_tf.predict(MODEL, slide, tmp_path / "out")
    for name in ("wrong", "right"):
        (tmp_path / name / "deep").mkdir(parents=True)
    write_tiff(tmp_path / "wrong/HE.tif", tissue()[256:, :256])  # its name and size, but not it
    shutil.copy(slide, tmp_path / "right/deep/renamed.tif")
    slide.unlink()
    with lymph_tf.Workbench(tmp_path / "out", port=0) as workbench:
        page.goto(workbench.url)
        expect(page.locator("#problem")).to_contain_text(f"{slide} is no longer there")
        for name, told in (("wrong", "It is not under"), ("none", "no such folder"), ("right", "")):
            page.fill("#folder", str(tmp_path / name))
            page.keyboard.press("Enter")
            expect(page.locator("#notice")).to_contain_text(told)
        expect(page.locator("#problem")).to_be_hidden()
        expect(page.locator("#evidence img").first).to_be_visible()
        page.goto("about:blank")
    with lymph_tf.Workbench(tmp_path / "out", port=0) as workbench:  # it is remembered
        client = Client(workbench.url)
        assert client.ask(f"{client.path('HE')}/pictures/0")["has_pixels"]
