"""Fits pooled scores to held-out cases, so that they can be read as probabilities."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.pooling.logits import softmax
from lymph_tf.model.pooling.protocol import Labelled, Pooling
from lymph_tf.model.rule import Rule

_TEMPERATURES = np.geomspace(1 / 8, 8, 25)
# The priors weigh about as much as one case, so that cases which are all right keep them finite.
_GAIN_PRIOR, _SHIFT_PRIOR = 0.1, 1.0
_LEAST_GAIN = 0.05  # a score that points the wrong way on held-out cases is noise, not a signal


def log_losses(probabilities: Array, labels: Array) -> Array:
    """Return each case's log loss."""
    return np.asarray(-np.log(np.maximum(probabilities[np.arange(len(labels)), labels], 1e-12)))


def with_temperature(pooling: Pooling, rule: Rule, cases: Sequence[Labelled]) -> Rule:
    """Fit one temperature. A prior at 1 keeps a handful of cases from sharpening without end."""
    labels = rule.merging.argmax(axis=1)[[case.label for case in cases]]

    def cost(temperature: float) -> float:
        trial = rule.changed(temperature=temperature)
        pooled = [pooling.pool(c.outputs, np.ones(len(c.outputs), bool), trial) for c in cases]
        losses = log_losses(np.array([case.probabilities for case in pooled]), labels)
        return float(losses.sum() + 2 * math.log(temperature) ** 2)

    return rule.changed(temperature=min(_TEMPERATURES.tolist(), key=cost))


class Scaling(NamedTuple):
    """Turns scores into logits. Both arrays have a value for each class."""

    gain: Array
    shift: Array

    def logits(self, scores: Array) -> Array:
        return np.asarray(self.gain * scores + self.shift)


def fit_scaling(scores: Array, labels: Array, weights: Array, gain_per_class: bool) -> Scaling:
    """Fit a shift for each class, and one gain or one for each, by weighted log loss."""
    from scipy.optimize import minimize

    classes = scores.shape[1]
    middle = weights @ scores
    unit = np.sqrt(weights @ np.square(scores - middle).mean(axis=1)) + 1e-12
    scaled, truth = (scores - middle) / unit, np.eye(classes)[labels]
    sharing = np.eye(classes) if gain_per_class else np.ones((1, classes))
    gains = len(sharing)
    prior = np.repeat([_GAIN_PRIOR / gains, _SHIFT_PRIOR], [gains, classes]) / len(scores)

    def cost_and_slope(values: Array) -> tuple[float, Array]:
        probabilities = softmax(values[:gains] * scaled + values[gains:])
        errors = weights[:, None] * (probabilities - truth)
        slope = np.concatenate([sharing @ (errors * scaled).sum(axis=0), errors.sum(axis=0)])
        cost = weights @ log_losses(probabilities, labels) + prior @ values**2 / 2
        return cost, slope + prior * values

    start = np.repeat([1.0, 0.0], [gains, classes])
    limits = [(_LEAST_GAIN, None)] * gains + [(None, None)] * classes
    best = minimize(cost_and_slope, start, jac=True, bounds=limits).x
    gain = best[:gains] @ sharing / unit
    return Scaling(gain, best[gains:] - gain * middle)
