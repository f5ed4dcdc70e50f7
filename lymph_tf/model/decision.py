"""Whether a case is called, and if not, why."""

from dataclasses import dataclass

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.familiarity import strangeness
from lymph_tf.model.pooling import pool
from lymph_tf.model.pooling.protocol import Pooled
from lymph_tf.model.rule import ROUNDING, Rule, is_confident

TOO_LITTLE = "too little tissue"
UNFAMILIAR = "unfamiliar tissue"
UNSURE = "low confidence"
NO_BOUND = "no bound on wrong calls"
UNSETTLED = "sample not settled"
UNFAMILIAR_SLIDE = "an unfamiliar slide"
SLIDES_DISAGREE = "slides disagree"
LEAST_FAMILIAR_SHARE = 0.5  # with less, what was set aside may well be the disease
# One slide is noisier than its case, so it must be surer than a call to speak against it.
_CLEAR_SLIDE = 0.8


@dataclass(frozen=True)
class Opinion:
    """What a model makes of some tiles: those of a case, or of one of its slides."""

    pooled: Pooled
    familiar: Array  # for each tile, whether it is like the training tissue
    strangeness: float  # the median distance of the tiles that have a say

    @property
    def familiar_share(self) -> float:
        return float(self.familiar.mean())


def familiar_tiles(distances: Array, rule: Rule) -> Array:
    """Return, for each tile, whether it lies near enough to the training tiles to have a say."""
    if rule.max_tile_distance is None:
        return np.asarray(np.isfinite(distances))
    return np.asarray(distances <= rule.max_tile_distance)


def tiles_with_a_say(familiar: Array) -> Array:
    """Return the familiar tiles, or all if there is none, so that a case still has an answer."""
    return familiar if familiar.any() else np.ones(len(familiar), bool)


def form_opinion(outputs: Array, distances: Array, rule: Rule) -> Opinion:
    """Pool the familiar tiles. Both arrays have a row for each tile."""
    familiar = familiar_tiles(distances, rule)
    has_say = tiles_with_a_say(familiar)
    return Opinion(pool(outputs, rule, has_say), familiar, strangeness(distances[has_say]))


def needs_triage(pooled: Pooled, rule: Rule) -> bool:
    """Whether the triage class has enough support that it must not be overlooked."""
    if rule.triage_class is None:
        return False
    support = pooled.support[rule.classes.index(rule.triage_class)]
    return bool(support >= rule.triage_threshold - ROUNDING)


def would_overlook_triage(pooled: Pooled, rule: Rule) -> bool:
    """Whether another class leads, although the triage class cannot be ruled out."""
    return needs_triage(pooled, rule) and rule.classes[pooled.winner] != rule.triage_class


def differential(pooled: Pooled, rule: Rule) -> list[str]:
    """Return the classes that cannot be ruled out: the leading one, then the likeliest first."""
    order = np.argsort(-pooled.probabilities, kind="stable").tolist()
    possible = [n for n in order if pooled.probabilities[n] >= rule.differential_threshold]
    return [rule.classes[number] for number in dict.fromkeys([pooled.winner, *possible])]


def reasons_for_review(opinion: Opinion, rule: Rule) -> list[str]:
    """Return every reason that applies to a case's tiles as a whole."""
    reasons, pooled = doubts_about_tissue(opinion, rule), opinion.pooled
    if rule.no_calls:
        reasons.append(NO_BOUND)
    elif not rule.beats_chance or not is_confident(pooled.support, rule.case_threshold):
        reasons.append(UNSURE)
    if would_overlook_triage(pooled, rule):
        reasons.append(f"possible {rule.triage_class}")
    return reasons


def doubts_about_tissue(opinion: Opinion, rule: Rule) -> list[str]:
    """Return the reasons for review that do not depend on which class leads."""
    reasons = []
    is_strange = rule.max_strangeness is not None and opinion.strangeness > rule.max_strangeness
    if is_strange or opinion.familiar_share < LEAST_FAMILIAR_SHARE:
        reasons.append(UNFAMILIAR)
    if np.count_nonzero(opinion.pooled.has_say) < rule.min_tiles:
        reasons.append(TOO_LITTLE)
    return reasons


def objection(slide: Opinion, case: Opinion, rule: Rule) -> str:
    """Say why one slide sends its case to review, as a transformation might; empty if not."""
    if not rule.checks_slides or len(slide.familiar) < rule.min_tiles:
        return ""
    if slide.familiar_share < LEAST_FAMILIAR_SHARE:
        return UNFAMILIAR_SLIDE
    threshold = max(_CLEAR_SLIDE, rule.case_threshold) if rule.makes_calls else _CLEAR_SLIDE
    is_clear = is_confident(slide.pooled.support, threshold)
    return SLIDES_DISAGREE if is_clear and slide.pooled.winner != case.pooled.winner else ""
