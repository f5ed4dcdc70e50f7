"""Numbers and lists as they stand in a sentence."""

from collections.abc import Sequence

from lymph_tf.evaluation.results import Estimate


def counted(count: int, noun: str) -> str:
    """Such as "1 case" or "1,200 cases"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def percent_range(share: Estimate) -> str:
    """Such as "5% (95% interval 1% to 14%)"."""
    return f"{share.value:.0%} (95% interval {share.low:.0%} to {share.high:.0%})"
