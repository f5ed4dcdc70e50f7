"""Scores with 95% intervals that hold for a handful of cases, and cost no resampling.

A score is turned into the number of independent yes-or-no observations that it is worth, and gets
the exact interval of Clopper and Pearson for that many (the method of Korn and Graubard). A plain
share of cases is worth its own count, so its interval is the textbook one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from lymph_tf.arrays import Array
from lymph_tf.evaluation.results import Estimate

# A few cases that agree say little about the spread of the next ones, so their spread is averaged
# with that of this many yes-or-no cases. With it, tiles and AUCs are covered at six cases a class.
_DOUBTING_CASES = 8


@dataclass(frozen=True)
class Statistic:
    """A score from 0 to 1, or NaN where it is undefined, with what its interval needs."""

    value: float
    influence: Array  # how far each case moves it; the squares sum to its variance
    worth: float  # in independent yes-or-no observations

    def estimate(self) -> Estimate:
        """Give the score its 95% interval."""
        if np.isnan(self.value):
            return Estimate()
        return proportion(self.value * self.worth, self.worth).model_copy(
            update={"value": self.value}
        )


UNDEFINED = Statistic(np.nan, np.zeros(0), 0)


def proportion(count: float, total: float) -> Estimate:
    """A share with its exact 95% interval."""
    if not total:
        return Estimate()
    low = betaincinv(count, total - count + 1, 0.025) if count > 0 else 0
    high = betaincinv(count + 1, total - count, 0.975) if count < total else 1
    return Estimate(value=count / total, low=low, high=high)


def ratio(counts: Array, totals: Array) -> Statistic:
    """The sum of `counts` over the sum of `totals`. Both have one entry for each case."""
    total = totals.sum()
    if not total:
        return UNDEFINED
    value = float(counts.sum() / total)
    return _statistic(value, (counts - value * totals) / total, _effective_cases(totals))


def auc(positive: Array, scores: Array, case: Array) -> Statistic:
    """The area under the ROC curve, with DeLong's variance. `case` numbers each row's case."""
    if positive.all() or not positive.any():
        return UNDEFINED
    rank = np.unique(scores, return_inverse=True)[1]
    positives = np.bincount(rank, positive) / positive.sum()
    negatives = np.bincount(rank, ~positive) / (~positive).sum()
    negatives_below = np.cumsum(negatives) - negatives / 2
    positives_above = 1 - np.cumsum(positives) + positives / 2
    value = round(float(positives @ negatives_below), 12)
    sides = [_effective_cases(np.bincount(case, side)) for side in (positive, ~positive)]
    # The variance of a handful of cases is underestimated and uncertain, so it is enlarged.
    enlarged = [np.sqrt(cases / max(1, cases - 2)) for cases in sides]
    moves = np.where(
        positive,
        (negatives_below[rank] - value) / positive.sum() * enlarged[0],
        (positives_above[rank] - value) / (~positive).sum() * enlarged[1],
    )
    return _statistic(value, np.bincount(case, moves), 2 * _harmonic_mean(sides))


def mean_of(parts: Sequence[Statistic], overlap: int = 1) -> Statistic:
    """The mean of the classes' scores. `overlap` is how many of them one mistake can lower."""
    if not parts or any(np.isnan(part.value) for part in parts):
        return UNDEFINED
    value = float(np.mean([part.value for part in parts]))
    influence = np.mean([part.influence for part in parts], axis=0)
    worth = _harmonic_mean([part.worth for part in parts]) * max(1, len(parts) / overlap)
    return Statistic(value, influence, worth / max(1, _spread(value, influence, worth)))


def _statistic(value: float, influence: Array, cases: float) -> Statistic:
    spread = _spread(value, influence, cases)
    doubted = (spread * cases + _DOUBTING_CASES) / (cases + _DOUBTING_CASES)
    return Statistic(value, influence, cases / max(spread, doubted))


def _spread(value: float, influence: Array, cases: float) -> float:
    """The variance of a score, as a multiple of that of a plain share of `cases`."""
    if value <= 0 or value >= 1:
        return 1.0
    return float(influence @ influence) * cases / (value * (1 - value))


def _effective_cases(weights: Array) -> float:
    """Kish's count: cases of unequal weight are worth fewer."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _harmonic_mean(values: Sequence[float]) -> float:
    return len(values) / sum(1 / value for value in values)
