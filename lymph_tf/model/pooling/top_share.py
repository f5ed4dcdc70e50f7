"""Each class scores the mean logit of the share of tiles that favour it most.

With all of the tiles, that is the plain mean. With a tenth, it finds disease that fills a tenth.
"""

import math
from collections.abc import Sequence

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.pooling.betting import ERROR_BOUND, lower_bounds
from lymph_tf.model.pooling.calibration import Scaling, fit_scaling
from lymph_tf.model.pooling.logits import centred, class_logits, softmax
from lymph_tf.model.pooling.protocol import Labelled, Pooled
from lymph_tf.model.pooling.tile_classifier import TileClassifierPooling
from lymph_tf.model.rule import Rule
from lymph_tf.settings.schema import PoolingName

# Logits are clipped where all but this share of the held-out ones lie. No single tile can then
# outweigh the others, which is also what lets a sample bound the mean.
_CLIPPED = 0.005
_LEVELS = 32  # at which a sample measures the tiles' excess, to bound the mean of the top share
_MOST_LOOKS = 64  # at a growing sample; more than a billion tiles would need


class TopShare(TileClassifierPooling):
    sampling_obstacle = ""

    def __init__(self, name: PoolingName, share: float) -> None:
        self.name, self.telling_share = name, share
        self.tiles_share_label = share == 1

    def case_scores(self, logits: Array) -> Array:
        return self._top_mean(centred(logits))

    def case_logits(self, outputs: Array) -> Array:
        return self.case_scores(outputs)

    def limited(self, rule: Rule, cases: Sequence[Labelled]) -> Rule:
        logits = class_logits(np.concatenate([case.outputs for case in cases]), rule)
        sizes = np.abs(centred(logits)).max(axis=1)
        return rule.changed(logit_limit=max(float(np.quantile(sizes, 1 - _CLIPPED)), 1e-6))

    def calibrated(self, rule: Rule, cases: Sequence[Labelled], weights: Array) -> Rule:
        rule = self.limited(rule, cases)
        scores = np.array([self._top_mean(_clipped(case.outputs, rule)) for case in cases])
        labels = np.array([case.label for case in cases])
        # A class such as "normal" has no telling tiles of its own, and then gets little gain.
        gain, shift = fit_scaling(scores, labels, weights, gain_per_class=self.telling_share < 1)
        return rule.changed(gain=tuple(gain.tolist()), shift=tuple(shift.tolist()))

    def pool(self, outputs: Array, has_say: Array, rule: Rule) -> Pooled:
        scaling, logits = _scaling(rule), class_logits(outputs, rule)
        scores = self._top_mean(_clipped(outputs[has_say], rule))
        probabilities = softmax(scaling.logits(scores)) @ rule.merging
        if self.telling_share < 1:
            # Most of a case's tiles are not of its class, so only cases can calibrate them.
            logits = scaling.logits(centred(logits))
        return self._pooled(probabilities, probabilities, logits, has_say, rule)

    def is_settled(self, outputs: Array, population: int, rule: Rule) -> bool:
        """The decision must be the same wherever within their bounds the classes' scores lie."""
        drawn = outputs[~np.isnan(outputs[:, 0])]
        if rule.logit_limit is None or not len(drawn):
            return False
        least, most = map(_scaling(rule).logits, self._score_bounds(drawn, rule, rule.logit_limit))
        members = rule.merging.T > 0
        lowest = (softmax(np.where(members, least, most)) * members).sum(axis=1)
        highest = (softmax(np.where(members, most, least)) * members).sum(axis=1)
        if rule.triage_class is not None:
            triage = rule.classes.index(rule.triage_class)
            if lowest[triage] < rule.triage_threshold <= highest[triage]:
                return False
        elif highest.max() < rule.case_threshold:
            return True  # it goes to review, whichever class leads
        winner = int(lowest.argmax())
        leads = lowest[winner] > np.delete(highest, winner).max()
        return bool(leads and not lowest[winner] < rule.case_threshold <= highest[winner])

    def _top_mean(self, logits: Array) -> Array:
        count = math.ceil(self.telling_share * len(logits))
        if count < len(logits):
            logits = np.partition(logits, -count, axis=0)[-count:]
        return np.asarray(logits.mean(axis=0))

    def _score_bounds(self, drawn: Array, rule: Rule, limit: float) -> tuple[Array, Array]:
        """Return the least and the most that each class's score over all tiles can be."""
        values = (_clipped(drawn, rule) + limit) / (2 * limit)
        alpha = ERROR_BOUND / (2 * values.shape[1] * _MOST_LOOKS)
        if self.telling_share == 1:
            least, most = lower_bounds(values, alpha), 1 - lower_bounds(1 - values, alpha)
        else:
            least, most = _top_mean_bounds(values, self.telling_share, alpha)
        return (2 * least - 1) * limit, (2 * most - 1) * limit


def _top_mean_bounds(values: Array, share: float, alpha: float) -> tuple[Array, Array]:
    """Bound the mean of each column's top share. `values` lie between 0 and 1.

    That mean is the least, over all levels, of the level plus the mean excess over it divided by
    the share (Rockafellar and Uryasev, 2000).
    """
    levels = np.arange(_LEVELS) / _LEVELS
    excess = ((values[:, :, None] - levels).clip(0) / (1 - levels)).reshape(len(values), -1)

    def least_over_levels(mean_excess: Array) -> Array:
        sums = levels + (1 - levels) * mean_excess.reshape(-1, _LEVELS) / share
        return np.asarray(sums.min(axis=1, initial=1))

    # The lower bound need hold only at the level just above the true one, at most a step away.
    least = least_over_levels(lower_bounds(excess, alpha)) - 1 / _LEVELS
    return least, least_over_levels(1 - lower_bounds(1 - excess, alpha / _LEVELS))


def _clipped(outputs: Array, rule: Rule) -> Array:
    limit = rule.logit_limit or np.inf
    return np.asarray(centred(class_logits(outputs, rule)).clip(-limit, limit))


def _scaling(rule: Rule) -> Scaling:
    return Scaling(np.array(rule.gain or 1.0), np.array(rule.shift or 0.0))
