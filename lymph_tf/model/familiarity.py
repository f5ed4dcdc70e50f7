"""How far a case's tile features lie from those of the training cases."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.linear import standardiser

TILES_PER_CASE = 256
TRAINING_TILES = 8192
_DIRECTIONS = 64
_GROUPS = 10
_DEVIATIONS = 4.0
_MARGINS = (0.26, 0.55)  # in the log of the distance: the spread of a few cases is a poor guide


class Reference(NamedTuple):
    """The training tiles' mean, spread and main directions. It holds no tile of any case."""

    centre: Array
    spread: Array
    directions: Array

    @classmethod
    def fit(cls, features: Array) -> "Reference":
        from sklearn.utils.extmath import randomized_svd

        centre, spread = standardiser(features)
        scaled = (features - centre) / spread
        count = max(0, min(_DIRECTIONS, len(features) // 4, features.shape[1] // 4))
        if not count:
            return cls(centre, spread, np.zeros((len(centre), 0), np.float32))
        return cls(centre, spread, randomized_svd(scaled, count, n_iter=3, random_state=0)[2].T)

    def distances(self, features: Array) -> Array:
        """Per tile, the log of what the main directions leave unexplained."""
        scaled = (features - self.centre) / self.spread
        left = scaled - scaled @ self.directions @ self.directions.T
        return np.asarray(np.log(np.square(left).mean(axis=1) + 1e-12) / 2)

    def strangeness(self, features: Array) -> float:
        return float(np.median(self.distances(features)))

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            np.savez(file, *self)

    @classmethod
    def load(cls, path: Path) -> "Reference":
        with np.load(path) as saved:
            return cls(*saved.values())


def fit_familiarity(train: Sequence[Array], validation: Sequence[Array]) -> tuple[Reference, float]:
    """The reference, and the strangeness past which a case is unfamiliar.

    Each training case is measured against a reference fitted without it.
    """
    most = -(-TRAINING_TILES // len(train))
    random = np.random.default_rng(0)
    samples = [case[random.permutation(len(case))[:most]] for case in train]
    reference = Reference.fit(np.concatenate(samples))
    groups = min(_GROUPS, len(train))
    scores: list[float] = []
    for group in range(groups):
        others = [sample for number, sample in enumerate(samples) if number % groups != group]
        scores += map(Reference.fit(np.concatenate(others)).strangeness, train[group::groups])
    unseen = [reference.strangeness(case) for case in validation]
    typical = float(np.median(scores))
    deviation = 1.4826 * float(np.median(np.abs(np.array(scores) - typical)))
    # A fine-tuned encoder knows its training cases too well; validation shows by how much.
    typical = max(typical, float(np.median(unseen or scores)))
    limit = typical + float(np.clip(_DEVIATIONS * deviation, *_MARGINS))
    return reference, max(limit, float(np.quantile(scores + unseen, 0.97, method="lower")))
