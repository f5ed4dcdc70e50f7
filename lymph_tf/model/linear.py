"""A linear tile classifier on frozen features, solved in closed form (ridge regression)."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lymph_tf.arrays import Array

_LOGIT_SCALE = 6.0  # a perfect fit then gives a probability of about 0.995


def _floored(spread: Array) -> Array:
    """A feature that barely varies in training must not be magnified."""
    return np.asarray(np.maximum(spread, max(0.01 * np.median(spread), 1e-6)))


def standardiser(features: Array) -> tuple[Array, Array]:
    return features.mean(axis=0), _floored(features.std(axis=0))


@dataclass(frozen=True)
class Moments:
    """Weighted sums over tiles. They add, so a fit can leave cases out without rereading any."""

    weight: Array  # per class
    first: Array  # classes by features
    second: Array

    @classmethod
    def of(cls, cases: Iterable[tuple[Array, int, float]], classes: int, width: int) -> "Moments":
        """`cases` gives features, a label, and the weight of each tile."""
        total = cls(np.zeros(classes), np.zeros((classes, width)), np.zeros((width, width)))
        waiting: list[Array] = []

        def flush() -> None:
            block = np.concatenate([np.zeros((0, width)), *waiting])
            total.second[:] += block.T @ block
            waiting.clear()

        for features, label, weight in cases:
            total.weight[label] += weight * len(features)
            total.first[label] += weight * features.sum(axis=0, dtype=np.float64)
            waiting.append(features.astype(np.float64) * np.sqrt(weight))
            if sum(map(len, waiting)) > 512:
                flush()
        flush()
        return total

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.weight + other.weight, self.first + other.first, self.second + other.second
        )


def solve(moments: Moments, shrinkage: float, even_classes: bool) -> tuple[Array, Array]:
    """The kernel and bias that give logits from raw features."""
    share = moments.weight / moments.weight.sum()
    means = moments.first / np.maximum(moments.weight, 1e-12)[:, None]
    centre = share @ means
    covariance = moments.second / moments.weight.sum() - np.outer(centre, centre)
    spread = _floored(np.sqrt(np.maximum(np.diag(covariance), 0)))
    correlation = covariance / np.outer(spread, spread) + shrinkage * np.eye(len(spread))
    prior = (share > 0) / np.count_nonzero(share) if even_classes else share
    targets = prior[:, None] * (means - prior @ means) / spread
    kernel = _LOGIT_SCALE * np.linalg.solve(correlation, targets.T) / spread[:, None]
    return kernel, _LOGIT_SCALE * prior - prior @ means @ kernel
