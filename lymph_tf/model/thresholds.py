"""Fits a rule's calibration and thresholds on cases that the head was not trained on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.bound import HeldOutAnswers, tolerance_rank
from lymph_tf.model.decision import (
    Opinion,
    doubts_about_tissue,
    familiar_tiles,
    form_opinion,
    tiles_with_a_say,
    would_overlook_triage,
)
from lymph_tf.model.pooling import POOLINGS
from lymph_tf.model.pooling.calibration import log_losses, with_temperature
from lymph_tf.model.pooling.protocol import Labelled
from lymph_tf.model.rule import ErrorBound, Rule
from lymph_tf.settings.schema import DecisionSettings

QC_THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9)  # the grid of the non-Hodgkin study
_DIFFERENTIAL_COVERAGE = 0.9
# Easy held-out cases would otherwise set a limit that rules out the runner-up of a near tie.
_NEVER_RULED_OUT = 1 / 3
_FEWEST_TO_JUDGE_A_SIGNAL = 10  # held-out cases
# The fields of a rule that act on a pooled case, and take no part in pooling it.
_DECIDING = {
    "case_threshold",
    "differential_threshold",
    "triage_threshold",
    "bound",
    "no_calls",
    "beats_chance",
}


@dataclass(frozen=True)
class HeldOutCase:
    """`outputs` and `distances` have a row for each tile, from fits that left the case out."""

    outputs: Array
    distances: Array
    label: int  # its trained class
    site: str = ""


@dataclass(frozen=True)
class HeldOut:
    cases: Sequence[HeldOutCase]
    weights: Array  # of the cases in calibration; they sum to 1
    cohort_size: int  # the cases that the model needed in all, these among them
    across_sites: bool = False  # whether their sites were left out with them
    confounded: str = ""  # a class that cannot be told apart from its site

    def truth(self, rule: Rule) -> Array:
        """Return each case's reported class."""
        return np.asarray(rule.merging.argmax(axis=1)[[case.label for case in self.cases]])

    def sites(self) -> Array:
        """Number the cases' sites. Where sites were not held out, each case is one of its own."""
        if not self.across_sites:
            return np.arange(len(self.cases))
        return np.asarray(np.unique([case.site for case in self.cases], return_inverse=True)[1])

    def opinions(self, rule: Rule) -> list[Opinion]:
        """Pool each case, once for all rules that differ only in what they decide from that."""
        key = rule.model_dump_json(exclude=_DECIDING)
        if key not in self._opinions:
            self._opinions[key] = [form_opinion(c.outputs, c.distances, rule) for c in self.cases]
        return self._opinions[key]

    @cached_property
    def _opinions(self) -> dict[str, list[Opinion]]:
        return {}

    def answers(self, rule: Rule) -> HeldOutAnswers:
        opinions = self.opinions(rule)
        return HeldOutAnswers(
            support=np.array([opinion.pooled.support for opinion in opinions]),
            leading=np.array([opinion.pooled.winner for opinion in opinions]),
            truth=self.truth(rule),
            is_eligible=np.array([_is_eligible(opinion, rule) for opinion in opinions]),
            sites=self.sites(),
        )

    def log_loss(self, rule: Rule) -> float:
        probabilities = np.array([opinion.pooled.probabilities for opinion in self.opinions(rule)])
        return float(log_losses(probabilities, self.truth(rule)).mean())


def fit_rule(rule: Rule, settings: DecisionSettings, held_out: HeldOut) -> Rule:
    """Complete a rule that has its classes, its pooling and its limits on tissue."""
    rule = _calibrated(rule, settings, held_out)
    patch_thresholds = (
        QC_THRESHOLDS if settings.patch_threshold == "auto" else [settings.patch_threshold]
    )
    # Triage comes first, since the bound is on the calls that it lets stand.
    triaged = (
        _with_triage(rule.changed(patch_threshold=patch), settings, held_out)
        for patch in patch_thresholds
    )
    candidates = [_with_threshold(own, settings, held_out) for own in triaged]
    rule = max(candidates, key=lambda r: r.bound.calls if r.bound and r.makes_calls else 0)
    opinions, truth = held_out.opinions(rule), held_out.truth(rule)
    return rule.changed(differential_threshold=_differential_threshold(opinions, truth))


def _calibrated(rule: Rule, settings: DecisionSettings, held_out: HeldOut) -> Rule:
    """Fit the probabilities if the settings ask for it, and in any case the limit on a tile."""
    pooling, (cases, weights) = POOLINGS[rule.pooling], _familiar_cases(rule, held_out)
    if not cases:
        return rule
    if settings.calibrate:
        if len({case.label for case in cases}) == len(rule.reported_as):
            return pooling.calibrated(rule, cases, weights)
        # A shift for each class would rule out the one that has no case here.
        rule = with_temperature(pooling, rule, cases)
    return pooling.limited(rule, cases)


