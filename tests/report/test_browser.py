"""The static report in a real browser."""

import re
import shutil

import numpy as np
import pytest
from browser import drag, fits_the_window, line, photograph
from helpers import once, tissue, write_bag, write_sheet, write_tiff
from PIL import ImageColor
from reviewing import MODEL
from skimage.color import rgb2hsv

import lymph_tf

HOSTILE = ['<img src=x onerror="console.error(1)">', "=1+1", "../../escape", "007"]
LONG_NAMES = [
    "Angioimmunoblastic T-cell lymphoma",
    "Chronic lymphocytic leukaemia/small lymphocytic lymphoma",
    "Diffuse large B-cell lymphoma, not otherwise specified",
    "Lymphoplasmacytic lymphoma",
    "Nodular lymphocyte predominant Hodgkin lymphoma",
    "Reactive follicular hyperplasia",
]
RIGHT_EDGE = """Math.max(...[...document.querySelectorAll("table")].map(
    table => table.getBoundingClientRect().right))"""
LINES_OF_A_WORD = """word => Math.max(...[...document.querySelectorAll("td, b")].flatMap(cell => {
    const text = cell.firstChild, at = text?.data?.indexOf(word) ?? -1, range = new Range();
    if (at < 0) return [];
    range.setStart(text, at);
    range.setEnd(text, at + word.length);
    return range.getClientRects().length;
}))"""


@pytest.fixture(scope="session")
def batch(shared, new):
    """Four slides under hostile ids, a needle core, and a case of two slides with one name."""

    def make(folder):
        strip = tissue("small-cell").reshape(4, 128, 768, 3).swapaxes(0, 1).reshape(128, -1, 3)
        rows = [*zip(HOSTILE, sorted(new.iterdir()), strict=True)]
        rows.append(("core", write_tiff(folder / "core.tif", strip)))
        for kind in ("small-cell", "large-cell"):
            (folder / kind).mkdir()
            rows.append(("two", write_tiff(folder / kind / "HE.tif", tissue(kind)[:256, :256])))
        write_sheet(folder / "a.csv", rows, ("case_id", "path"))
        lymph_tf.predict(MODEL, folder / "a.csv", folder / "out")

    folder = once(shared / "report", make)
    return lymph_tf.predict(MODEL, folder / "a.csv", folder / "out")


def page_of(batch, name):
    return next(batch.folder.glob(f"report/cases/{name}*")).as_uri()


def test_the_table_puts_review_first_shows_what_decides_and_keeps_text_as_text(any_page, batch):
    def column(number):
        return page.locator(f"#cases tbody tr:visible td:nth-child({number})").all_inner_texts()

    page, cases = any_page, batch.cases.set_index("case_id")
    page.goto(batch.report.as_uri())
    assert fits_the_window(page) and "no bound on its wrong calls" in page.inner_text("main")
    assert column(2) == sorted(cases["status"], reverse=True) and "review" in column(2)
    for descending in (False, True):
        page.click("th:text-is('follicular')")
        shares = [float(text[:-1]) for text in column(7)]
        assert shares == sorted(shares, reverse=descending) and len(set(shares)) > 1
    assert shares == pytest.approx(100 * cases["votes_follicular"][column(1)].to_numpy(), abs=0.5)
    page.fill("#filter", "escape")
    page.click("#cases a:visible")
    assert page.inner_text("h1") == "Case ../../escape"
    page.go_back()
    page.wait_for_function("() => document.querySelectorAll('#cases tr[hidden]').length == 5")
    assert page.input_value("#filter") == "escape"
    assert page.get_attribute("th:text-is('follicular')", "aria-sort") == "descending"
    assert list(cases.index[:4]) == HOSTILE
    assert "\n'=1+1," in (batch.folder / "cases.csv").read_text()


def test_the_overlay_has_its_legends_hue_and_its_controls_hold_after_back(page, batch):
    page.goto(page_of(batch, "core"))
    page.add_style_tag(content=".mark { display: none }")
    box = page.locator(".stack").bounding_box()
    x, y, width, height = (round(box[key]) for key in ("x", "y", "width", "height"))
    seen = np.median(photograph(page)[y : y + height, x : x + width], axis=(0, 1))
    swatch = page.locator(".legend:visible span:has-text('small-cell') i")
    legend = ImageColor.getrgb(swatch.evaluate("own => getComputedStyle(own).backgroundColor"))
    assert rgb2hsv(seen / 255)[0] == pytest.approx(rgb2hsv(np.divide(legend, 255))[0], abs=0.02)

    shown = page.locator(".overlay:visible")
    page.select_option("#layer", "heat1")
    page.get_by_label("Opacity").fill("80")
    page.click("text=All cases")
    page.go_back()
    page.wait_for_selector(".overlay[data-layer=heat1]")
    assert page.input_value("#layer") == shown.get_attribute("data-layer")
    assert shown.evaluate("image => getComputedStyle(image).opacity") == "0.8"
    page.uncheck("#overlay")
    assert shown.count() == 0
    page.emulate_media(media="print")
    assert not page.is_visible(".controls") and "research use only" in page.inner_text("header")


