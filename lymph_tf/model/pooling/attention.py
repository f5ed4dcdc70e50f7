"""A learned weight for each tile and class decides how much the tile's logit counts."""

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.pooling.logits import class_logits, leaning, softmax
from lymph_tf.model.pooling.protocol import Evidence, Networks, Pooled, Trainer, Wording
from lymph_tf.model.rule import Rule


class Attention:
    """Its head gives each tile an attention score for each class, and then the class logits."""

    wording = Wording(
        tile_score="Attention for",
        tile_column="attention",
        tile_caption="attention {:.2g}%",
        coolest="least",
        hottest="most in this case",
    )
    sampling_obstacle = "With attention, one unread tile can outweigh all the others"

    def fit(self, trainer: Trainer[Networks]) -> Networks:
        return trainer.attention_network()

    def pool(self, outputs: Array, rule: Rule) -> Pooled:
        logits, merging = class_logits(outputs, rule), rule.merging
        attention = softmax(outputs[:, : len(merging)], axis=0)
        probabilities = softmax((attention * logits).sum(axis=0)) @ merging
        weights = attention @ (merging / merging.sum(axis=0))
        return Pooled(probabilities, probabilities, weights, leaning(logits, rule), weights)

    def evidence(self, pooled: Pooled, count: int) -> Evidence:
        supporting = pooled.ranking()[:count].tolist()
        margins = pooled.leaning[:, pooled.winner]
        rival_attention = np.delete(pooled.tile_scores, pooled.winner, axis=1).max(axis=1)
        doubters = np.argsort(margins * rival_attention, kind="stable")[: 2 * count].tolist()
        opposing = [tile for tile in doubters if margins[tile] < 0 and tile not in supporting]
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
