"""Simulates `--quick`. LYMPH_TF_TRIALS=4000 with `pytest -s` runs enough to test its bound."""

import os

import numpy as np
import pytest

from lymph_tf.inference.predictor import TileScores
from lymph_tf.inference.sampling import draw_until_settled
from lymph_tf.model.decision import form_opinion, needs_triage, reasons_for_review
from lymph_tf.model.pooling import POOLINGS, pool
from lymph_tf.model.pooling.betting import lower_bounds, proven_sign
from lymph_tf.model.pooling.top_share import _top_mean_bounds
from lymph_tf.model.rule import Rule

TRIALS = int(os.environ.get("LYMPH_TF_TRIALS", "20"))
RULE = Rule(pooling="vote", reported_as={c: c for c in "abc"}, case_threshold=0.6)
RULES = {
    "case": RULE,
    "leader": RULE.changed(case_threshold=0),
    "triage": RULE.changed(triage_class="c", triage_threshold=0.1),
}
STAKES = np.array([0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.5, 0.7, 0.9])
SURE = np.vstack([9 * np.eye(3), np.full(3, np.nan)])  # a tile of each class, and a dropped one


def outcome(outputs, rule):
    """The class that is called, if any, and whether triage flags the case."""
    kept = outputs[~np.isnan(outputs[:, 0])]
    opinion = form_opinion(kept, np.zeros(len(kept)), rule)
    call = None if reasons_for_review(opinion, rule) else opinion.pooled.winner
    return call, needs_triage(opinion.pooled, rule)


def tiles_read(outputs, rule):
    read = 0

    def draw(count):
        nonlocal read
        read += count
        return TileScores(outputs[read - count : read], 0 * outputs[read - count : read, 0])

    assert draw_until_settled(draw, len(outputs), rule)
    return read


def simulate(counts, rule):
    """The wrong outcomes and the median tiles read. `counts` ends with the dropped tiles."""
    outputs, random = SURE.repeat(counts, axis=0), np.random.default_rng(0)
    wrong, read = 0, []
    for _ in range(TRIALS):
        shuffled = random.permutation(outputs)
        read.append(tiles_read(shuffled, rule))
        wrong += outcome(shuffled[: read[-1]], rule) != outcome(outputs, rule)
    print(f"\n{counts}: {wrong} wrong of {TRIALS}, median {np.median(read):.0f} tiles read")
    return wrong, np.median(read)


@pytest.mark.parametrize(
    ("rule", "counts"),
    [
        ("case", (1202, 600, 198, 400)),
        ("case", (1198, 402, 400, 400)),
        ("case", (1240, 700, 60, 400)),
        ("case", (121, 70, 9, 2200)),
        ("leader", (951, 949, 100, 400)),
        ("leader", (668, 666, 666, 400)),
        ("triage", (1700, 99, 201, 400)),
        ("triage", (1700, 101, 199, 400)),
    ],
)
def test_a_close_vote_is_read_further_and_has_the_full_votes_outcome(rule, counts):
    wrong, read = simulate(counts, RULES[rule])
    assert wrong <= 0.001 * TRIALS and read > 1000


def test_a_clear_vote_settles_early():
    wrong, read = simulate((1800, 200, 0, 400), RULE)
    assert wrong == 0 and read <= 96


def test_a_close_case_is_given_up_at_the_limit_and_marked():
    def draw(count):
        return TileScores(SURE[np.arange(count) % 2], np.zeros(count))

    assert not draw_until_settled(draw, 10_000, RULES["leader"], most=200)


def test_a_unanimous_vote_settles_exactly_when_the_stated_bound_allows():
    """Worked by hand. Six conditions, each with two signs, share an error of 0.1%."""
    # A vote for the leader wins 0.4 against a threshold of 0.6, where another would lose 0.6.
    needed = next(n for n in range(99) if np.mean((1 + STAKES * 0.4 / 0.6) ** n) >= 12 / 0.001)
    settled = [POOLINGS["vote"].is_settled(SURE[[0] * n], 10**9, RULE) for n in range(1, 99)]
    assert settled.index(True) + 1 == needed == 25


def test_a_wrong_sign_is_proven_no_more_often_than_alpha_however_often_one_looks():
    random, values = np.random.default_rng(0), np.repeat([1.0, -1.0], [199, 201])
    wrong = 0
    for _ in range(300):
        drawn = random.permutation(values)
        wrong += any(proven_sign(drawn[:n], (-1, 1), 400, 0.2) == 1 for n in range(5, 400, 15))
    assert 0 < wrong <= 0.1 * 300  # each sign has half of alpha


@pytest.mark.parametrize("name", ["mean", "top"])
def test_a_pooled_logit_settles_early_when_it_is_clear_and_not_when_it_is_close(name):
    rule = Rule(pooling=name, reported_as={"a": "a", "b": "b"}, case_threshold=0.8, logit_limit=4.0)
    random = np.random.default_rng(0)
    clear = random.normal((0, 5), 1, (4000, 2))
    count = tiles_read(clear, rule)
    assert count < 600 and outcome(clear[:count], rule) == outcome(clear, rule) == (1, False)

    # With this shift the whole case lies just over its threshold, and half of its samples under.
    odds = pool(clear, rule).probabilities
    close = rule.changed(shift=(np.log(odds[1] / odds[0]) - np.log(4.01), 0.0))
    assert outcome(clear, close)[0] == 1 and tiles_read(clear[:1500], close) == 1500


def test_the_bound_on_a_mean_fails_no_more_often_than_alpha_and_is_close():
    random = np.random.default_rng(0)
    population = random.beta(0.3, 0.6, 5000)
    samples = np.column_stack([random.choice(population, 200, replace=False) for _ in range(500)])
    bounds = lower_bounds(samples, 0.2)
    assert np.mean(bounds > population.mean()) <= 0.2
    assert np.median(bounds) > population.mean() - 0.08

    # By hand: after twenty values of 1, bets against the bound have grown a thousandfold.
    bound = lower_bounds(np.ones((20, 1)), 0.001)[0]
    assert 1000 <= np.mean((1 + STAKES * (1 / bound - 1)) ** 20) < 1050


@pytest.mark.parametrize("diseased", [0, 0.05, 0.1, 0.3])
def test_the_bounds_on_a_top_tenth_hold_and_are_close(diseased):
    random = np.random.default_rng(0)
    population = (random.normal(0.3, 0.08, 5000) + 0.4 * (random.random(5000) < diseased)).clip(
        0, 1
    )
    samples = np.column_stack([random.choice(population, 600, replace=False) for _ in range(10)])
    least, most = _top_mean_bounds(samples, 0.1, 0.01)
    true = np.sort(population)[-500:].mean()
    assert (least < true).all() and (true < most).all() and np.median(most - least) < 0.35
