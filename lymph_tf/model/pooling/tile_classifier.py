"""What the rules that pool a tile classifier's answers have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.pooling.calibration import with_temperature
from lymph_tf.model.pooling.logits import leaning, softmax
from lymph_tf.model.pooling.protocol import Evidence, Labelled, Networks, Pooled, Trainer, Wording
from lymph_tf.model.rule import ROUNDING, Rule
from lymph_tf.settings.schema import PoolingName


def ballots(probabilities: Array, patch_threshold: float) -> Array:
    """Return a row for each tile: a 1 for its class, or all zeros if it is too unsure to vote."""
    sure = probabilities.max(axis=1, keepdims=True) >= patch_threshold - ROUNDING
    return np.asarray(np.eye(probabilities.shape[1])[probabilities.argmax(axis=1)] * sure)


def vote(probabilities: Array, patch_threshold: float) -> Array:
    """Return each class's share of the tiles that vote."""
    counts = ballots(probabilities, patch_threshold).sum(axis=0)
    return np.asarray(counts / max(1, counts.sum()))


class TileClassifierPooling(ABC):
    """A base for rules whose head gives each tile its own class logits."""

    name: PoolingName
    wording = Wording()
    has_votes = True
    tiles_share_label = True
    sampling_obstacle = "No bound is known for this pooling rule"
    telling_share = 1.0  # of a case's tiles, those that are expected to show its class

    @abstractmethod
    def case_scores(self, logits: Array) -> Array:
        """Reduce logits over their first axis, the tiles, to a raw score for each class."""

    @abstractmethod
    def pool(self, outputs: Array, has_say: Array, rule: Rule) -> Pooled: ...

    def fit(self, trainer: Trainer[Networks]) -> Networks:
        return trainer.tile_classifier(self)

    def calibrated(self, rule: Rule, cases: Sequence[Labelled], weights: Array) -> Rule:
        return with_temperature(self, rule, cases)

    def limited(self, rule: Rule, cases: Sequence[Labelled]) -> Rule:
        return rule

    def case_logits(self, outputs: Array) -> Array:
        return np.asarray(outputs.mean(axis=0))

    def evidence(self, pooled: Pooled, count: int) -> Evidence:
        margins, ranking = pooled.leaning[:, pooled.winner], pooled.ranking()
        by_doubt = np.argsort(margins, kind="stable")
        opposing = by_doubt[(margins[by_doubt] < 0) & pooled.has_say[by_doubt]]
        return Evidence(ranking[margins[ranking] >= 0][:count].tolist(), opposing[:count].tolist())

    def heat(self, pooled: Pooled) -> Array:
        return pooled.tile_scores

    def logit_weights(self, weights: Array) -> Array:
        return weights

    def is_settled(self, outputs: Array, population: int, rule: Rule) -> bool:
        return False

    def _pooled(
        self, probabilities: Array, support: Array, logits: Array, has_say: Array, rule: Rule
    ) -> Pooled:
        """Add each tile's own figures, from its `logits`, to those of the case."""
        tiles, margins = softmax(logits) @ rule.merging, leaning(logits, rule)
        return Pooled(
            probabilities=probabilities,
            support=support,
            votes=vote(tiles[has_say], rule.patch_threshold),
            has_say=has_say,
            tile_scores=tiles,
            tile_classes=tiles.argmax(axis=1),
            leaning=margins,
            contributions=margins,
        )
