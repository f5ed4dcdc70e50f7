"""How far a tile's features lie from those of the training cases."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.bound import tolerance_rank
from lymph_tf.model.linear import (
    Covariance,
    group_means,
    is_tame,
    magnitudes,
    main_directions,
    standardiser,
    usual_magnitude,
)

TILES_PER_CASE = 256  # enough for a steady median
TRAINING_TILES = 8192  # enough for steady directions
_LEAST_TILES_SAMPLED = 4  # of each case
_DIRECTIONS = 128
_TILES_PER_DIRECTION = 8  # with fewer, the directions would be those of single tiles
_SHRINKAGE = 0.01  # of a feature's variance
# The shares of held-out cases, and of training tiles, that stay inside their limits. On TCGA, the
# first stops four untaught cancers in five, at the price of one taught case in nine.
_FAMILIAR_CASES, _FAMILIAR_TILES = 0.85, 0.999
_MARGIN = 0.1  # in the log of the distance, so that a uniform cohort does not get a tight limit


@dataclass(frozen=True)
class Reference:
    """The classes' centres, and how training tiles vary round them. It holds no tile."""

    centre: Array
    spread: Array
    class_centres: Array  # this and the rest are of the standardised features
    directions: Array
    variances: Array  # along the directions
    other_variance: float
    usual_magnitude: float  # 0 if it is not known

    @classmethod
    def fit(cls, bags: Sequence[Array], labels: Array, usual: float) -> "Reference":
        sizes = np.array([len(bag) for bag in bags])
        tiles = np.concatenate(bags)
        centre, spread = standardiser(tiles)
        tiles = (tiles - centre) / spread
        classes = np.repeat(np.unique(labels, return_inverse=True)[1], sizes)
        weights = np.repeat(1 / sizes / len(sizes), sizes)
        class_centres = group_means(tiles, classes, weights)
        offsets = tiles - class_centres[classes]
        count = max(1, min(_DIRECTIONS, len(tiles) // _TILES_PER_DIRECTION))
        directions = main_directions(offsets, count)
        covariance = Covariance.of(offsets, weights, directions)
        variances, axes = np.linalg.eigh(covariance.inside)
        return cls(
            centre,
            spread,
            class_centres,
            (directions @ axes).astype(np.float32),
            variances + _SHRINKAGE,
            covariance.outside + _SHRINKAGE,
            usual,
        )

    def distances(self, features: Array) -> Array:
        """Return each tile's log Mahalanobis distance to the nearest class; about 0 is typical.

        It is infinite for a tile whose features are all zero, overflowing or wildly scaled.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (features - self.centre) / self.spread
            projected, nearest = scaled @ self.directions, np.full(len(features), np.inf)
            for centre in self.class_centres:
                inside = np.square(projected - centre @ self.directions)
                outside = np.maximum(np.square(scaled - centre).sum(axis=1) - inside.sum(axis=1), 0)
                nearest = np.fmin(
                    nearest, inside @ (1 / self.variances) + outside / self.other_variance
                )
        sizes = magnitudes(features)
        is_sound = is_tame(sizes, self.usual_magnitude) if self.usual_magnitude else sizes > 0
        return np.where(is_sound, np.log(nearest / features.shape[1] + 1e-12) / 2, np.inf)

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            np.savez(file, **asdict(self))

    @classmethod
    def load(cls, path: Path) -> "Reference":
        with np.load(path) as saved:
            if "centre" in saved:
                return cls(**saved)
            centre, spread, directions = saved.values()
        # Format 1 measured only what its directions leave unexplained, from one centre.
        unbounded = np.full(directions.shape[1], np.inf)
        return cls(centre, spread, np.zeros_like(centre[None]), directions, unbounded, 1.0, 0.0)


def strangeness(distances: Array) -> float:
    """Return a case's distance: the median of a seeded sample of its tiles'."""
    if len(distances) > TILES_PER_CASE:
        distances = distances[np.random.default_rng(0).permutation(len(distances))[:TILES_PER_CASE]]
    return float(np.median(distances))


@dataclass(frozen=True)
class Familiarity:
    reference: Reference
    case_limit: float
    tile_limit: float
    held_out: list[Array]  # each training case's distances from a reference that left it out


def fit_familiarity(
    train: Sequence[Array], labels: Array, folds: Array, validation: Sequence[Array] = ()
) -> Familiarity:
    """Fit a reference and its limits. `folds` gives the inner fold of each training case."""
    usual = usual_magnitude([magnitudes(bag) for bag in train])
    samples = [bag[is_tame(magnitudes(bag), usual)] for bag in sample_tiles(train)]
    is_usable = np.array([len(sample) > 0 for sample in samples])

    def fitted_on(chosen: Array) -> Reference:
        numbers = np.flatnonzero(chosen & is_usable)
        return Reference.fit([samples[number] for number in numbers], labels[numbers], usual)

    held_out = [np.zeros(0)] * len(train)
    for fold in np.unique(folds):
        without = fitted_on(folds != fold)
        for number in np.flatnonzero(folds == fold).tolist():
            held_out[number] = without.distances(train[number])
    reference = fitted_on(is_usable)
    cases = _finite([strangeness(distances) for distances in held_out])
    # A fine-tuned encoder knows its training cases too well; validation shows by how much.
    unseen = _finite([strangeness(reference.distances(bag)) for bag in validation])
    if len(unseen):
        cases = np.concatenate([cases + max(0, np.median(unseen) - np.median(cases)), unseen])
    typical = float(np.median(cases))
    case_limit = max(
        np.sort(cases)[tolerance_rank(len(cases), _FAMILIAR_CASES) - 1], typical + _MARGIN
    )
    # Rare tissue is measured as the final reference sees it, so that having been seen counts.
    seen = reference.distances(np.concatenate(samples))
    tail = np.quantile(seen, _FAMILIAR_TILES) - np.median(seen)
    tile_limit = max(typical + tail, case_limit) + _MARGIN
    return Familiarity(reference, float(case_limit), float(tile_limit), held_out)


def sample_tiles(bags: Sequence[Array]) -> list[Array]:
    """Return a seeded few tiles of each case, enough in all for steady statistics."""
    random, most = np.random.default_rng(0), max(_LEAST_TILES_SAMPLED, TRAINING_TILES // len(bags))
    return [bag[random.permutation(len(bag))[:most]] for bag in bags]


def _finite(values: Sequence[float]) -> Array:
    return np.array([value for value in values if np.isfinite(value)])
