"""Says when a vote over tiles drawn at random, without replacement, is settled.

Each condition of the decision is the sign of a sum over all tiles. A gambler who bets against one
sign, at odds that are fair if it holds, multiplies the stake by 1/alpha with probability at most
alpha, whenever one looks (Waudby-Smith and Ramdas, arXiv 2006.04347 and 2010.09686).
"""

import itertools

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.rule import ROUNDING, Rule

ERROR_BOUND = 0.001
_STAKES = np.array([0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.5, 0.7, 0.9])[:, None]


def is_settled(drawn: Array, population: int, rule: Rule) -> bool:
    """`drawn` holds ballots in the order drawn; a tile that was dropped or unsure is all zeros."""
    count = len(rule.classes)
    unit = np.eye(count)
    pairs = list(itertools.combinations(range(count), 2))
    contrasts = [unit[c] - (rule.case_threshold - ROUNDING) for c in range(count)]
    contrasts += [unit[a] - unit[b] for a, b in pairs]
    if rule.triage_class is not None:
        contrasts.append(
            unit[rule.classes.index(rule.triage_class)] - rule.triage_threshold + ROUNDING
        )
    alpha = ERROR_BOUND / (2 * len(contrasts))
    signs = [
        _proven_positive(drawn, contrast, population, alpha)
        - _proven_positive(drawn, -contrast, population, alpha)
        for contrast in contrasts
    ]
    if rule.triage_class is not None and not signs[-1]:
        return False
    beats = np.zeros((count, count))
    for (a, b), sign in zip(pairs, signs[count:], strict=False):
        beats[a, b], beats[b, a] = sign > 0, sign < 0
    winners = np.flatnonzero(beats.sum(axis=1) == count - 1)
    nobody_reaches_it = max(signs[:count]) < 0 and rule.triage_class is None
    return nobody_reaches_it or any(signs[winner] for winner in winners)


def _proven_positive(drawn: Array, contrast: Array, population: int, alpha: float) -> int:
    values = drawn @ contrast
    least = min(contrast.min(), 0)
    if values.sum() + (population - len(values)) * least > ROUNDING:
        return 1  # whatever the other tiles say
    # If the whole sum is at most zero, the tiles still unread average at most this.
    fair = -(np.cumsum(values) - values) / (population - np.arange(len(values)))
    growth = np.log1p(_STAKES * (values - fair) / np.maximum(fair - least, ROUNDING)).sum(axis=1)
    return int(np.logaddexp.reduce(growth) - np.log(len(_STAKES)) >= -np.log(alpha))
