import shutil

import pytest
from helpers import write_sheet
from playwright.sync_api import sync_playwright

import lymph_tf

HOSTILE = ['<img src=x onerror="console.error(1)">', "=1+1", "../../escape", "007"]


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


@pytest.fixture
def batch(vote_run, new, tmp_path):
    sheet = write_sheet(
        tmp_path / "a.csv", zip(HOSTILE, sorted(new.iterdir()), strict=True), ("case_id", "path")
    )
    return lymph_tf.predict(vote_run.model, sheet, tmp_path / "out")


def test_the_table_puts_review_first_sorts_filters_and_keeps_text_as_text(page, batch):
    def column(number):
        return page.locator(f"#cases tbody tr:visible td:nth-child({number})").all_inner_texts()

    page.goto(batch.report.as_uri())
    assert column(2) == ["review", "called", "called", "called"] and sorted(column(1)) == sorted(
        HOSTILE
    )
    for descending in (False, True):
        page.click("th:text-is('follicular')")
        shares = [int(text[:-1]) for text in column(6)]
        assert shares == sorted(shares, reverse=descending) and len(set(shares)) > 1
    page.fill("#filter", "escape")
    page.click("#cases a:visible")
    assert page.inner_text("h1") == "Case ../../escape"
    assert (
        batch.cases["case_id"].tolist() == HOSTILE
        and "\n'=1+1," in (batch.folder / "cases.csv").read_text()
    )


def test_the_overview_zooms_and_its_overlay_toggles_and_fades(page, batch):
    page.goto(next(batch.folder.glob("report/cases/007*")).as_uri())
    picture, shown = page.locator(".stack img").first, page.locator(".overlay:visible")
    width, scale = picture.bounding_box()["width"], page.inner_text(".scale")
    page.click("[aria-label='Zoom in']")
    assert (
        picture.bounding_box()["width"] == pytest.approx(2 * width)
        and page.inner_text(".scale") != scale
    )
    page.click("text=Fit")
    assert picture.bounding_box()["width"] == pytest.approx(width)
    page.select_option("#layer", "heat1")
    page.fill("#fade", "80")
    assert shown.get_attribute("data-layer") == "heat1"
    assert shown.evaluate("image => getComputedStyle(image).opacity") == "0.8"
    page.uncheck("#overlay")
    assert shown.count() == 0
    page.emulate_media(media="print")
    assert not page.is_visible(".controls") and "research use only" in page.inner_text("header")


def test_training_pages_show_their_figures(page, tuned_run, attention_run):
    for run in (tuned_run, attention_run):
        page.goto(run.report.as_uri())
        assert (
            page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 2
        )
        page.click("#cases a >> nth=0")
        assert page.locator(".overlay:visible").count() == 1
