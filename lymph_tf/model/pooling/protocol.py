"""What every pooling rule provides. Nothing outside this package asks which rule it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeVar

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.rule import Rule, leading
from lymph_tf.settings.schema import PoolingName

if TYPE_CHECKING:
    from lymph_tf.model.pooling.tile_classifier import TileClassifierPooling

Networks = TypeVar("Networks", covariant=True)


@dataclass(frozen=True)
class Pooled:
    """One case's answer and each tile's part in it. Columns follow `Rule.classes`."""

    probabilities: Array
    support: Array  # the figure that is held against the case threshold
    votes: Array | None  # each class's share of the tiles, where tiles have classes of their own
    has_say: Array  # for each tile, whether it counts towards the figures above
    tile_scores: Array  # what `tiles.parquet` shows for each tile
    tile_classes: Array  # the class that each tile on its own speaks for
    leaning: Array  # how far each tile's own logits favour each class over the next best
    contributions: Array  # how much each tile adds to each class; only their order has meaning

    @property
    def winner(self) -> int:
        """The leading class."""
        return int(leading(self.support[None], self.probabilities[None])[0])

    def ranking(self) -> Array:
        """Return the tiles that have a say, the one that adds most to the leading class first."""
        order = np.argsort(-self.contributions[:, self.winner], kind="stable")
        return np.asarray(order[self.has_say[order]])


@dataclass(frozen=True)
class Labelled:
    """The outputs of a held-out case's familiar tiles, and its trained class."""

    outputs: Array
    label: int


@dataclass(frozen=True)
class Evidence:
    """Tile numbers, the most telling first."""

    supporting: list[int]
    opposing: list[int]


@dataclass(frozen=True)
class Wording:
    """How tables and pages name a rule's figures."""

    support: str = "probability"
    support_column: str = "p"  # the prefix of the columns of `cases.csv` that hold it
    tile_score: str = "Probability of"
    tile_column: str = "p"  # the prefix of its columns in `tiles.parquet`
    tile_caption: str = "{:.0f}%"  # takes a tile's score, in percent
    coolest: str = "0%"  # the ends of a heatmap's legend
    hottest: str = "100%"


class Trainer(Protocol[Networks]):
    """The ways to fit networks to one fold's cases. A pooling rule picks the one that it needs."""

    def tile_classifier(self, pooling: "TileClassifierPooling") -> Networks: ...

    def attention_network(self) -> Networks: ...


class Pooling(Protocol):
    name: PoolingName
    wording: Wording
    has_votes: bool  # whether each tile has class probabilities of its own, and so a vote
    tiles_share_label: bool  # whether most of a case's tiles are expected to show its class
    # Why no sample of a case's tiles can settle its answer; empty if one can.
    sampling_obstacle: str

    def fit(self, trainer: Trainer[Networks]) -> Networks:
        """Fit the networks whose outputs this rule pools."""

    def calibrated(self, rule: Rule, cases: Sequence[Labelled], weights: Array) -> Rule:
        """Fit the rule's probabilities to held-out cases, whose `weights` sum to 1."""

    def limited(self, rule: Rule, cases: Sequence[Labelled]) -> Rule:
        """Limit how much one tile can add, if a sample needs that to bound the answer."""

    def case_logits(self, outputs: Array) -> Array:
        """Reduce a case's outputs to a raw logit for each class, which a bias only shifts."""

    def pool(self, outputs: Array, has_say: Array, rule: Rule) -> Pooled:
        """Pool the head's outputs, which have a row for each tile."""

    def evidence(self, pooled: Pooled, count: int) -> Evidence:
        """Pick up to `count` tiles for the leading class, and as many against it."""

    def heat(self, pooled: Pooled) -> Array:
        """Return a value from 0 to 1 for each tile and class, to paint a heatmap with."""

    def logit_weights(self, weights: Array) -> Array:
        """Extend weights for the class logits to all of the head's outputs."""

    def is_settled(self, outputs: Array, population: int, rule: Rule) -> bool:
        """Whether tiles drawn at random from `population` already decide the case.

        `outputs` is in the order drawn. A tile that was dropped or has no say has a row of NaN.
        """
