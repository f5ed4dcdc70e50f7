"""The main invariant: nothing about a fold's model depends on the cases that test it."""

import numpy as np
import pandas as pd
import pytest
from helpers import write_bag, write_sheet

import lymph_tf
from lymph_tf.cohort.splits import Split

IDS = [f"{number:02}" for number in range(60)]
ATTENTION = {"train.epochs": 4, "model.attention": {"projection": 8, "width": 4}}


@pytest.mark.parametrize(
    ("recipe", "settings", "validation"), [("default", {}, 0), ("dlbcl-mil", ATTENTION, 20)]
)
def test_changing_a_folds_test_labels_changes_neither_its_model_nor_its_thresholds(
    recipe, settings, validation, tmp_path, monkeypatch
):
    def fold(test):
        rest = tuple(case_id for case_id in IDS if case_id not in test)
        return Split(rest[validation:], rest[:validation], tuple(test))

    # Stratified folds follow the labels, so they are held fixed here.
    folds = [fold(IDS[:12]), fold(IDS[12:24])]
    monkeypatch.setattr("lymph_tf.training.splitting.make_splits", lambda *_: folds)
    random = np.random.default_rng(0)
    for number, case_id in enumerate(IDS):
        bag = random.normal(size=(20, 6)) + random.normal(number % 2, 0.4, 6)
        write_bag(tmp_path / f"{case_id}.h5", bag)

    def trained(name, flipped):
        rows = [(c, f"{c}.h5", "ab"[(n + (c in flipped)) % 2]) for n, c in enumerate(IDS)]
        chosen = settings | {"decision.triage_class": "b", "split.folds": 2}
        sheet, cache = write_sheet(tmp_path / f"{name}.csv", rows), tmp_path / f"cache-{name}"
        return lymph_tf.train(sheet, tmp_path / name, recipe=recipe, set=chosen, cache=cache)

    runs = trained("true", ()), trained("flipped", IDS[:12])
    answers = [run.cases.query("fold == 0").drop(columns="label", errors="ignore") for run in runs]
    pd.testing.assert_frame_equal(*answers, check_exact=True)
    rules = [run.metrics["rules"] for run in runs]
    assert rules[0][0] == rules[1][0]
    assert rules[0][1] != rules[1][1]  # the other fold does learn from those cases
