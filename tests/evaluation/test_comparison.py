import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from simulated import cases_table, probabilities, write_folder
from sklearn.metrics import roc_auc_score

import lymph_tf
from lymph_tf.cohort.cases import Case
from lymph_tf.evaluation.comparison import Contender, compare_runs
from lymph_tf.evaluation.inputs import Answers
from lymph_tf.evaluation.predictions import Predictions

CLASSES = ["a", "b"]
TRUTH, FOLD = np.arange(60) % 2, np.arange(60) % 5
LABELS = np.take(CLASSES, TRUTH)


def cross_validated(shift, random):
    """Nearest class means on fresh synthetic features, so that the luck of training counts."""
    features = random.normal(size=(60, 16))
    features[:, :2] += shift * np.eye(2)[TRUTH]
    p = np.zeros((60, 2))
    for fold in range(5):
        means = np.array([features[(fold != FOLD) & (c == TRUTH)].mean(axis=0) for c in (0, 1)])
        p[fold == FOLD] = softmax(features[fold == FOLD] @ means.T - (means**2).sum(1) / 2, axis=1)
    return cases_table(p, CLASSES, fold=FOLD, label=LABELS)


def contender(name, table, **facts):
    cases = [Case(f"case{number}", (), label) for number, label in enumerate(LABELS)]
    return Contender(
        name, Predictions.join(Answers(table, pd.DataFrame(), CLASSES), cases), **facts
    )


@pytest.mark.parametrize("shift", [0, 0.8])
def test_equally_good_models_rarely_have_a_winner(shift):
    random = np.random.default_rng(0)
    winners = [
        compare_runs([contender(name, cross_validated(shift, random)) for name in "xy"]).winner
        for _ in range(200)
    ]
    assert 200 - winners.count(None) <= 14


def test_a_clearly_better_run_wins_on_the_shared_cases(tmp_path):
    random = np.random.default_rng(0)
    tables = {"weak": cross_validated(0.3, random), "strong": cross_validated(2.5, random)[:50]}
    runs = [write_folder(tmp_path / name / "run", t[::-1]) for name, t in tables.items()]
    comparison = lymph_tf.compare(runs, tmp_path / "out")
    assert comparison.winner == "strong/run"
    assert (
        "strong/run is better than weak/run, on 50 shared cases." in comparison.report.read_text()
    )
    row = comparison.differences.set_index("measure").loc["auc"]
    weak, strong = (roc_auc_score(TRUTH[:50], table["p_b"][:50]) for table in tables.values())
    assert row["low"] < row["difference"] == pytest.approx(weak - strong) and row["high"] < 0


def test_validated_batches_are_compared_and_unlabelled_ones_are_refused(tmp_path):
    random = np.random.default_rng(0)
    tables = [cases_table(probabilities(TRUTH, shift, random), CLASSES) for shift in (3, 0)]
    batches = [write_folder(tmp_path / name, t) for name, t in zip("xy", tables, strict=True)]
    with pytest.raises(lymph_tf.InputError, match="holds no labels"):
        lymph_tf.compare(batches, tmp_path / "out")
    tables[0][["case_id"]].assign(label=LABELS).to_csv(tmp_path / "labels.csv", index=False)
    for batch in batches:
        lymph_tf.evaluate(batch, tmp_path / "labels.csv")
    assert lymph_tf.compare(batches, tmp_path / "out").winner == "x"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.rename(columns={"p_b": "p_c"}), "same classes"),
        (lambda table: table.assign(label=LABELS[::-1]), "labels 60 cases otherwise"),
        (lambda table: table.assign(case_id=table["case_id"] + "x"), "share 0 scored test cases"),
        (lambda table: table[["case_id"]], "holds no predictions"),
    ],
)
def test_runs_that_cannot_be_compared_are_refused(change, message, tmp_path):
    table = cross_validated(1, np.random.default_rng(0))
    runs = [write_folder(tmp_path / "x", table), write_folder(tmp_path / "y", change(table))]
    with pytest.raises(lymph_tf.InputError, match=message):
        lymph_tf.compare(runs, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("facts", "message"), [({"leaks": True}, "leaks"), ({"by_site": True}, "unseen sites")]
)
def test_an_easier_test_is_refused(facts, message):
    table = cross_validated(1, np.random.default_rng(0))
    with pytest.raises(lymph_tf.InputError, match=message):
        compare_runs([contender("x", table, by_site=False), contender("y", table, **facts)])
