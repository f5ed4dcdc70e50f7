"""Whether a pooled case is called, and if not, why."""

from lymph_tf.model.pooling.protocol import Pooled
from lymph_tf.model.rule import ROUNDING, Rule, is_confident

TOO_LITTLE = "too little tissue"
UNFAMILIAR = "unfamiliar tissue"
UNSURE = "low confidence"


def needs_triage(pooled: Pooled, rule: Rule) -> bool:
    """Whether the triage class has enough support that it must not be overlooked."""
    if rule.triage_class is None:
        return False
    support = pooled.support[rule.classes.index(rule.triage_class)]
    return bool(support >= rule.triage_threshold - ROUNDING)


def reasons_for_review(pooled: Pooled, strangeness: float, rule: Rule) -> list[str]:
    """Return every reason that applies. A case with none is called."""
    reasons = []
    if rule.max_strangeness is not None and strangeness > rule.max_strangeness:
        reasons.append(UNFAMILIAR)
    if len(pooled.tile_scores) < rule.min_tiles:
        reasons.append(TOO_LITTLE)
    if not rule.beats_chance or not is_confident(pooled.support, rule.case_threshold):
        reasons.append(UNSURE)
    if needs_triage(pooled, rule) and rule.classes[pooled.winner] != rule.triage_class:
        reasons.append(f"possible {rule.triage_class}")
    return reasons
