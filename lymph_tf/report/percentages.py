"""Shares as percentages that never seem to contradict a decision."""

from lymph_tf.model.rule import ROUNDING

_MOST_DECIMALS = 7  # enough for any two shares that a decision tells apart


def percent(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.0%}"


def percent_beside(value: float, other: float) -> str:
    """Write `value` with as many decimals as tell it from `other`, such as its threshold."""
    if abs(value - other) <= ROUNDING:
        return percent(value)
    for decimals in range(_MOST_DECIMALS):
        if f"{value:.{decimals}%}" != f"{other:.{decimals}%}":
            return f"{value:.{decimals}%}"
    return f"{value:.{_MOST_DECIMALS}%}"