def test_every_class_column_is_in_view_on_a_tablet(page, new, tmp_path):
    rows = [("H27-004211-node-left", new / "follicular.tif")]
    sheet = write_sheet(tmp_path / "a.csv", rows, ("case_id", "path"))
    page.set_viewport_size({"width": 768, "height": 1000})
    page.goto(lymph_tf.predict(MODEL, sheet, tmp_path / "out").report.as_uri())
    assert page.locator("#cases th").last.inner_text() == "small-cell"
    assert page.evaluate(RIGHT_EDGE) <= 768


def test_a_needle_core_gets_room_and_is_zoomed_and_dragged(any_page, batch):
    page = any_page
    page.goto(page_of(batch, "core"))
    page.locator(".viewer").scroll_into_view_if_needed()
    picture, frame = page.locator(".stack"), page.locator(".viewer").bounding_box()
    width = picture.bounding_box()["width"]
    assert frame["height"] >= 300 and fits_the_window(page)
    for _ in range(2):
        page.click("[aria-label='Zoom in']")
    before, bar = picture.bounding_box(), page.locator(".viewer .scale")
    assert before["width"] == pytest.approx(4 * width, abs=2)
    microns = float(bar.inner_text().removesuffix(" µm"))
    assert bar.bounding_box()["width"] == pytest.approx(microns / 1536 * before["width"], abs=1)
    middle = frame["y"] + frame["height"] / 2
    drag(page, line((500, middle), (200, middle)))
    assert picture.bounding_box()["x"] == pytest.approx(before["x"] - 300, abs=2)
    page.click("text=Fit")
    assert picture.bounding_box()["width"] == pytest.approx(width)


def test_an_evidence_tile_is_marked_in_its_place_named_apart_and_enlarged(any_page, batch):
    page = any_page
    page.goto(page_of(batch, "two"))
    titles = page.locator(".views figcaption").all_inner_texts()
    assert titles == ["small-cell/HE.tif", "large-cell/HE.tif"]
    caption = page.inner_text("#tile1 figcaption")
    view = page.locator(".views figure").nth(titles.index(page.inner_text("#tile1 .name")))
    stack, mark = view.locator(".stack").bounding_box(), view.locator("[href='#tile1']")
    place = [256 * (mark.bounding_box()[side] - stack[side]) / stack["width"] for side in "xy"]
    written = re.search(r"x (\d+), y (\d+)", caption).groups()
    assert place == pytest.approx(list(map(int, written)), abs=1)
    for target in (mark, page.locator("#tile1 .picture")):
        target.click()
        picture, bar = page.locator("dialog img").bounding_box(), page.locator("dialog .scale")
        assert picture["width"] > 500 and bar.inner_text() == "10 µm"
        assert bar.bounding_box()["width"] == pytest.approx(picture["width"] * 10 / 32, abs=1)
        page.keyboard.press("Escape")


@pytest.fixture(scope="session")
def six_classes(shared):
    """A run on feature files of six classes with long names, which has predicted them too."""

    def make(folder):
        random, rows = np.random.default_rng(0), []
        for number in range(36):
            features = random.normal(size=(12, 8)) + 3 * np.eye(8)[number % 6]
            path = write_bag(folder / f"{number}.h5", features)
            rows.append((f"S24-{number:04}", path, LONG_NAMES[number % 6]))
        sheet = write_sheet(folder / "a.csv", rows)
        run = lymph_tf.train(sheet, folder / "run", set={"split.folds": 2}, workers=1)
        lymph_tf.predict(run.model, sheet, folder / "out", workers=1)

    return once(shared / "six", make)


@pytest.mark.parametrize(("media", "width"), [("screen", 768), ("print", 700)])
def test_six_long_class_names_fit_a_tablet_and_paper_with_no_word_broken(
    page, six_classes, media, width
):
    page.set_viewport_size({"width": width, "height": 1000})
    page.emulate_media(media=media)
    report = six_classes / "out/report"
    for path in (report / "index.html", next(report.glob("cases/*"))):
        page.goto(path.as_uri())
        assert page.evaluate(RIGHT_EDGE) <= width and fits_the_window(page)
        assert page.evaluate(LINES_OF_A_WORD, "Angioimmunoblastic") == 1


def test_maps_show_their_cases_status_link_both_ways_and_travel_with_the_report(
    page, batch, new, tmp_path
):
    out = shutil.copytree(batch.folder, tmp_path / "out")
    sheet = write_sheet(tmp_path / "a.csv", [("007", new / "stroma.tif")], ("case_id", "path"))
    lymph_tf.explain(MODEL, sheet, out, method="occlusion", tiles=1, workers=1)
    page.goto((out / "report/index.html").as_uri())
    page.click("text=explain occlusion")
    assert "Needs review: unfamiliar tissue" in page.inner_text(".answer")
    page.click("text=Its page in the report")
    assert page.inner_text("h1") == "Case 007"
    sent = shutil.move(out / "report", tmp_path / "sent")
    page.goto(next(sent.glob("cases/007*")).as_uri())
    page.click(".panels")
    page.wait_for_function("() => document.querySelector('dialog img').naturalWidth > 700")


def test_training_pages_show_their_figures(page, tuned_run, attention_run):
    for run in (tuned_run, attention_run):
        page.goto(run.report.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        page.click("#scored-cases a >> nth=0")
        assert page.locator(".overlay:visible").count() == 1
