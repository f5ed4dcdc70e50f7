"""Bounds a sum or a mean over all tiles from some of them, drawn without replacement.

A gambler who bets against one sign, at odds that are fair if it holds, multiplies the stake by
1/alpha with probability at most alpha, whenever one looks (Waudby-Smith and Ramdas, arXiv
2006.04347 and 2010.09686).
"""

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.rule import ROUNDING

ERROR_BOUND = 0.001  # the chance that a sample's outcome differs from that of all tiles
# Shares of the capital to stake. The best depends on the unknown margin, so all are played.
_STAKES = np.array([0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.5, 0.7, 0.9])[:, None]
_BISECTIONS = 10  # to a thousandth of the range


def proven_sign(values: Array, limits: tuple[float, float], population: int, alpha: float) -> int:
    """Return 1 or -1 if the sum over the whole population is proven to have that sign, else 0.

    `values` are in the order drawn, and every value, drawn or not, lies within `limits`. The
    chance of ever proving a wrong sign is at most `alpha`.
    """
    least, most = limits
    if _is_proven_positive(values, least, population, alpha / 2):
        return 1
    if _is_proven_positive(-values, -most, population, alpha / 2):
        return -1
    return 0


def _is_proven_positive(values: Array, least: float, population: int, alpha: float) -> bool:
    if values.sum() + (population - len(values)) * least > ROUNDING:
        return True  # whatever the other tiles say
    # If the whole sum is at most zero, the tiles still unread average at most this.
    fair = -(np.cumsum(values) - values) / (population - np.arange(len(values)))
    growth = np.log1p(_STAKES * (values - fair) / np.maximum(fair - least, ROUNDING)).sum(axis=1)
    return bool(np.logaddexp.reduce(growth) - np.log(len(_STAKES)) >= -np.log(alpha))


def lower_bounds(values: Array, alpha: float) -> Array:
    """Return, for each column, a number that its population's mean exceeds but for chance `alpha`.

    `values` lie between 0 and 1, and have a row for each tile drawn. The bound holds for one look,
    and ignores that tiles are not put back, which only makes it safer (Hoeffding 1963, theorem 4).
    """
    refuted, possible = np.zeros(values.shape[1]), values.mean(axis=0)
    for _ in range(_BISECTIONS):
        fair = np.maximum((refuted + possible) / 2, ROUNDING)
        growth = np.log1p(_STAKES[..., None] * (values / fair - 1)).sum(axis=1)
        wins = np.logaddexp.reduce(growth) - np.log(len(_STAKES)) >= -np.log(alpha)
        refuted, possible = np.where(wins, fair, refuted), np.where(wins, possible, fair)
    return refuted
