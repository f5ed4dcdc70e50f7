import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from simulated import probabilities
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

from lymph_tf.evaluation.calibration import measure_calibration
from lymph_tf.evaluation.metrics import Classified, measure_performance
from lymph_tf.evaluation.quality_control import quality_control_grid


def classified(truth, p, case=None):
    return Classified(truth, p.argmax(axis=1), p, np.arange(len(truth)) if case is None else case)


def scores(truth, p, case=None):
    return measure_performance(classified(truth, p, case), "abc"[: p.shape[1]], np.unique(truth))


def noisy(count):
    random = np.random.default_rng(0)
    truth = random.integers(0, 3, count)
    return truth, softmax(np.round(np.eye(3)[truth] + random.normal(size=(count, 3))), axis=1)


def test_scores_equal_scikit_learns():
    truth, p = noisy(200)
    found, predicted = scores(truth, p).model_dump(), p.argmax(axis=1)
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


def test_a_share_of_cases_has_the_exact_binomial_interval():
    truth, p = noisy(40)
    found = scores(truth, p).accuracy
    exact = stats.binomtest(int((p.argmax(axis=1) == truth).sum()), 40).proportion_ci()
    assert (found.low, found.high) == pytest.approx((exact.low, exact.high))


def test_one_right_call_says_almost_nothing_about_the_ppv():
    truth, answers = np.repeat([0, 1], 8), np.array([0] + [1] * 15)
    found = scores(truth, np.eye(2)[answers]).per_class["a"].ppv
    assert (found.value, found.low, found.high) == pytest.approx((1, 0.025, 1))


def test_copies_of_a_tile_do_not_narrow_an_interval():
    truth, p = noisy(30)
    many = scores(truth.repeat(50), p.repeat(50, axis=0), np.arange(30).repeat(50))
    for measure in ("accuracy", "balanced_accuracy", "auc"):
        assert dict(dict(many)[measure]) == pytest.approx(dict(dict(scores(truth, p))[measure]))


def test_undefined_scores_are_none():
    found = scores(np.array([0, 0, 1]), np.eye(3)[[0, 0, 1]])
    assert found.per_class["c"].sensitivity.value is None
    assert found.per_class["c"].ppv.value is None
    assert found.balanced_accuracy.value == 1


@pytest.mark.parametrize("sizes", [(6, 6), (6, 60)])
@pytest.mark.parametrize("shift", [0.5, 1.5, 2.5])
def test_intervals_cover_the_truth_with_six_cases_in_a_class(sizes, shift):
    random, truth = np.random.default_rng(0), np.repeat([0, 1], sizes)
    # The difference of two logits is normal with a variance of 2, which gives both true values.
    true_accuracy, true_auc = stats.norm.cdf(shift / np.sqrt(2)), stats.norm.cdf(shift)
    covered = []
    for _ in range(600):
        rows = classified(truth, probabilities(truth, shift, random))
        balanced, auc = rows.balanced_accuracy([0, 1]).estimate(), rows.auc([0, 1]).estimate()
        covered.append(
            (balanced.low <= true_accuracy <= balanced.high, auc.low <= true_auc <= auc.high)
        )
    assert np.mean(covered, axis=0).min() >= 0.935  # 0.95, less the noise of 600 draws


def test_intervals_of_many_cases_are_no_wider_than_they_need_be():
    random, truth = np.random.default_rng(0), np.repeat([0, 1, 2], 200)
    areas = [classified(truth, probabilities(truth, 1, random)).auc([0, 1, 2]) for _ in range(200)]
    found = areas[0].estimate()
    spread = 2 * 1.96 * np.std([area.value for area in areas])
    assert found.high - found.low == pytest.approx(spread, rel=0.25)


@pytest.mark.parametrize("classes", [2, 3])
def test_brier_score_and_calibration_slope_equal_scikit_learns(classes):
    truth = np.arange(3000) % classes
    p = probabilities(truth, 1, np.random.default_rng(0))
    found = measure_calibration(classified(truth, p), "abc"[:classes])
    assert found.brier.value == pytest.approx(reference.brier_score_loss(truth, p))
    fit = LogisticRegression(C=1e9, tol=1e-9).fit(stats.logistic.ppf(p[:, :1]), truth == 0)
    assert found.slope_per_class["a"].value == pytest.approx(fit.coef_[0, 0], abs=1e-4)
    assert found.slope.value == pytest.approx(1, abs=0.1)  # a shift of 1 is calibrated
    too_sure = measure_calibration(classified(truth, softmax(2 * np.log(p), 1)), "abc"[:classes])
    assert too_sure.slope.value == pytest.approx(found.slope.value / 2)


@pytest.mark.parametrize("first", [[0.9, 0.8, 0.2, 0.1], [1, 1, 0, 0], [0.5] * 4])
def test_the_slope_is_undefined_for_separated_or_constant_probabilities(first):
    p = np.column_stack([first, 1 - np.array(first)])
    assert measure_calibration(classified(np.array([0, 0, 1, 1]), p), "ab").slope.value is None


def test_the_quality_control_grid_equals_a_hand_worked_example():
    first = np.array([0.95, 0.85, 0.45, 0.45, 0.35, 0.75, 0.05, 0.15, 0.25, 0.65, 0.05])
    tiles, case = np.column_stack([first, 1 - first]), np.repeat(range(4), [3, 3, 3, 2])
    grid = {
        (cell.pop("patch_threshold"), cell.pop("case_threshold")): tuple(cell.values())
        for cell in map(dict, quality_control_grid(tiles, case, np.array([0, 0, 1, 1])))
    }
    assert len(grid) == 25
    # Patches withheld, cases withheld, and balanced accuracy.
    assert grid[0.5, 0.5] == pytest.approx((0, 1 / 4, 0.75))  # case 2 is wrong, case 4 tied
    assert grid[0.5, 0.7] == (0, 3 / 4, None)  # only case 3 passes
    assert grid[0.6, 0.9] == pytest.approx((2 / 11, 2 / 4, 1))  # cases 2 and 4 are tied
    assert grid[0.7, 0.9] == pytest.approx((4 / 11, 0, 1))
    assert grid[0.9, 0.5] == pytest.approx((8 / 11, 1 / 4, 1))  # case 2 has no tile left
