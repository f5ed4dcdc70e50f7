import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from simulated import cases_table, probabilities, write_folder

import lymph_tf

CLASSES = [
    "Chronic lymphocytic leukaemia/small lymphocytic lymphoma",
    "Diffuse large B-cell lymphoma, not otherwise specified",
    "Nodular lymphocyte-predominant Hodgkin lymphoma",
    "Лимфома из клеток мантии",
    "濾胞性リンパ腫（グレード１から２）",  # noqa: RUF001
    "=1+1 <b>$x$</b> & extranodal marginal zone lymphoma",
]
TRUTH = np.arange(120) % 6


@pytest.fixture(scope="module")
def validation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("validation")
    p = probabilities(TRUTH, 1.5, np.random.default_rng(0))
    table = cases_table(p, CLASSES, called=p.max(axis=1) > 0.45)
    labels = table[["case_id"]].assign(label=np.take(CLASSES, TRUTH), sex=list("FFMM") * 30)
    labels.to_csv(folder / "labels.csv", index=False)
    return lymph_tf.evaluate(write_folder(folder / "out", table), folder / "labels.csv")


def test_a_table_with_other_ids_is_told_how_to_name_the_cases(validation, tmp_path):
    (tmp_path / "a.csv").write_text("case_id,label\nS24-1,FL\n")
    with pytest.raises(lymph_tf.InputError, match=r"'case0'.*predict MODEL .*a\.csv --slides DIR"):
        lymph_tf.evaluate(validation.folder, tmp_path / "a.csv")


def listed(page):
    return set(page.locator("#scored-cases tbody tr:visible td:first-child").all_inner_texts())


def test_every_mistake_is_reached_from_the_matrix_and_the_filter(page, validation):
    cases = validation.cases
    answer = cases[[f"p_{name}" for name in CLASSES]].to_numpy().argmax(axis=1)
    wrong = set(cases["case_id"][answer != TRUTH])
    page.goto(validation.report.as_uri())
    assert "labels.csv" in page.inner_text("main") and len(listed(page)) == 120
    reached = set()
    for link in page.locator("#confusion-all .miss a").all():
        link.dispatch_event("click")
        page.wait_for_selector(f"#shown:has-text('Showing {link.inner_text()} of 120: one cell')")
        page.wait_for_timeout(20)
        reached |= listed(page)
    assert reached == wrong
    page.select_option("#show", "wrong-calls")
    assert listed(page) == wrong & set(cases["case_id"][cases["status"] == "called"])
    page.reload()
    assert page.input_value("#show") == "wrong-calls" and listed(page) < wrong


@pytest.mark.parametrize(("medium", "width"), [("screen", 768), ("print", 700)])
def test_six_long_names_fit_a_tablet_and_a_printed_page(page, validation, medium, width):
    page.set_viewport_size({"width": width, "height": 1000})
    page.emulate_media(media=medium)
    page.goto(validation.report.as_uri())
    rightmost = "all => Math.max(...all.map(item => item.getBoundingClientRect().right))"
    assert page.locator("table, img").evaluate_all(rightmost) <= width - 10


def test_figures_are_svg_with_every_name_as_text_and_tables_hold_the_metrics(validation):
    for name in ("roc", "confusion_all"):
        figure = ElementTree.parse(validation.folder / f"figures/{name}.svg").getroot()
        text = re.sub(r"\s", "", "".join(figure.itertext()))
        assert all(label.replace(" ", "") in text for label in CLASSES)
    table, metrics = validation.table("tables/per_class_all"), validation.metrics
    assert list(table["class"]) == CLASSES
    lows = [own["auc"]["low"] for own in metrics["case"]["all"]["per_class"].values()]
    assert list(table["auc_low"]) == pytest.approx(lows)
    assert list(validation.table("tables/per_group")["group"]) == ["F", "M"]
    for path in validation.folder.glob("tables/*.csv"):
        cells = pd.read_csv(path, header=None, dtype=str, keep_default_na=False).to_numpy().flat
        assert not any(cell.startswith("=") for cell in cells)


def test_a_run_holds_its_methods_and_a_card_that_names_no_case(vote_run, sheet):
    card = (vote_run.model / "MODEL_CARD.md").read_text()
    methods = (vote_run.folder / "methods.md").read_text()
    score = vote_run.metrics["case"]["all"]["balanced_accuracy"]
    for text in (card, methods):
        assert f"{score['value']:.2f} ({score['low']:.2f}–{score['high']:.2f})" in text
        assert "15 patients" in text and "3-fold cross-validation" in text
        assert not any(case_id in text for case_id in vote_run.cases["case_id"])
        assert str(sheet.parent) not in text
        # Its encoder is a .keras file, to which the recipe's input and features do not apply.
        assert not re.search("in grey|red channel|each stage", text)


def test_every_link_of_a_run_page_leads_to_a_file(vote_run):
    links = set(re.findall(r'<a [^>]*href="([^"#]+)"', vote_run.report.read_text()))
    assert sum(link.startswith("cases/") for link in links) == 15
    assert [link for link in links if not (vote_run.report.parent / link).is_file()] == []
