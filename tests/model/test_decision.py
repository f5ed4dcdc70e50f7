import numpy as np
import pytest

from lymph_tf.model.decision import differential, form_opinion, objection, reasons_for_review
from lymph_tf.model.pooling import POOLINGS, pool
from lymph_tf.model.rule import Rule

TWO = Rule(pooling="vote", reported_as={"a": "a", "b": "b"})


def opinion(probabilities, rule, distances=0.0):
    return form_opinion(np.log(probabilities), np.zeros(len(probabilities)) + distances, rule)


def test_classes_are_merged_before_the_patch_threshold():
    rule = Rule(pooling="vote", reported_as={"x": "LN", "y": "LN", "z": "SLL"}, patch_threshold=0.6)
    tiles = [[0.3, 0.3, 0.4], [0.25, 0.2, 0.55], [0.1, 0.1, 0.8], [0.8, 0.1, 0.1]]
    pooled = pool(np.log(tiles), rule)
    assert pooled.support == pytest.approx([2 / 3, 1 / 3])
    assert pooled.probabilities == pytest.approx([0.5375, 0.4625])


@pytest.mark.parametrize(("name", "log_odds"), [("mean", -1.2), ("top", 2.0)])
def test_the_mean_and_the_top_tenth_pool_logits_as_worked_by_hand(name, log_odds):
    # Centred, these are -1 for b in 18 tiles and 3 in two, with one of the two clipped from 50.
    logits = np.array([[0.0, -2.0]] * 18 + [[0.0, 6.0], [0.0, 100.0]])
    pooled = pool(logits, TWO.changed(pooling=name, logit_limit=3.0))
    assert np.log(pooled.probabilities[1] / pooled.probabilities[0]) == pytest.approx(log_odds)
    assert pooled.votes == pytest.approx([0.9, 0.1])


def test_every_reason_is_given_and_a_tie_is_never_called():
    tied, strict = [[0.9, 0.1], [0.4, 0.6]], TWO.changed(min_tiles=3, max_strangeness=1.0)
    assert reasons_for_review(opinion(tied, TWO), TWO) == ["low confidence"]
    assert reasons_for_review(opinion(tied, strict, 2), strict) == [
        "unfamiliar tissue",
        "too little tissue",
        "low confidence",
    ]
    assert reasons_for_review(opinion([[0.9, 0.1]] * 3, strict, 0.5), strict) == []


@pytest.mark.parametrize("name", POOLINGS)
def test_an_unfamiliar_tile_has_no_say_and_is_no_evidence(name):
    rule = TWO.changed(pooling=name, max_tile_distance=1.0)
    logits = np.array([[1.0, 0], [2, 0], [0, 1], [50, 0], [0, 50]])
    outputs = np.hstack([logits, logits]) if name == "attention" else logits
    found = form_opinion(outputs, np.array([0, 0, 0, 2, np.inf]), rule)
    assert found.pooled.probabilities == pytest.approx(pool(outputs[:3], rule).probabilities)
    evidence = POOLINGS[name].evidence(found.pooled, 5)
    assert set(evidence.supporting + evidence.opposing) == {0, 1, 2}
    assert found.familiar_share == 0.6


def test_a_wholly_unfamiliar_case_keeps_its_probabilities_and_is_not_called():
    rule = TWO.changed(max_tile_distance=1.0)
    found = opinion([[0.9, 0.1]] * 4, rule, 2)
    assert found.pooled.probabilities == pytest.approx([0.9, 0.1])
    assert reasons_for_review(found, rule) == ["unfamiliar tissue"]


def test_attention_names_a_tile_by_its_own_logits_and_not_by_its_weights():
    # The branch of the absent class a spreads its weight just as that of b does.
    outputs = np.array([[3.0, 0, 0, 5], [0, 3, 0, 5]])
    assert pool(outputs, TWO.changed(pooling="attention")).tile_classes.tolist() == [1, 1]


def test_only_a_clear_or_unfamiliar_slide_with_enough_tissue_objects():
    rule = TWO.changed(checks_slides=True, min_tiles=3, max_tile_distance=1.0, case_threshold=0.6)
    a, b = [0.9, 0.1], [0.1, 0.9]
    case = opinion([a] * 20, rule)
    assert objection(opinion([b] * 5, rule), case, rule) == "slides disagree"
    assert objection(opinion([a] * 5, rule, 2), case, rule) == "an unfamiliar slide"
    for harmless in ([a] * 5, [b] * 2, [b, b, b, a, a]):
        assert objection(opinion(harmless, rule), case, rule) == ""


def test_the_differential_lists_what_is_not_ruled_out_likeliest_first():
    rule = Rule(pooling="vote", reported_as={c: c for c in "abc"}, differential_threshold=0.2)
    assert differential(pool(np.log([[0.3, 0.1, 0.6]]), rule), rule) == ["c", "a"]
    strict = rule.changed(differential_threshold=0.99)
    assert differential(pool(np.log([[0.3, 0.1, 0.6]]), strict), strict) == ["c"]
