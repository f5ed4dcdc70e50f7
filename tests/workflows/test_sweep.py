"""Choosing among variants of a recipe, on synthetic feature files."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import cli, write_bag, write_sheet

import lymph_tf
from lymph_tf.cli.options import arms_of

TWO_FOLDS = {"split.folds": 2, "model.pooling": "mean"}
ARMS = {"one tile": {"train.max_tiles_per_case": 1}, "all tiles": {}}


def cohort(folder, altered=()):
    """Twenty cases whose single tiles say little. Those in `altered` get other features."""
    folder.mkdir()
    rows = []
    for number in range(20):
        case_id, random = f"case{number}", np.random.default_rng(number)
        features = 3 + random.normal(size=(60, 8)) + 0.7 * (number % 2) * np.eye(8)[0]
        if case_id in altered:
            features = features[:, ::-1]
        rows.append((case_id, write_bag(folder / f"{case_id}.h5", features), "ab"[number % 2]))
    return write_sheet(folder / "cases.csv", rows)


def test_the_command_sweeps_the_default_recipe(tmp_path):
    sheet, out = cohort(tmp_path / "files"), tmp_path / "out"
    vary = "train.max_tiles_per_case=1,60"
    done = cli("sweep", sheet, "-o", out, "--vary", vary, "--set", "split.folds=2")
    assert done.returncode == 0, done.stderr
    arms = pd.read_csv(out / "sweep.csv")
    assert arms["arm"][0].endswith("=60") and arms["folds_won"].tolist() == [2, 0]
    assert lymph_tf.load_recipe(out / "best/recipe.yaml").train.max_tiles_per_case == 60
    metrics = json.loads((out / "best/metrics.json").read_text())
    assert metrics["case"]["all"]["auc"]["value"] > 0.9
    assert "best of 2 variants" in (out / "best/methods.md").read_text()


def test_each_fold_is_tested_with_the_arm_that_its_own_training_cases_chose(tmp_path, monkeypatch):
    """The arms' scores are set by hand, so that the folds disagree."""

    def scores(cohort, space):
        by_fold = {1: (0.9, 0.5), 1000: (0.6, 0.9)}[cohort.plan.recipe.train.max_tiles_per_case]
        return [{"validation_accuracy": own, "validation_loss": 1} for own in by_fold]

    monkeypatch.setattr("lymph_tf.training.arms._case_scores", scores)
    sheet = cohort(tmp_path / "files")
    done = lymph_tf.sweep(sheet, ARMS, tmp_path / "out", set=TWO_FOLDS)
    assert done.arms["arm"].tolist() == ["all tiles", "one tile"]
    loser = lymph_tf.train(sheet, tmp_path / "loser", set=TWO_FOLDS | ARMS["one tile"]).cases
    is_same = done.best.cases["p_a"] == loser["p_a"]
    assert is_same.tolist() == (loser["fold"] == 0).tolist()


def test_test_cases_have_no_say_in_the_choice(tmp_path):
    one = TWO_FOLDS | {"split.folds": 1}
    first = lymph_tf.sweep(cohort(tmp_path / "a"), ARMS, tmp_path / "first", set=one)
    sheet = cohort(tmp_path / "b", set(first.best.cases["case_id"]))
    second = lymph_tf.sweep(sheet, ARMS, tmp_path / "second", set=one)
    assert first.arms.equals(second.arms)
    assert first.best.cases["p_a"].tolist() != second.best.cases["p_a"].tolist()


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"seed": 1}, "different test cases"),
        ({"model.backbone": "resnet18"}, "would never run"),
        ({"model.pooling": "attention"}, "different tables"),
    ],
)
def test_arms_that_cannot_be_compared_are_refused(arm, message, tmp_path):
    with pytest.raises(lymph_tf.InputError, match=message):
        lymph_tf.sweep(cohort(tmp_path / "files"), {"a": {}, "b": arm}, tmp_path / "out")


def test_varied_keys_make_a_grid():
    assert list(arms_of(["a=1, 2", "b=x,y"]).values()) == [
        ["a=1", "b=x"],
        ["a=1", "b=y"],
        ["a=2", "b=x"],
        ["a=2", "b=y"],
    ]
    with pytest.raises(lymph_tf.InputError, match="KEY=A,B"):
        arms_of(["model.backbone"])
