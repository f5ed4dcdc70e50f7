"""The difference between two scores on the same cases."""

import numpy as np
from scipy.special import stdtrit

from lymph_tf.evaluation.intervals import Statistic
from lymph_tf.evaluation.results import Estimate


def paired_difference(
    first: Statistic, second: Statistic, *, risk: float = 0.05, inflation: float = 1.0
) -> Estimate:
    """`first` less `second`, with an interval that misses with probability `risk`.

    `inflation` multiplies the variance, for luck that the test cases do not show.
    """
    value = first.value - second.value
    if np.isnan(value):
        return Estimate()
    moves = first.influence - second.influence
    worth = min(first.worth, second.worth)
    # One imagined case of disagreement keeps two models that agree on a few cases in doubt.
    variance = inflation * float(moves @ moves) + 1 / worth**2
    reach = stdtrit(max(1, worth - 1), 1 - risk / 2) * np.sqrt(variance)
    return Estimate(value=value, low=max(-1, value - reach), high=min(1, value + reach))
