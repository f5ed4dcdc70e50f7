import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from lymph_tf.model.bound import upper_bound
from lymph_tf.model.decision import differential, needs_triage
from lymph_tf.model.pooling import POOLINGS, pool
from lymph_tf.model.rule import Rule
from lymph_tf.model.thresholds import HeldOut, HeldOutCase, fit_rule
from lymph_tf.settings.schema import DecisionSettings

TWO = Rule(pooling="vote", reported_as={"a": "a", "b": "b"})
MEAN = TWO.changed(pooling="mean")


def fitted(rule, outputs, labels, sites=None, **settings):
    cases = [
        HeldOutCase(own, np.zeros(len(own)), label, sites[number] if sites else "")
        for number, (own, label) in enumerate(zip(outputs, labels, strict=True))
    ]
    held_out = HeldOut(cases, np.full(len(cases), 1 / len(cases)), len(cases), bool(sites))
    return fit_rule(rule, DecisionSettings(**settings), held_out)


def overconfident(count, seed, strength=1.0):
    random = np.random.default_rng(seed)
    labels = random.integers(0, 2, count)
    log_odds = random.normal(strength * (2 * labels - 1), np.sqrt(2 * strength))
    return [np.array([[0, 3 * value]]) for value in log_odds], labels


def votes(for_a, of=20):
    return np.eye(2)[[0] * for_a + [1] * (of - for_a)]


@pytest.mark.parametrize(("wrong", "calls"), [(0, 22), (3, 50), (40, 41)])
def test_the_bound_is_scipys_exact_one(wrong, calls):
    exact = stats.binomtest(wrong, calls, alternative="less").proportion_ci(0.9).high
    assert upper_bound(np.array(wrong), np.array(calls)) == pytest.approx(exact)


def test_temperature_undoes_overconfidence_but_a_handful_cannot_sharpen_much():
    assert fitted(TWO, *overconfident(400, 0)).temperature == pytest.approx(3, rel=0.25)
    assert fitted(TWO, [np.eye(2)[:1], np.eye(2)[1:]], [0, 1]).temperature > 0.7


def test_the_means_calibration_is_scikit_learns_logistic_regression():
    outputs, labels = overconfident(600, 0)
    rule, scores = fitted(MEAN, outputs, labels), np.vstack(outputs)[:, 1:]
    expected = LogisticRegression(C=1e6).fit(scores, labels).predict_proba(scores)
    found = np.array([pool(own, rule).probabilities for own in outputs])
    assert found == pytest.approx(expected, abs=0.01)


def test_the_threshold_is_the_lowest_whose_bound_holds():
    # Forty are right at shares of 0.9 and 0.75, and ten are wrong at 0.65.
    outputs = [votes(n) for n in (18, 18, 15, 15, 7, 2, 2, 5, 5, 13) for _ in range(5)]
    labels = np.repeat([0, 1], 25)
    rule = fitted(TWO, outputs, labels)
    assert (rule.case_threshold, rule.bound.calls, rule.bound.wrong) == (0.66, 40, 0)
    assert rule.bound.upper == pytest.approx(1 - 0.1 ** (1 / 40)) and rule.makes_calls
    assert fitted(TWO, outputs, labels, max_error=0.3).bound.calls == 50


def test_the_patch_threshold_is_the_one_that_lets_most_cases_be_called():
    # Three sure tiles are right, and four at 0.73 are wrong.
    case = np.log([[0.95, 0.05]] * 3 + [[0.27, 0.73]] * 4)
    outputs, labels = [case] * 15 + [case[:, ::-1]] * 15, np.repeat([0, 1], 15)
    rule = fitted(TWO, outputs, labels, patch_threshold="auto", calibrate=False)
    assert (rule.patch_threshold, rule.bound.calls) == (0.8, 30)


def test_twenty_two_right_cases_earn_calls_and_fewer_are_told_how_many_more_to_add():
    def with_cases(count):
        return fitted(TWO, [votes(20 * (1 - n % 2)) for n in range(count)], np.arange(count) % 2)

    assert with_cases(22).makes_calls and not with_cases(21).makes_calls
    assert "about 12 more cases" in with_cases(12).no_calls


