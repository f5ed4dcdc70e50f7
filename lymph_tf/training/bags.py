"""Training cases' features in memory, read once and standardised."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.cohort.examples import Example, calibration_weights
from lymph_tf.cohort.splits import inner_folds
from lymph_tf.errors import InputError
from lymph_tf.model.familiarity import TILES_PER_CASE, sample_tiles
from lymph_tf.model.linear import (
    Covariance,
    group_means,
    is_tame,
    magnitudes,
    main_directions,
    standardiser,
    usual_magnitude,
)
from lymph_tf.model.pooling.logits import centred
from lymph_tf.settings.settled import SettledRecipe
from lymph_tf.slides.features import read_bag
from lymph_tf.store.cache import Stamp

_DIRECTIONS = 256  # in which covariances are full
_REMEMBERED_BYTES = 256 * 2**20  # in each worker, since every fold reads nearly the same files


class _RecentBags:
    """Keeps the bags that were read last. Small files cost more to open than to use."""

    def __init__(self) -> None:
        self._bags: OrderedDict[object, Array] = OrderedDict()
        self._bytes = 0

    def read(
        self, files: Sequence[Path], most: int | None, seed: int, early: bool = False
    ) -> Array:
        """Return a seeded sample of the files' features, which must not be changed."""
        key = tuple(files), tuple(map(Stamp.of, files)), most, seed, early
        if key not in self._bags:
            self._bags[key] = read_bag(files, most, seed, early)
            self._bytes += self._bags[key].nbytes
        bag = self._bags[key]
        while self._bytes > _REMEMBERED_BYTES:
            self._bytes -= self._bags.popitem(last=False)[1].nbytes
        return bag


recent_bags = _RecentBags()


def find_wild_cases(examples: Sequence[Example], recipe: SettledRecipe) -> tuple[int, ...]:
    """Return the places of the cases whose features are mostly zero, or on another scale."""
    most = recipe.train.max_tiles_per_case if recipe.linear_probe else TILES_PER_CASE
    sizes = [magnitudes(recent_bags.read(e.files, most, recipe.seed)) for e in examples]
    usual = usual_magnitude(sizes)
    return tuple(number for number, own in enumerate(sizes) if is_tame(own, usual).mean() < 0.5)


class TrainingBags:
    """The tiles of all cases in one array, with a label, a site and an inner fold for each case."""

    def __init__(self, examples: Sequence[Example], classes: int, recipe: SettledRecipe) -> None:
        def read(files: Sequence[Path]) -> Array:
            return recent_bags.read(files, recipe.train.max_tiles_per_case, recipe.seed)

        self.classes = classes
        self.labels = np.array([example.label for example in examples])
        if np.bincount(self.labels, minlength=classes).min() == 0:
            raise InputError(
                "A class has no training case whose features are usable. Extract "
                "again the files whose features are all zero, or on another scale than the rest."
            )
        names, self.sites = np.unique([example.site for example in examples], return_inverse=True)
        self.has_sites = len(names) > 1
        if not self.has_sites:
            self.sites = np.arange(len(examples))
        self.folds = inner_folds(examples, recipe.seed).folds
        self.weights = calibration_weights(examples, recipe.train)
        self._plain = [read(example.files) for example in examples]
        usual, bags = usual_magnitude([magnitudes(bag) for bag in self._plain]), []
        for example, plain in zip(examples, self._plain, strict=True):
            bag = np.concatenate([plain, *map(read, example.views)]) if example.views else plain
            tame = is_tame(magnitudes(bag), usual)
            bags.append(bag if tame.all() or not tame.any() else bag[tame])
        self._sizes = np.array([len(bag) for bag in bags])
        self._owners = np.repeat(np.arange(len(bags)), self._sizes)
        self._centre, self._spread = standardiser(np.concatenate(sample_tiles(bags)))
        self._tiles = np.concatenate(bags)
        self._tiles -= self._centre
        self._tiles /= self._spread
        self.samples = sample_tiles(list(self.by_case()))
        means, sampled = self.means(), np.concatenate(self.samples)
        # The directions serve the cases' means and their tiles alike, and know no label.
        rows = np.vstack([means / len(means) ** 0.5, sampled / len(sampled) ** 0.5])
        self.directions = main_directions(rows, _DIRECTIONS)

    def without_fold(self, fold: int) -> Array:
        """Mark the cases outside an inner fold, and any that is the only one of its class."""
        return np.asarray((self.folds != fold) | (np.bincount(self.labels)[self.labels] == 1))

    def by_case(self) -> Iterator[Array]:
        return iter(np.split(self._tiles, np.cumsum(self._sizes)[:-1]))

    def means(self) -> Array:
        return group_means(self._tiles, self._owners, np.ones(len(self._tiles)))

    def telling_means(self, head: Array, share: float) -> Array:
        """Return each case's mean over the share of its tiles that favour its own class most."""
        logits = centred(self._tiles @ head[:-1])
        favour = logits[np.arange(len(logits)), self.labels[self._owners]]
        # By case, and then by falling favour. One key sorts ten times faster than two.
        order = np.argsort(self._owners * (2 * float(np.ptp(favour)) + 1) - favour)
        ranks = np.arange(len(order)) - (np.cumsum(self._sizes) - self._sizes)[self._owners]
        telling = order[ranks < np.ceil(share * self._sizes)[self._owners]]
        return group_means(self._tiles[telling], self._owners[telling], np.ones(len(telling)))

    def within_case_sums(self) -> list[Covariance]:
        """Return, for each inner fold, the sum of its cases' covariances among their own tiles."""
        means, sums = self.means(), []
        for fold in np.unique(self.folds):
            offsets = [self.samples[n] - means[n] for n in np.flatnonzero(self.folds == fold)]
            weights = np.concatenate([np.full(len(own), 1 / len(own)) for own in offsets])
            sums.append(Covariance.of(np.concatenate(offsets), weights, self.directions))
        return sums

    def for_raw_features(self, head: Array) -> Array:
        """Fold the standardising into a head, whose last row is its bias."""
        kernel = head[:-1] / self._spread[:, None]
        return np.vstack([kernel, head[-1] - self._centre @ kernel]).astype(np.float32)

    def held_out_logits(self, heads: Sequence[Array]) -> list[Array]:
        """Run each case's own tiles through its inner fold's head, which takes raw features."""
        pairs = zip(self._plain, self.folds, strict=True)
        return [bag @ heads[fold][:-1] + heads[fold][-1] for bag, fold in pairs]
