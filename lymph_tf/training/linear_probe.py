"""A linear tile classifier on frozen features, which chooses its own settings by inner folds."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.linear import Cases, Covariance, Setting, discriminants
from lymph_tf.model.pooling.calibration import Scaling, fit_scaling, log_losses
from lymph_tf.model.pooling.logits import softmax
from lymph_tf.model.pooling.tile_classifier import TileClassifierPooling
from lymph_tf.training.bags import TrainingBags

# Coarse steps over a wide range: neighbouring values are averaged, so finer ones gain nothing.
_SITE_WEIGHTS = (1.0, 8.0, 64.0)
_TILE_WEIGHTS = (0.1, 1.0)
SHRINKAGES = (0.03, 0.1, 0.3, 1.0, 3.0, 20.0)
# This setting and the first pooling stay unless the inner folds clearly prefer another. It is
# the best on lymph node patches, and the settings near it are nearly as good.
_USUAL = Setting(1.0, 1.0, 0.3)
# "Clearly" is one standard error in a large cohort, and two with this many cases. The best of many
# settings on a handful of cases is best by luck.
_SMALL_COHORT = 30
_REFITS = 3  # on each case's most telling tiles; by then they have stopped changing
_PICKER = Setting(8.0, 1.0, 1.0)  # the head that picks those tiles, from the middle of the ranges
_SEPARATED = 0.05  # in log loss: a probability of 95% for the right class
_CLEAR_GAIN = 0.01  # in log loss, so that where every pooling is perfect the first one stays


@dataclass(frozen=True)
class LinearProbe:
    kernel: Array  # logits are raw features times this, plus the bias
    bias: Array
    pooling: TileClassifierPooling
    chosen: dict[str, float]  # the geometric mean of the settings that were averaged
    loss: float  # the held-out cases' mean log loss
    held_out: list[Array]  # each case's tile logits, from heads that left its inner fold out


@dataclass(frozen=True)
class _Trial:
    """One pooling's settings, tried on the inner folds."""

    pooling: TileClassifierPooling
    heads: Array  # for each inner fold, and then for all cases, a head for each setting
    losses: Array  # each case's held-out log loss under the leading setting
    mix: Array  # each setting's weight in the average


def fit_linear_probe(
    bags: TrainingBags, poolings: Sequence[TileClassifierPooling], shrinkages: Sequence[float]
) -> LinearProbe:
    """Choose the settings and the pooling. The first stays unless another is clearly better."""
    site_weights = _SITE_WEIGHTS if bags.has_sites else _SITE_WEIGHTS[:1]
    settings = [Setting(*own) for own in itertools.product(site_weights, _TILE_WEIGHTS, shrinkages)]
    heads = _heads(bags, settings, {pooling.telling_share for pooling in poolings})
    usual = int(np.abs(np.log(settings) - np.log(_USUAL)).sum(axis=1).argmin())
    best, *others = [_trial(bags, own, heads[own.telling_share], usual) for own in poolings]
    for other in others:
        if _is_behind(best.losses - _CLEAR_GAIN, other.losses, bags.weights, _clearly(bags)):
            best = other
    mixed = np.tensordot(best.mix, best.heads, (0, 1))
    if best.pooling.telling_share == 1:  # otherwise most tiles are not of their case's class
        mixed = _with_tile_scaling(bags, mixed)
    *fold_heads, head = (bags.for_raw_features(head) for head in mixed)
    chosen = np.exp(best.mix @ np.log(settings))
    return LinearProbe(
        kernel=head[:-1],
        bias=head[-1],
        pooling=best.pooling,
        chosen={
            name: float(f"{value:.3g}") for name, value in zip(Setting._fields, chosen, strict=True)
        },
        loss=float(best.losses @ bags.weights),
        held_out=bags.held_out_logits(fold_heads),
    )


def _heads(
    bags: TrainingBags, settings: Sequence[Setting], shares: set[float]
) -> dict[float, Array]:
    """Solve every setting without each inner fold, and then with all, for each telling share."""
    means, parts = bags.means(), bags.within_case_sums()
    heads: dict[float, list[Array]] = {share: [] for share in shares}
    for fold in range(len(parts) + 1):  # the last leaves nothing out
        train = bags.without_fold(fold)
        within = reduce(add, parts[:fold] + parts[fold + 1 :]) * (1 / np.count_nonzero(train))
        for share, own in heads.items():
            own.append(solve_heads(bags, means, train, within, share, settings))
    return {share: np.array(own) for share, own in heads.items()}


