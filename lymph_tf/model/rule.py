"""The fitted values that turn a head's outputs into a call or a review."""

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.settings.schema import PoolingName, Section

ROUNDING = 1e-9  # so that 3 of 5 votes meets a threshold of 0.6


class Rule(Section):
    """It is stored in the bundle's manifest, and fitted without the test cases."""

    pooling: PoolingName
    reported_as: dict[str, str]  # each trained class, in the head's order
    temperature: float = 1.0
    patch_threshold: float = 0.0
    case_threshold: float = 0.0
    beats_chance: bool = True  # on validation; a model that does not makes no call
    min_tiles: int = 1
    max_strangeness: float | None = None
    triage_class: str | None = None
    triage_threshold: float = 0.0

    @property
    def classes(self) -> list[str]:
        """The reported classes, in the order of every table's columns."""
        return sorted(set(self.reported_as.values()))

    @property
    def merging(self) -> Array:
        """A matrix that sums trained classes (rows) into reported ones (columns)."""
        classes = self.classes
        return np.array([[to == c for c in classes] for to in self.reported_as.values()], float)


def leading(support: Array, probabilities: Array) -> Array:
    """Return, for each row, the class with most support. Probability breaks a tie."""
    tied = support >= support.max(axis=1, keepdims=True) - ROUNDING
    return np.asarray(np.where(tied, probabilities, -1).argmax(axis=1))


def is_confident(support: Array, case_threshold: float) -> Array:
    """Return, for each row, whether the leading class reaches the threshold and is not tied."""
    ordered = np.sort(support, axis=-1)
    first, second = ordered[..., -1], ordered[..., -2]
    return np.asarray((first >= case_threshold - ROUNDING) & (first > second + ROUNDING))
