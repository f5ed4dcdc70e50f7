"""Confidence bounds on how often a model is wrong, from cases that its head has not seen."""

from dataclasses import dataclass, replace

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.rule import is_confident

CONFIDENCE = 0.9
# Stricter, since at 90% one cohort of noise in ten would pass for one with a signal.
_CHANCE_CONFIDENCE = 0.99
# In a clean cohort every threshold looks safe, as no held-out case lies near any of them.
_LOWEST_THRESHOLD = 0.6
_GROWTHS = (1.1, 1.25, 1.5, 2, 3, 4, 5, 7, 10)  # imagined multiples of the cohort


def upper_bound(events: Array, trials: Array, confidence: float = CONFIDENCE) -> Array:
    """Return the one-sided Clopper-Pearson bound on a share. The counts may be fractions."""
    from scipy.special import betaincinv

    others = np.maximum(trials - events, 1e-9)
    return np.where(events < trials, betaincinv(events + 1, others, confidence), 1.0)


def tolerance_rank(cases: int, coverage: float) -> int:
    """Return how many of the cases must lie inside a limit that is to hold `coverage` of new ones.

    It errs on the safe side with 90% confidence. With few cases, it is all of them.
    """
    from scipy.special import bdtr

    counts = np.arange(cases + 1)
    return min(cases, int(np.argmax(bdtr(counts, cases, coverage) >= CONFIDENCE)) + 1)


def _design_effect(wrong: Array, calls: Array) -> float:
    """Return how many cases are worth one independent case, given each site's counts (Kish).

    A site that the model misreads is misread in many of its cases at once.
    """
    if not 0 < wrong.sum() < calls.sum():
        return 1.0
    share = wrong.sum() / calls.sum()
    return max(1.0, float(np.square(wrong - share * calls).sum() / (wrong.sum() * (1 - share))))


@dataclass(frozen=True)
class HeldOutAnswers:
    """A row for each held-out case."""

    support: Array  # for each class
    leading: Array
    truth: Array
    is_eligible: Array  # whether nothing but its confidence stands between it and a call
    sites: Array  # as numbers; a case without a site has a number of its own
    copies: float = 1.0  # how many cases each stands for, to imagine a larger cohort

    def calls(self, threshold: float) -> tuple[Array, Array]:
        """Mark the cases that a threshold calls, and those that it calls wrongly."""
        called = self.is_eligible & is_confident(self.support, threshold)
        return called, called & (self.leading != self.truth)

    def error_bound(self, threshold: float) -> float:
        """Return the upper bound on the share of wrong calls."""
        calls, wrong = (np.bincount(self.sites, marks) for marks in self.calls(threshold))
        worth = self.copies / _design_effect(wrong, calls)
        return float(upper_bound(worth * wrong.sum(), worth * calls.sum()))

    def balanced_accuracy(self) -> float:
        sizes, missed = self._by_class()
        return float(np.mean(1 - missed / sizes))

    def beats_chance(self) -> bool:
        """Whether the lower bound of balanced accuracy, over all the cases, is above chance.

        The classes' own bounds are combined by Zou and Donner's method (MOVER).
        """
        sizes, missed = self._by_class()
        room = upper_bound(missed, sizes, _CHANCE_CONFIDENCE) - missed / sizes
        return bool((1 - missed / sizes).sum() - np.sqrt(room @ room) > 1)

    def lowest_safe_threshold(self, max_error: float) -> float | None:
        """Return the threshold that calls most cases within the bound, if any does."""
        if not self.beats_chance():
            return None
        # Where more wrong calls are allowed, a less sure case may be called.
        lowest = round(100 * min(_LOWEST_THRESHOLD, max(0, 1 - 4 * max_error)))
        thresholds = (percent / 100 for percent in range(lowest, 100))
        return next((t for t in thresholds if self.error_bound(t) <= max_error), None)

    def growth_needed(self, max_error: float) -> float | None:
        """Return how many times these cases would give a bound; None if even ten would not."""
        for growth in _GROWTHS:
            if replace(self, copies=growth).lowest_safe_threshold(max_error) is not None:
                return growth
        return None

    def _by_class(self) -> tuple[Array, Array]:
        sizes = np.bincount(self.truth)
        missed = np.bincount(self.truth, self.leading != self.truth)
        return self.copies * sizes[sizes > 0], self.copies * missed[sizes > 0]
