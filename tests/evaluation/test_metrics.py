import numpy as np
import pytest
from sklearn import metrics as reference

from lymph_tf.evaluation.metrics import measure_performance, quality_control_grid
from lymph_tf.model.pooling.logits import softmax


def scores(truth, p, cases=None):
    cases = np.arange(len(truth)) if cases is None else cases
    return measure_performance(truth, p.argmax(axis=1), p, cases, "abc").model_dump()


def noisy(count):
    random = np.random.default_rng(0)
    truth = random.integers(0, 3, count)
    return truth, softmax(np.round(np.eye(3)[truth] + random.normal(size=(count, 3))))


def test_scores_equal_scikit_learns():
    truth, p = noisy(200)
    found, predicted = scores(truth, p), p.argmax(axis=1)
    expected = {
        "accuracy": reference.accuracy_score(truth, predicted),
        "balanced_accuracy": reference.balanced_accuracy_score(truth, predicted),
        "ppv": reference.precision_score(truth, predicted, average="macro"),
        "f1": reference.f1_score(truth, predicted, average="macro"),
        "auc": reference.roc_auc_score(truth, p, multi_class="ovr"),
        "specificity": np.mean(
            [reference.recall_score(truth != c, predicted != c) for c in range(3)]
        ),
        "npv": np.mean([reference.precision_score(truth != c, predicted != c) for c in range(3)]),
    }
    assert {name: found[name]["value"] for name in expected} == pytest.approx(expected)
    assert found["confusion_matrix"] == reference.confusion_matrix(truth, predicted).tolist()


def test_copies_of_a_tile_do_not_narrow_an_interval():
    truth, p = noisy(30)
    many = scores(truth.repeat(50), p.repeat(50, axis=0), np.arange(30).repeat(50))
    assert many["accuracy"] == pytest.approx(scores(truth, p)["accuracy"])


def test_undefined_scores_are_none_and_a_perfect_handful_is_still_doubted():
    found = scores(np.array([0, 0, 1]), np.eye(3)[[0, 0, 1]])
    assert found["per_class"]["c"]["sensitivity"]["value"] is None
    assert found["per_class"]["c"]["ppv"]["value"] is None
    assert scores(np.array([0]), np.eye(3)[[1]])["per_class"]["b"]["ppv"]["high"] > 0.5
    assert found["accuracy"]["low"] == pytest.approx(0.4385, abs=1e-3)


def test_classes_of_one_case_do_not_narrow_an_interval():
    found = scores(np.array([0, 0, 1, 2]), np.eye(3)[[0, 1, 1, 2]])["accuracy"]
    assert (found["value"], found["low"]) == pytest.approx((0.75, 0.3006), abs=1e-3)


def test_the_quality_control_grid_equals_a_hand_worked_example():
    first_class = [[0.95, 0.85, 0.45], [0.45, 0.35, 0.75], [0.05, 0.15, 0.25], [0.65, 0.05]]
    tiles = [np.column_stack([p, 1 - np.array(p)]) for p in first_class]
    grid = {
        (cell.pop("patch_threshold"), cell.pop("case_threshold")): tuple(cell.values())
        for cell in map(dict, quality_control_grid(tiles, np.array([0, 0, 1, 1])))
    }
    assert len(grid) == 25
    # Patches withheld, cases withheld, and balanced accuracy.
    assert grid[0.5, 0.5] == pytest.approx((0, 1 / 4, 0.75))  # case 2 is wrong, case 4 tied
    assert grid[0.5, 0.7] == (0, 3 / 4, None)  # only case 3 passes
    assert grid[0.6, 0.9] == pytest.approx((2 / 11, 2 / 4, 1))  # cases 2 and 4 are tied
    assert grid[0.7, 0.9] == pytest.approx((4 / 11, 0, 1))
    assert grid[0.9, 0.5] == pytest.approx((8 / 11, 1 / 4, 1))  # case 2 has no tile left
