"""Simulates `--quick`. LYMPH_TF_TRIALS=4000 with `pytest -s` runs enough to test its bound."""

import os

import numpy as np
import pytest

from lymph_tf.model.early_stop import ERROR_BOUND, is_settled
from lymph_tf.model.rule import Rule

TRIALS = int(os.environ.get("LYMPH_TF_TRIALS", "40"))
RULE = Rule(pooling="vote", reported_as={c: c for c in "abc"}, case_threshold=0.6)
RULES = {
    "case": RULE,
    "leader": RULE.changed(case_threshold=0),
    "triage": RULE.changed(triage_class="c", triage_threshold=0.1),
}


def outcome(ballots, rule):
    """The class that is called, if any, and whether triage flags the case."""
    share = ballots.sum(axis=0) / ballots.sum()
    called = share.max() >= rule.case_threshold and np.sum(share == share.max()) == 1
    return share.argmax() if called else None, rule.triage_class and share[2] >= 0.1


def simulate(counts, rule):
    """The wrong outcomes and the median tiles read. `counts` ends with tiles that do not vote."""
    ballots, random = np.eye(4, 3).repeat(counts, axis=0), np.random.default_rng(0)
    wrong, read = 0, []
    for _ in range(TRIALS):
        drawn, count = random.permutation(ballots), 48
        while count < len(drawn) and not is_settled(drawn[:count], len(drawn), rule):
            count = min(len(drawn), count + max(48, count // 4))
        wrong += outcome(drawn[:count], rule) != outcome(ballots, rule)
        read.append(count)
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
    assert wrong <= ERROR_BOUND * TRIALS and read > 1000


def test_a_clear_vote_settles_early():
    wrong, read = simulate((1800, 200, 0, 400), RULE)
    assert wrong == 0 and read <= 96