def solve_heads(
    bags: TrainingBags,
    means: Array,
    train: Array,
    within: Covariance,
    share: float,
    settings: Sequence[Setting],
) -> Array:
    """Solve a head for each setting, from the most telling `share` of the `train` cases' tiles."""
    for _ in range(_REFITS if share < 1 else 0):
        means = bags.telling_means(_solve(bags, means, train, within, [_PICKER])[0], share)
    return _solve(bags, means, train, within, settings)


def _solve(
    bags: TrainingBags, means: Array, train: Array, within: Covariance, settings: Sequence[Setting]
) -> Array:
    cases = Cases(means[train], bags.labels[train], bags.sites[train])
    return discriminants(cases, bags.classes, within, bags.directions, settings)


def _trial(bags: TrainingBags, pooling: TileClassifierPooling, heads: Array, usual: int) -> _Trial:
    """Score each setting on held-out cases. If `usual` loses, mix all that tie with the best."""
    _, count, rows, classes = heads.shape
    side_by_side = heads.transpose(0, 2, 1, 3).reshape(len(heads), rows, count * classes)

    def logits(cases: Iterable[Array]) -> Iterator[Array]:
        for tiles, fold in zip(cases, bags.folds, strict=True):
            head = side_by_side[fold]
            yield (tiles @ head[:-1] + head[-1]).reshape(-1, count, classes)

    scores = np.array([pooling.case_scores(own) for own in logits(bags.by_case())], np.float64)
    losses, gains = [], []
    for own in scores.swapaxes(0, 1):
        scaling = fit_scaling(own, bags.labels, bags.weights, pooling.telling_share < 1)
        losses.append(log_losses(softmax(scaling.logits(own)), bags.labels))
        gains.append(scaling.gain.mean())
    best = min(losses, key=lambda own: own @ bags.weights)
    contenders = dict(enumerate(losses))
    if best @ bags.weights < _SEPARATED and pooling.telling_share == 1:
        # Cases that are all plainly right cannot tell settings apart, but their tiles still can.
        sound = [n for n, own in enumerate(losses) if own @ bags.weights < _SEPARATED]
        sampled = list(logits(bags.samples))
        contenders = {n: _tile_losses([own[:, n] for own in sampled], bags) for n in sound}
    rival, mix = min(contenders.values(), key=lambda own: own @ bags.weights), np.zeros(count)
    if usual in contenders and not _is_behind(
        contenders[usual], rival, bags.weights, _clearly(bags)
    ):
        return _Trial(pooling, heads, losses[usual], np.eye(count)[usual])
    for number, own in contenders.items():
        if not _is_behind(own, rival, bags.weights, errors=1):
            mix[number] = gains[number]
    return _Trial(pooling, heads, best, mix / mix.sum())


def _clearly(bags: TrainingBags) -> float:
    return 1 + _SMALL_COHORT / len(bags.labels)


def _is_behind(losses: Array, rival: Array, weights: Array, errors: float) -> bool:
    """Whether the mean loss exceeds the rival's by more than so many paired standard errors."""
    gaps = losses - rival
    mean = gaps @ weights
    return bool(mean > errors * math.sqrt(np.square(gaps - mean) @ np.square(weights)))


def _tile_scaling(logits: Sequence[Array], bags: TrainingBags) -> Scaling:
    """Calibrate each case's held-out tile logits, with every tile taking its case's label."""
    sizes = [len(own) for own in logits]
    labels, weights = np.repeat(bags.labels, sizes), np.repeat(bags.weights / sizes, sizes)
    return fit_scaling(np.concatenate(logits), labels, weights, gain_per_class=False)


def _tile_losses(logits: Sequence[Array], bags: TrainingBags) -> Array:
    """Return each case's mean log loss over its tiles."""
    scaling, sizes = _tile_scaling(logits, bags), np.array([len(own) for own in logits])
    probabilities = softmax(scaling.logits(np.concatenate(logits)))
    losses = log_losses(probabilities, np.repeat(bags.labels, sizes))
    return np.asarray(np.add.reduceat(losses, np.cumsum(sizes) - sizes) / sizes)


def _with_tile_scaling(bags: TrainingBags, heads: Array) -> Array:
    """Scale the heads so that a tile's logits say how sure that tile alone can make one."""
    pairs = zip(bags.samples, bags.folds, strict=True)
    scaling = _tile_scaling([tiles @ heads[f, :-1] + heads[f, -1] for tiles, f in pairs], bags)
    scaled = heads * scaling.gain
    scaled[:, -1] += scaling.shift
    return np.asarray(scaled)