def _with_triage(rule: Rule, settings: DecisionSettings, held_out: HeldOut) -> Rule:
    if rule.triage_class is None:
        return rule
    column = rule.classes.index(rule.triage_class)
    pairs = zip(held_out.opinions(rule), held_out.truth(rule), strict=True)
    scores = [opinion.pooled.support[column] for opinion, own in pairs if own == column]
    threshold = _triage_threshold(scores, settings.triage_sensitivity, len(rule.classes))
    return rule.changed(triage_threshold=threshold)


def _is_eligible(opinion: Opinion, rule: Rule) -> bool:
    return not (doubts_about_tissue(opinion, rule) or would_overlook_triage(opinion.pooled, rule))


def _familiar_cases(rule: Rule, held_out: HeldOut) -> tuple[list[Labelled], Array]:
    """Return the cases that calibrate, and their weights. A wildly scaled file has no say in it."""
    cases, weights = [], []
    for case, weight in zip(held_out.cases, held_out.weights, strict=True):
        if np.isfinite(case.distances).any():
            has_say = tiles_with_a_say(familiar_tiles(case.distances, rule))
            cases.append(Labelled(case.outputs[has_say], case.label))
            weights.append(weight)
    return cases, np.array(weights) / sum(weights)


def _with_threshold(rule: Rule, settings: DecisionSettings, held_out: HeldOut) -> Rule:
    """Set the case threshold and record its bound, or else say why there can be no calls."""
    answers = held_out.answers(rule)
    threshold = settings.case_threshold
    if threshold == "auto":
        safe = answers.lowest_safe_threshold(settings.max_error)
        if safe is None or held_out.confounded:
            why = _why_no_calls(answers, settings.max_error, held_out)
            return rule.changed(no_calls=why, beats_chance=answers.beats_chance())
        threshold = safe
    calls, wrong = (int(marks.sum()) for marks in answers.calls(threshold))
    bound = ErrorBound(
        cases=len(answers.truth),
        calls=calls,
        wrong=wrong,
        upper=answers.error_bound(threshold),
        max_error=settings.max_error,
        across_sites=held_out.across_sites,
    )
    return rule.changed(case_threshold=threshold, bound=bound)


def _why_no_calls(answers: HeldOutAnswers, max_error: float, held_out: HeldOut) -> str:
    if held_out.confounded:
        return (
            f"This model calls nothing: all cases of {held_out.confounded} come from one site that "
            "has no other class, so it may have learned the site. Add cases of that class from "
            "another site, or of other classes from that one."
        )
    count, score = len(answers.truth), answers.balanced_accuracy()
    cause = f"cannot show that at most {max_error:.0%} of its calls would be wrong"
    if not answers.beats_chance():
        cause = "cannot show that it does better than chance"
    remedy = (
        "Even ten times as many cases with such results would not do; it needs a stronger signal, "
        "as from annotated tumour or another encoder."
    )
    if growth := answers.growth_needed(max_error):
        remedy = f"It needs about {math.ceil((growth - 1) * held_out.cohort_size)} more cases."
    elif count < _FEWEST_TO_JUDGE_A_SIGNAL:
        remedy = "It needs more cases, and these are too few to say how many."
    return (
        f"This model calls nothing: its {count} held-out cases (balanced accuracy {score:.2f}) "
        f"{cause}. {remedy}"
    )


def _differential_threshold(opinions: Sequence[Opinion], truth: Array) -> float:
    """Return the probability that the true class reaches nine times in ten (a conformal limit)."""
    if len(truth) / (len(truth) + 1) < _DIFFERENTIAL_COVERAGE:
        return 0.0  # so few cases cannot rule any class out
    reached = [o.pooled.probabilities[own] for o, own in zip(opinions, truth, strict=True)]
    limit = np.sort(reached)[-tolerance_rank(len(truth), _DIFFERENTIAL_COVERAGE)]
    return min(float(limit), _NEVER_RULED_OUT)


def _triage_threshold(scores: Sequence[float], sensitivity: float, classes: int) -> float:
    # A new case falls below the k-th lowest of n with probability k / (n + 1).
    allowed = math.floor((len(scores) + 1) * (1 - sensitivity) + 1e-9)
    if allowed:
        return float(sorted(scores)[allowed - 1])
    return float(min([*scores, 1 / classes]) / 2)