def test_always_naming_the_common_class_earns_no_call():
    rule = fitted(TWO, [votes(20)] * 200, [0] * 195 + [1] * 5)
    assert "better than chance" in rule.no_calls and "stronger signal" in rule.no_calls


def test_errors_that_cluster_in_a_site_count_for_more_than_scattered_ones():
    labels = np.arange(200) % 2
    outputs = [votes(20 * (label if n < 10 else 1 - label)) for n, label in enumerate(labels)]
    scattered = fitted(TWO, outputs, labels, [str(n % 20) for n in range(200)])
    clustered = fitted(TWO, outputs, labels, [str(n // 10) for n in range(200)])
    assert scattered.makes_calls and not clustered.makes_calls


def test_a_threshold_set_by_hand_is_used_and_marked_as_having_no_bound():
    rule = fitted(TWO, [votes(20), votes(0)] * 2, [0, 1] * 2, case_threshold=0.7)
    assert rule.makes_calls and rule.case_threshold == 0.7 and "no bound" in rule.promise


def test_new_cases_stay_within_the_bound_and_the_differential_holds_nine_in_ten():
    rule, (new, labels) = fitted(MEAN, *overconfident(400, 1, 1.5)), overconfident(3000, 2, 1.5)
    pooled = [pool(own, rule) for own in new]
    called = np.array([own.support.max() >= rule.case_threshold for own in pooled])
    wrong = np.array([own.winner for own in pooled]) != labels
    assert called.mean() > 0.4 and wrong[called].mean() < 0.1 < wrong.mean()
    held = [
        "ab"[label] in differential(own, rule) for own, label in zip(pooled, labels, strict=True)
    ]
    assert 0.89 < np.mean(held) < 0.96


def test_easy_held_out_cases_do_not_rule_out_the_runner_up_of_a_near_tie():
    labels = np.arange(40) % 2
    rule = fitted(MEAN, [9 * np.eye(2)[[label]] for label in labels], labels)
    assert differential(pool(np.array([[0.01, 0]]), rule), rule) == ["a", "b"]
    assert differential(pool(np.array([[9.0, 0]]), rule), rule) == ["a"]


def test_a_handful_of_cases_is_not_blamed_on_a_weak_signal():
    rule = fitted(TWO, [votes(11), votes(9), votes(11)], [0, 1, 0])
    assert "too few to say how many" in rule.no_calls


def test_triage_reaches_its_sensitivity_on_new_cases():
    (fitting, labels), (new, new_labels) = overconfident(400, 1), overconfident(2000, 2)
    rule = fitted(MEAN.changed(triage_class="b"), fitting, labels, triage_sensitivity=0.9)
    flagged = np.array([needs_triage(pool(own, rule), rule) for own in new])
    assert 0.86 < flagged[new_labels == 1].mean() < 0.95


def test_the_bound_counts_only_the_calls_that_triage_lets_stand():
    # Triage stops the fifty right calls at 0.8, which leaves five wrong among thirty.
    outputs = [votes(n) for n in [16] * 50 + [0] * 29 + [16]]
    labels = [0] * 55 + [1] * 25
    assert fitted(TWO, outputs, labels, max_error=0.15).makes_calls
    assert not fitted(TWO.changed(triage_class="b"), outputs, labels, max_error=0.15).makes_calls


@pytest.mark.parametrize("name", ["mean", "top"])
def test_a_sample_can_settle_a_case_although_calibration_is_off(name):
    random, labels = np.random.default_rng(0), np.arange(30) % 2
    outputs = [random.normal(5 * np.eye(2)[label], 1, (400, 2)) for label in labels]
    rule = fitted(TWO.changed(pooling=name), outputs, labels, calibrate=False)
    assert rule.gain is None and POOLINGS[name].is_settled(outputs[0], 10_000, rule)
