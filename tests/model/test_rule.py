import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from lymph_tf.model.decision import needs_triage, reasons_for_review
from lymph_tf.model.familiarity import fit_familiarity
from lymph_tf.model.linear import Moments, solve
from lymph_tf.model.pooling import pool
from lymph_tf.model.rule import Rule
from lymph_tf.model.thresholds import fit_rule
from lymph_tf.settings.schema import DecisionSettings

TWO = Rule(pooling="vote", reported_as={"a": "a", "b": "b"})


def test_classes_are_merged_before_the_patch_threshold():
    rule = Rule(pooling="vote", reported_as={"x": "LN", "y": "LN", "z": "SLL"}, patch_threshold=0.6)
    pooled = pool(
        np.log([[0.3, 0.3, 0.4], [0.25, 0.2, 0.55], [0.1, 0.1, 0.8], [0.8, 0.1, 0.1]]), rule
    )
    assert pooled.support == pytest.approx([2 / 3, 1 / 3])
    assert pooled.probabilities == pytest.approx([0.5375, 0.4625])


def test_every_reason_is_given_and_a_tie_is_never_called():
    tied = pool(np.log([[0.9, 0.1], [0.4, 0.6]]), TWO)
    assert reasons_for_review(tied, 0, TWO) == ["low confidence"]
    strict = TWO.changed(min_tiles=3, max_strangeness=1.0)
    assert reasons_for_review(tied, 2, strict) == [
        "unfamiliar tissue",
        "too little tissue",
        "low confidence",
    ]
    assert reasons_for_review(pool(np.log([[0.9, 0.1]] * 3), strict), 0.5, strict) == []


def overconfident(count, seed):
    random = np.random.default_rng(seed)
    truth = random.integers(0, 2, count)
    evidence = random.normal(2 * truth - 1, np.sqrt(2))  # so that it is the true log odds
    return [np.array([[0, 3 * value]]) for value in evidence], truth


def test_temperature_undoes_overconfidence_but_a_handful_cannot_sharpen_much():
    assert fit_rule(TWO, DecisionSettings(), *overconfident(400, 0)).temperature == pytest.approx(
        3, rel=0.25
    )
    handful = fit_rule(TWO, DecisionSettings(), [np.eye(2)[:1], np.eye(2)[1:]], np.arange(2))
    assert handful.temperature > 0.7 and handful.case_threshold == 0.6


def test_a_model_that_always_gives_one_answer_calls_nothing():
    outputs = [np.array([[0.1, 0.0]])] * 4
    rule = fit_rule(TWO, DecisionSettings(), outputs, np.array([0, 0, 0, 1]))
    assert reasons_for_review(pool(outputs[0], rule), 0, rule) == ["low confidence"]


def test_the_threshold_search_takes_the_lowest_that_leaves_out_the_wrong_cases():
    def case(votes_for_a):
        return np.eye(2)[[0] * votes_for_a + [1] * (20 - votes_for_a)]

    # Right at shares of 0.9 and 0.75, and wrong at 0.65: 0.7 is the lowest that calls no error.
    outputs = [case(votes) for votes in (18, 15, 7, 2, 5, 13) for _ in range(5)]
    rule = fit_rule(TWO, DecisionSettings(), outputs, np.repeat([0, 1], 15))
    assert rule.case_threshold == 0.7


def test_triage_reaches_its_sensitivity_on_new_cases():
    rule = Rule(pooling="attention", reported_as=TWO.reported_as, triage_class="b")
    (fitting, truth), (new, new_truth) = overconfident(400, 1), overconfident(2000, 2)
    rule = fit_rule(
        rule, DecisionSettings(triage_sensitivity=0.9), [np.hstack([o, o]) for o in fitting], truth
    )
    flagged = np.array([needs_triage(pool(np.hstack([o, o]), rule), rule) for o in new])
    assert 0.86 < flagged[new_truth == 1].mean() < 0.95


def test_the_linear_vote_equals_scikit_learns_ridge():
    random = np.random.default_rng(0)
    cases = [
        (random.normal(n % 3, (1, 5, 0.2, 1), (20 + n, 4)), n % 3, 1 + n / 4) for n in range(9)
    ]
    kernel, bias = solve(Moments.of(cases[:4], 3, 4) + Moments.of(cases[4:], 3, 4), 0.3, False)
    x = np.vstack([case[0] for case in cases])
    y, w = (np.concatenate([[case[i]] * len(case[0]) for case in cases]) for i in (1, 2))
    z = StandardScaler().fit(x, sample_weight=w).transform(x)
    expected = Ridge(0.3 * w.sum()).fit(z, np.eye(3)[y], w).predict(z)
    assert x @ kernel + bias == pytest.approx(6 * expected)


@pytest.mark.parametrize("cases", [2, 30])
def test_familiarity_passes_like_cases_and_stops_others(cases):
    random = np.random.default_rng(0)
    like, unlike = random.normal(size=(2, 6, 64))

    def case(mixing):
        return (random.normal(size=(60, 6)) @ mixing + random.normal(0, 0.3, (60, 64))).astype("f4")

    reference, limit = fit_familiarity([case(like) for _ in range(cases)], [])
    assert max(reference.strangeness(case(like)) for _ in range(20)) < limit
    assert reference.strangeness(case(unlike)) > limit
