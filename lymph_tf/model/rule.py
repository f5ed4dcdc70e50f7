"""The fitted values that turn a head's outputs into a call or a review."""

from functools import lru_cache

import numpy as np
from pydantic import Field

from lymph_tf.arrays import Array
from lymph_tf.settings.schema import PoolingName, Section

ROUNDING = 1e-9  # so that 3 of 5 votes meets a threshold of 0.6


class ErrorBound(Section):
    """How a model's calls fared on cases that its head had not seen."""

    cases: int
    calls: int
    wrong: int
    upper: float  # the upper 90% confidence bound on the share of wrong calls
    max_error: float  # what that bound was asked to stay under
    across_sites: bool  # whether those cases came from sites that the head had not seen either

    @property
    def holds(self) -> bool:
        return self.upper <= self.max_error


class Rule(Section):
    """It is stored in the bundle's manifest, and fitted without the test cases.

    Each default is what a bundle of format 1, which lacks the later fields, must mean.
    """

    pooling: PoolingName
    reported_as: dict[str, str]  # each trained class, in the head's order
    chosen: dict[str, float] = Field(default_factory=dict)  # the settings that the head chose

    # Calibration. A vote and attention use the temperature. The mean and the top share clip each
    # tile's logits at the limit, and give each trained class's pooled logit a gain and a shift.
    temperature: float = 1.0
    logit_limit: float | None = None
    gain: tuple[float, ...] | None = None
    shift: tuple[float, ...] | None = None

    patch_threshold: float = 0.0
    case_threshold: float = 0.0
    beats_chance: bool = True  # on held-out cases; a model that does not makes no call
    no_calls: str = ""  # why the model calls nothing, if it does not, as a sentence
    bound: ErrorBound | None = None
    differential_threshold: float = 0.0  # a class with less probability is ruled out

    min_tiles: int = 1
    max_strangeness: float | None = None  # the limit on a case's median distance
    max_tile_distance: float | None = None  # a tile beyond it has no say
    checks_slides: bool = False  # whether one slide can send its case to review
    triage_class: str | None = None
    triage_threshold: float = 0.0

    @property
    def classes(self) -> list[str]:
        """The reported classes, in the order of every table's columns."""
        return sorted(set(self.reported_as.values()))

    @property
    def merging(self) -> Array:
        """A matrix that sums trained classes (rows) into reported ones (columns)."""
        return _merging(tuple(self.reported_as.values()))

    @property
    def makes_calls(self) -> bool:
        return self.beats_chance and not self.no_calls

    @property
    def promise(self) -> str:
        """Say in a sentence or two how far this model's calls can be relied on."""
        bound = self.bound
        if self.no_calls:
            return self.no_calls
        if not self.beats_chance:
            return "This model did no better than chance on its validation cases, so it calls none."
        if not bound:
            return "This model has no bound on its wrong calls, as lymph-tf 0.1.0 trained it."
        where = "cases from sites that it had not seen" if bound.across_sites else "held-out cases"
        record = f"Of {bound.cases} {where}, this model called {bound.calls}, {bound.wrong} wrongly"
        if bound.holds:
            return f"{record}, which bounds its wrong calls at {bound.upper:.1%} (90% confidence)."
        return f"{record}. Its threshold was set by hand, and has no bound on its wrong calls."


@lru_cache(maxsize=16)
def _merging(reported: tuple[str, ...]) -> Array:
    return np.array([[own == name for name in sorted(set(reported))] for own in reported], float)


def leading(support: Array, probabilities: Array) -> Array:
    """Return, for each row, the class with most support. Probability breaks a tie."""
    tied = support >= support.max(axis=1, keepdims=True) - ROUNDING
    return np.asarray(np.where(tied, probabilities, -1).argmax(axis=1))


def is_confident(support: Array, case_threshold: float) -> Array:
    """Return, for each row, whether the leading class reaches the threshold and is not tied."""
    ordered = np.sort(support, axis=-1)
    first, second = ordered[..., -1], ordered[..., -2]
    return np.asarray((first >= case_threshold - ROUNDING) & (first > second + ROUNDING))
