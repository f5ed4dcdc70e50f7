"""A learned weight for each tile and class decides how much the tile's logit counts."""

from collections.abc import Sequence

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.pooling.calibration import with_temperature
from lymph_tf.model.pooling.logits import class_logits, leaning, softmax
from lymph_tf.model.pooling.protocol import Evidence, Labelled, Networks, Pooled, Trainer, Wording
from lymph_tf.model.rule import Rule
from lymph_tf.settings.schema import PoolingName


class Attention:
    """Its head gives each tile an attention score for each class, and then the class logits."""

    name: PoolingName = "attention"
    wording = Wording(
        tile_score="Attention for",
        tile_column="attention",
        tile_caption="attention {:.2g}%",
        coolest="least",
        hottest="most in this case",
    )
    has_votes = False
    tiles_share_label = False
    sampling_obstacle = "With attention, one unread tile can outweigh all the others"

    def fit(self, trainer: Trainer[Networks]) -> Networks:
        return trainer.attention_network()

    def calibrated(self, rule: Rule, cases: Sequence[Labelled], weights: Array) -> Rule:
        return with_temperature(self, rule, cases)

    def limited(self, rule: Rule, cases: Sequence[Labelled]) -> Rule:
        return rule

    def case_logits(self, outputs: Array) -> Array:
        scores, logits = np.hsplit(outputs, 2)
        return np.asarray((softmax(scores, axis=0) * logits).sum(axis=0))

    def pool(self, outputs: Array, has_say: Array, rule: Rule) -> Pooled:
        logits, merging = class_logits(outputs, rule), rule.merging
        attention = softmax(np.where(has_say[:, None], outputs[:, : len(merging)], -np.inf), axis=0)
        probabilities = softmax((attention * logits).sum(axis=0)) @ merging
        weights = attention @ (merging / merging.sum(axis=0))
        margins = leaning(logits, rule)
        return Pooled(
            probabilities=probabilities,
            support=probabilities,
            votes=None,
            has_say=has_say,
            tile_scores=weights,
            # Each class's weights sum to 1 whether or not it is there, so they name no class.
            tile_classes=margins.argmax(axis=1),
            leaning=margins,
            contributions=weights,
        )

    def evidence(self, pooled: Pooled, count: int) -> Evidence:
        supporting = pooled.ranking()[:count].tolist()
        margins = pooled.leaning[:, pooled.winner]
        rival_attention = np.delete(pooled.tile_scores, pooled.winner, axis=1).max(axis=1)
        doubters = np.argsort(margins * rival_attention, kind="stable")[: 2 * count].tolist()
        against = (margins < 0) & pooled.has_say
        opposing = [tile for tile in doubters if against[tile] and tile not in supporting]
        return Evidence(supporting, opposing[:count])

    def heat(self, pooled: Pooled) -> Array:
        """Ranks within the case, since a few tiles hold nearly all of the weight."""
        ranks = []
        for weights in pooled.tile_scores.T:
            ordered = np.sort(weights)
            below = np.searchsorted(ordered, weights, "left")
            not_above = np.searchsorted(ordered, weights, "right")
            ranks.append((below + not_above) / (2 * len(weights)))
        return np.column_stack(ranks)

    def logit_weights(self, weights: Array) -> Array:
        return np.concatenate([np.zeros(len(weights)), weights])

    def is_settled(self, outputs: Array, population: int, rule: Rule) -> bool:
        return False
