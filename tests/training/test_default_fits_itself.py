"""The default recipe on synthetic feature files, each cohort with one known difficulty."""

import json

import numpy as np
import pytest
from helpers import write_bag, write_sheet
from sklearn.metrics import roc_auc_score

import lymph_tf

HEADER = ("case_id", "path", "label", "site")


def sheet_of(folder, bags, labels, sites=None):
    folder.mkdir()
    rows = [
        (
            f"{folder.name}{n}",
            write_bag(folder / f"{n}.h5", bag),
            "abcd"[label],
            sites[n] if sites else "",
        )
        for n, (bag, label) in enumerate(zip(bags, labels, strict=True))
    ]
    return write_sheet(folder / "cases.csv", rows, HEADER)


def train_and_predict(tmp_path, draw, cases, spoil=lambda bags: None):
    """Train on `cases` cases from `draw(label)`, and predict as many new ones."""
    labels = np.arange(cases) % 2
    bags = [draw(label) for label in labels]
    spoil(bags)
    sheet = sheet_of(tmp_path / "old", bags, labels)
    run = lymph_tf.train(sheet, tmp_path / "run", set={"split.folds": 1, "split.test": 0.07})
    new = sheet_of(tmp_path / "new", map(draw, labels), labels)
    return run, lymph_tf.predict(run.model, new, tmp_path / "out").cases, labels


def rule_of(run):
    return json.loads((run.model / "manifest.json").read_text())["rule"]


def test_it_pools_the_top_tiles_when_the_disease_fills_a_tenth(tmp_path):
    random = np.random.default_rng(0)

    def draw(label):
        bag = random.normal(size=(100, 16)) + random.normal(0, 0.3, 16)
        bag[:10, :4] += 2.5 * label
        return bag

    run, cases, labels = train_and_predict(tmp_path, draw, 60)
    assert rule_of(run)["pooling"] == "top"
    assert np.mean(cases["leading"] == np.take(["a", "b"], labels)) >= 0.9


def test_it_copes_with_wide_features_and_an_offset_for_each_patient(tmp_path):
    random = np.random.default_rng(0)

    def draw(label):
        return random.normal(0, 0.3, (8, 600)) + random.normal(0.25 * label, 1, 600)

    run, cases, labels = train_and_predict(tmp_path, draw, 40)
    assert roc_auc_score(labels, cases["p_b"]) > 0.95
    assert set(rule_of(run)["chosen"]) == {"site_weight", "tile_weight", "shrinkage"}


@pytest.fixture(scope="module")
def clear(tmp_path_factory):
    """A model of two classes that lie well apart, with one file at 1,000 times the scale."""
    random = np.random.default_rng(0)

    def draw(label, tiles=30):
        return random.normal(size=(tiles, 12)) + 2 * np.eye(12)[label]

    def spoil(bags):
        bags[0] *= 1000

    return *train_and_predict(tmp_path_factory.mktemp("clear"), draw, 40, spoil), draw


def test_one_badly_scaled_file_is_named_and_does_not_take_the_model_over(clear):
    run, cases, labels, _ = clear
    assert cases["leading"].tolist() == np.take(["a", "b"], labels).tolist()
    assert (cases["status"] == "called").mean() > 0.9 and (cases["error_bound"] < 0.1).all()
    assert "old0&#39; was not trained on" in run.report.read_text()


def test_foreign_tiles_are_set_aside_and_odd_slides_send_the_case_to_review(clear, tmp_path):
    run, _, _, draw = clear
    foreign = draw(0, 20) + 7 * (np.eye(12)[1] + np.eye(12)[5])  # which would speak loudly for b
    slides = {
        "beside": [np.vstack([draw(0, 40), foreign])],
        "transformed": [draw(0, 200), draw(1, 20)],
        "other organ": [draw(0, 200), foreign],
        "zeros": [np.zeros((30, 12))],
        "overflowing": [draw(0) * 1e37],
        "alike": [draw(1), draw(1)],
    }
    rows = [
        (name, write_bag(tmp_path / f"{name}{n}.h5", bag), "")
        for name, bags in slides.items()
        for n, bag in enumerate(bags)
    ]
    found = lymph_tf.predict(run.model, write_sheet(tmp_path / "a.csv", rows), tmp_path / "out")
    cases = found.cases.set_index("case_id")
    assert cases.loc[["beside", "alike"], "prediction"].tolist() == ["a", "b"]
    assert cases.loc["beside", "familiar_share"] == pytest.approx(2 / 3, abs=0.02)
    assert not found.tiles.query("case_id == 'beside'")["familiar"][40:].any()
    assert cases.loc["transformed", "reason"] == "slides disagree"
    assert cases.loc["other organ", "reason"] == "an unfamiliar slide"
    for name in ("zeros", "overflowing"):
        assert "unfamiliar tissue" in cases.loc[name, "reason"]
        assert cases.loc[name, "p_a"] + cases.loc[name, "p_b"] == pytest.approx(1)
    transformed = found.table("slide_scores").query("case_id == 'transformed'")
    assert transformed["leading"].tolist() == ["a", "b"]


def test_a_site_that_gives_the_label_away_scores_well_only_by_patient(tmp_path):
    random, sites = np.random.default_rng(0), np.arange(96) // 8
    bags = random.normal(size=(96, 6, 30)) + random.normal(0, 2, (12, 1, 30))[sites]
    sheet = sheet_of(tmp_path / "old", bags, sites % 2, [f"lab{site}" for site in sites])
    run = lymph_tf.train(sheet, tmp_path / "run")
    site_of = run.splits["case_id"].str[3:].astype(int) // 8
    assert run.splits.groupby(["fold", site_of])["set"].nunique().max() == 1
    assert run.metrics["case"]["all"]["auc"]["value"] < 0.75
    assert run.metrics["by_patient"]["auc"]["value"] > 0.9
    assert "calls nothing" in rule_of(run)["no_calls"] and set(run.cases["status"]) == {"review"}
    assert set(run.cases["leading"]) <= {"a", "b"} and set(run.cases["label"]) == {"a", "b"}


def test_a_class_that_is_one_site_is_never_called(tmp_path):
    labels = np.arange(40) % 2
    bags = np.random.default_rng(0).normal(size=(40, 6, 4)) + 5 * labels[:, None, None]
    sheet = sheet_of(tmp_path / "old", bags, labels, [f"lab{label}" for label in labels])
    run = lymph_tf.train(sheet, tmp_path / "run", set={"split.folds": 1})
    assert "may have learned the site" in rule_of(run)["no_calls"]
    assert "cannot be kept apart" in run.report.read_text()
