"""Training cases as the fitting code sees them, and how much each weighs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.settings.schema import TrainSettings
from lymph_tf.settings.settled import SettledTraining


@dataclass(frozen=True)
class Example:
    label: int
    tiles: int
    files: tuple[Path, ...]  # shards or features, one per sheet row
    views: tuple[tuple[Path, ...], ...] = ()  # the same, for each augmented view
    site: str = ""
    is_seen: bool = False  # whether the starting weights may have been trained on it

    def used(self, cap: int | None) -> int:
        """Return how many of its tiles a fit takes."""
        return min(self.tiles, cap or self.tiles)


def class_weights(examples: Sequence[Example], settings: TrainSettings) -> dict[int, float]:
    """Return the weight of one case of each class; they average 1 over the cases."""
    sizes = Counter(example.label for example in examples)
    even = len(examples) / len(sizes)
    return {label: even / size if settings.balance else 1.0 for label, size in sizes.items()}


def calibration_weights(examples: Sequence[Example], settings: TrainSettings) -> Array:
    """Return the weight of each case; they sum to 1."""
    per_class = class_weights(examples, settings)
    return np.array([per_class[example.label] / len(examples) for example in examples])


def case_weights(examples: Sequence[Example], settings: SettledTraining) -> list[float]:
    """Return the weight of one tile of each case; they average 1 over the tiles."""
    if not settings.balance:
        return [1.0] * len(examples)
    used = [example.used(settings.max_tiles_per_case) for example in examples]
    per_class, typical = class_weights(examples, settings), sum(used) / len(used)
    return [per_class[e.label] * typical / count for e, count in zip(examples, used, strict=True)]
