"""Fits a rule's temperature and thresholds on cases that the head was not trained on."""

import math
from collections.abc import Sequence

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.pooling import pool
from lymph_tf.model.rule import ROUNDING, Rule, is_confident
from lymph_tf.settings.schema import DecisionSettings

QC_THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9)  # the grid of the non-Hodgkin study
_ENOUGH_CASES = 20  # with fewer, a search for thresholds fits noise
_CAUTIOUS = (0.5, 0.6)  # patch and case thresholds, then
_TARGET_ACCURACY = 0.95
_LEAST_COVERAGE = 0.5
_TEMPERATURES = np.geomspace(1 / 8, 8, 25)


def fit_rule(
    rule: Rule, settings: DecisionSettings, outputs: Sequence[Array], truth: Array
) -> Rule:
    """`outputs` has one array per case; `truth` indexes `rule.classes`."""
    if settings.calibrate:
        rule = rule.changed(temperature=_temperature(rule, outputs, truth))
    patch, case = _thresholds(rule, settings, outputs, truth)
    rule = rule.changed(patch_threshold=patch, case_threshold=case)
    if settings.case_threshold == "auto" and len(set(truth)) > 1:
        winners = np.array([pool(case, rule).winner for case in outputs])
        score = balanced_accuracy(truth, winners)
        rule = rule.changed(beats_chance=score > 1 / len(set(truth)) + ROUNDING)
    if rule.triage_class is None:
        return rule
    column = rule.classes.index(rule.triage_class)
    scores = sorted(
        pool(outputs[i], rule).support[column] for i in np.flatnonzero(truth == column).tolist()
    )
    # A new case falls below the k-th lowest of n with probability k / (n + 1).
    allowed = math.floor((len(scores) + 1) * (1 - settings.triage_sensitivity) + 1e-9)
    threshold = scores[allowed - 1] if allowed else min([*scores, 1 / len(rule.classes)]) / 2
    return rule.changed(triage_threshold=float(threshold))


def balanced_accuracy(truth: Array, predicted: Array) -> float:
    """Return the mean sensitivity of the classes that are present."""
    return float(np.mean([np.mean(predicted[truth == own] == own) for own in np.unique(truth)]))


def log_loss(rule: Rule, outputs: Sequence[Array], truth: Array) -> float:
    right = [pool(case, rule).probabilities[t] for case, t in zip(outputs, truth, strict=True)]
    return float(-np.log(np.maximum(right, 1e-12)).sum())


def _temperature(rule: Rule, outputs: Sequence[Array], truth: Array) -> float:
    """A prior at 1 keeps a handful of cases, all called rightly, from sharpening without end."""
    costs = [
        log_loss(rule.changed(temperature=value), outputs, truth) + 2 * math.log(value) ** 2
        for value in _TEMPERATURES
    ]
    return float(_TEMPERATURES[np.argmin(costs)])


def _thresholds(
    rule: Rule, settings: DecisionSettings, outputs: Sequence[Array], truth: Array
) -> tuple[float, float]:
    """The pair that calls most cases at the target accuracy; failing that, the most accurate."""
    given = (settings.patch_threshold, settings.case_threshold)
    fallback = [c if g == "auto" else g for g, c in zip(given, _CAUTIOUS, strict=True)]
    if len(outputs) < _ENOUGH_CASES:
        return fallback[0], fallback[1]
    options = [((-1.0, 0.0), fallback[0], fallback[1])]
    for patch in QC_THRESHOLDS if given[0] == "auto" else fallback[:1]:
        pooled = [pool(case, rule.changed(patch_threshold=patch)) for case in outputs]
        support = np.array([case.support for case in pooled])
        predicted = np.array([case.winner for case in pooled])
        for case in QC_THRESHOLDS[1:] if given[1] == "auto" else fallback[1:]:
            called = is_confident(support, case)
            if called.mean() >= _LEAST_COVERAGE and set(truth[called]) == set(truth):
                accuracy = balanced_accuracy(truth[called], predicted[called])
                options.append(((min(accuracy, _TARGET_ACCURACY), called.mean()), patch, case))
    return max(options, key=lambda option: option[0])[1:]
