"""From a head's per-tile outputs to a case's probabilities, and to a call or a review."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.settings.schema import Section

TOO_LITTLE, UNFAMILIAR, UNSURE = "too little tissue", "unfamiliar tissue", "low confidence"
ROUNDING = 1e-9  # 3 of 5 votes meets a threshold of 0.6


class Rule(Section):
    """Everything that turns outputs into a decision. It is fitted without the test cases."""

    pooling: Literal["vote", "attention"]
    reported_as: dict[str, str]  # each trained class, in the head's order
    temperature: float = 1.0
    patch_threshold: float = 0.0
    case_threshold: float = 0.0
    beats_chance: bool = True  # on validation; a model that does not makes no call
    min_tiles: int = 1
    max_strangeness: float | None = None
    triage_class: str | None = None
    triage_threshold: float = 0.0

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.reported_as.values()))

    @property
    def merging(self) -> Array:
        """A matrix that sums trained classes into reported ones."""
        return np.array(
            [[to == c for c in self.classes] for to in self.reported_as.values()], float
        )


@dataclass(frozen=True)
class Pooled:
    """Columns follow `Rule.classes`."""

    probabilities: Array
    votes: Array | None
    per_tile: Array  # probabilities for a vote; weights that sum to 1 for attention
    leaning: Array  # how far each tile's own logits favour each class

    @property
    def support(self) -> Array:
        return self.probabilities if self.votes is None else self.votes

    @property
    def winner(self) -> int:
        return int(leading(self.support[None], self.probabilities[None])[0])

    def ranking(self) -> Array:
        """Tile numbers, the one that weighs most for the leading class first."""
        weight = self.per_tile if self.votes is None else self.leaning
        return np.argsort(-weight[:, self.winner], kind="stable")


def softmax(logits: Array, axis: int = -1) -> Array:
    raised = np.exp(logits - logits.max(axis=axis, keepdims=True), dtype=np.float64)
    return np.asarray(raised / raised.sum(axis=axis, keepdims=True))


def leading(support: Array, probabilities: Array) -> Array:
    """Per row, the class with most support; probability breaks a tie."""
    tied = support >= support.max(axis=1, keepdims=True) - ROUNDING
    return np.asarray(np.where(tied, probabilities, -1).argmax(axis=1))


def ballots(probabilities: Array, patch_threshold: float) -> Array:
    """One row per tile, with a 1 for its class, or all zeros if it is too unsure to vote."""
    sure = probabilities.max(axis=1, keepdims=True) >= patch_threshold - ROUNDING
    return np.asarray(np.eye(probabilities.shape[1])[probabilities.argmax(axis=1)] * sure)


def vote(probabilities: Array, patch_threshold: float) -> Array:
    counts = ballots(probabilities, patch_threshold).sum(axis=0)
    return np.asarray(counts / max(1, counts.sum()))


def is_confident(support: Array, case_threshold: float) -> Array:
    """Per row: the leader reaches the threshold, and is not tied."""
    second, first = np.moveaxis(np.sort(support, axis=-1)[..., -2:], -1, 0)
    return np.asarray((first >= case_threshold - ROUNDING) & (first > second + ROUNDING))


def pool(outputs: Array, rule: Rule) -> Pooled:
    """`outputs` has a row per tile: logits, preceded for attention by the attention logits."""
    merging = rule.merging
    logits = outputs[:, -len(merging) :].astype(np.float64) / rule.temperature
    tiles = softmax(logits) @ merging
    best = np.where(merging.T[:, None] > 0, logits, -np.inf).max(axis=2).T
    leaning = best - np.column_stack(
        [np.delete(best, column, axis=1).max(axis=1) for column in range(best.shape[1])]
    )
    if rule.pooling == "vote":
        return Pooled(tiles.mean(axis=0), vote(tiles, rule.patch_threshold), tiles, leaning)
    attention = softmax(outputs[:, : len(merging)], axis=0)
    probabilities = softmax((attention * logits).sum(axis=0)) @ merging
    return Pooled(probabilities, None, attention @ (merging / merging.sum(axis=0)), leaning)


def needs_triage(pooled: Pooled, rule: Rule) -> bool:
    return rule.triage_class is not None and bool(
        pooled.support[rule.classes.index(rule.triage_class)] >= rule.triage_threshold - ROUNDING
    )


def reasons_for_review(pooled: Pooled, strangeness: float, rule: Rule) -> list[str]:
    """Every reason that applies; a case with none is called."""
    applies = {
        UNFAMILIAR: rule.max_strangeness is not None and strangeness > rule.max_strangeness,
        TOO_LITTLE: len(pooled.per_tile) < rule.min_tiles,
        UNSURE: not (rule.beats_chance and is_confident(pooled.support, rule.case_threshold)),
        f"possible {rule.triage_class}": needs_triage(pooled, rule)
        and rule.classes[pooled.winner] != rule.triage_class,
    }
    return [reason for reason, found in applies.items() if found]
