"""The points of the report's charts."""

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.evaluation.predictions import Predictions
from lymph_tf.evaluation.results import Curves

_PROBABILITY_BINS = np.array([0.5, 0.6, 0.7, 0.8, 0.9])


def trace_curves(predictions: Predictions) -> Curves:
    """Trace ROC, calibration, and accuracy against coverage."""
    cases = predictions.rows.take(predictions.scored)
    right = cases.truth == cases.answer
    confidence = cases.probabilities[np.arange(len(cases)), cases.answer]
    bins = np.digitize(confidence, _PROBABILITY_BINS)
    # Cases of untaught classes compete for calls too, and are always wrong.
    answered = predictions.where(predictions.rows.answer >= 0)
    everyone = np.ones(len(answered), bool)
    taken, hits = _accumulated(answered.support().max(axis=1), everyone, answered.right)
    return Curves(
        roc={
            name: _roc(cases.truth == number, cases.probabilities[:, number])
            for number, name in enumerate(predictions.classes)
        },
        calibration=[
            (confidence[bins == b].mean(), right[bins == b].mean(), int((bins == b).sum()))
            for b in np.unique(bins)
        ],
        accuracy_against_coverage=[(taken / len(predictions)).tolist(), (hits / taken).tolist()],
    )


def _roc(positive: Array, scores: Array) -> list[list[float]]:
    if positive.all() or not positive.any():
        return [[], []]
    counts = _accumulated(scores, ~positive, positive)
    return [[0.0, *(count / count[-1]).tolist()] for count in counts]


def _accumulated(scores: Array, *marks: Array) -> list[Array]:
    """Running counts of each mark, from the highest score down, with ties taken together."""
    levels, rank = np.unique(-scores, return_inverse=True)
    return [np.cumsum(np.bincount(rank, mark, len(levels))) for mark in marks]
