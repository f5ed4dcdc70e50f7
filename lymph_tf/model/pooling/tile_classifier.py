"""What the rules that pool a tile classifier's answers have in common."""

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.pooling.protocol import Evidence, Networks, Pooled, Trainer, Wording
from lymph_tf.model.rule import Rule


class TileClassifierPooling:
    """A base for rules whose head gives each tile its own class logits. They add `pool`."""

    wording = Wording()
    sampling_obstacle = "No bound is known for this pooling rule"

    def fit(self, trainer: Trainer[Networks]) -> Networks:
        return trainer.tile_classifier()

    def evidence(self, pooled: Pooled, count: int) -> Evidence:
        ranking = pooled.ranking()
        agrees = pooled.leaning[ranking, pooled.winner] >= 0
        by_doubt = np.argsort(pooled.leaning[:, pooled.winner], kind="stable")
        opposing = by_doubt[: np.count_nonzero(~agrees)]
        return Evidence(ranking[agrees][:count].tolist(), opposing[:count].tolist())

    def heat(self, pooled: Pooled) -> Array:
        return pooled.tile_scores

    def logit_weights(self, weights: Array) -> Array:
        return weights

    def is_settled(self, outputs: Array, population: int, rule: Rule) -> bool:
        return False
