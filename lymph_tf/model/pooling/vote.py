"""Each tile votes for its likeliest class, and the class with the largest share leads."""

import itertools

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.pooling.betting import ERROR_BOUND, proven_sign
from lymph_tf.model.pooling.logits import class_logits, softmax
from lymph_tf.model.pooling.protocol import Pooled, Wording
from lymph_tf.model.pooling.tile_classifier import TileClassifierPooling, ballots, vote
from lymph_tf.model.rule import ROUNDING, Rule
from lymph_tf.settings.schema import PoolingName


class Vote(TileClassifierPooling):
    name: PoolingName = "vote"
    wording = Wording(support="share of the vote", support_column="votes")
    sampling_obstacle = ""

    def case_scores(self, logits: Array) -> Array:
        return np.asarray(np.eye(logits.shape[-1])[logits.argmax(axis=-1)].mean(axis=0))

    def pool(self, outputs: Array, has_say: Array, rule: Rule) -> Pooled:
        logits = class_logits(outputs, rule)
        tiles = softmax(logits) @ rule.merging
        shares = vote(tiles[has_say], rule.patch_threshold)
        return self._pooled(tiles[has_say].mean(axis=0), shares, logits, has_say, rule)

    def is_settled(self, outputs: Array, population: int, rule: Rule) -> bool:
        """Every condition of the decision is the sign of a weighted sum of the ballots."""
        # A dropped tile's NaN is never sure enough, so it casts no ballot.
        cast = ballots(softmax(class_logits(outputs, rule)) @ rule.merging, rule.patch_threshold)
        classes = range(len(rule.classes))
        unit, pairs = np.eye(len(classes)), list(itertools.combinations(classes, 2))
        conditions = len(classes) + len(pairs) + (rule.triage_class is not None)

        def sign(weights: Array) -> int:
            limits = min(weights.min(), 0), max(weights.max(), 0)
            return proven_sign(cast @ weights, limits, population, ERROR_BOUND / conditions)

        if rule.triage_class is not None:
            triage = unit[rule.classes.index(rule.triage_class)]
            if not sign(triage - rule.triage_threshold + ROUNDING):
                return False
        reaches = [sign(unit[own] - rule.case_threshold + ROUNDING) for own in classes]
        if max(reaches) < 0 and rule.triage_class is None:
            return True  # it goes to review, whichever class leads
        beats = np.zeros((len(classes), len(classes)))
        for first, second in pairs:
            beats[first, second] = sign(unit[first] - unit[second])
            beats[second, first] = -beats[first, second]
        winners = np.flatnonzero(beats.sum(axis=1) == len(classes) - 1)
        return any(reaches[winner] for winner in winners)
