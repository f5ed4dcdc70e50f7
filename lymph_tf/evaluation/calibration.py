"""Whether probabilities mean what they say: the Brier score and the calibration slope."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from lymph_tf.arrays import Array
from lymph_tf.evaluation.intervals import Statistic, ratio
from lymph_tf.evaluation.metrics import Classified
from lymph_tf.evaluation.results import Calibration, Estimate

_LEAST_PROBABILITY = 1e-9  # keeps the logarithm of a probability of 0 finite
_NEWTON_STEPS = 30  # a fit that exists settles within about ten
_Z_95 = 1.959964


def measure_calibration(cases: Classified, classes: Sequence[str]) -> Calibration:
    """Measure the calibration of cases that all belong to `classes`."""
    shares = np.bincount(cases.truth, minlength=len(classes)) / max(1, len(cases))
    per_class = {}
    for number, name in enumerate(classes):
        own = cases.probabilities[:, number]
        is_class = (cases.truth == number).astype(int)
        per_class[name] = calibration_slope(is_class, np.column_stack([1 - own, own]))
    scale = brier_scale(len(classes))
    return Calibration(
        brier=half_brier(cases).estimate().times(scale),
        brier_of_guessing=scale * (1 - float(shares @ shares)) / 2 if len(cases) else None,
        slope=calibration_slope(cases.truth, cases.probabilities),
        slope_per_class=per_class,
    )


def half_brier(cases: Classified) -> Statistic:
    """Half the mean squared distance from the probabilities to the truth, which lies in 0 to 1."""
    truth = np.eye(cases.probabilities.shape[1])[cases.truth]
    return ratio(np.square(cases.probabilities - truth).sum(axis=1) / 2, np.ones(len(cases)))


def brier_scale(classes: int) -> int:
    """By convention the Brier score runs to 1 for two classes, and to 2 for more."""
    return 1 if classes == 2 else 2


def calibration_slope(truth: Array, probabilities: Array) -> Estimate:
    """The slope of a logistic regression of the label on the log of the probabilities.

    Each class has an intercept of its own, and the interval is Wald's. The slope is undefined
    where the probabilities separate the classes perfectly, or do not vary.
    """
    present, truth = np.unique(truth, return_inverse=True)
    count = len(present)
    if count < 2:
        return Estimate()
    # For each case and class: the log probability, and a mark for each intercept but the first.
    design = np.zeros((len(truth), count, count))
    design[:, :, 1:] = np.eye(count)[:, 1:]
    design[:, :, 0] = np.log(np.maximum(probabilities[:, present], _LEAST_PROBABILITY))
    weights = np.zeros(count)
    for _ in range(_NEWTON_STEPS):
        fitted = softmax(design @ weights, axis=1)
        centred = design - np.einsum("nc,ncw->nw", fitted, design)[:, None]
        weighted = (centred * np.sqrt(fitted)[:, :, None]).reshape(-1, count)
        information = weighted.T @ weighted
        if np.linalg.eigvalsh(information)[0] < 1e-8:
            break
        step = np.linalg.solve(information, centred[np.arange(len(truth)), truth].sum(axis=0))
        weights += step
        if np.abs(step).max() < 1e-7:
            reach = _Z_95 * np.sqrt(np.linalg.inv(information)[0, 0])
            return Estimate(value=weights[0], low=weights[0] - reach, high=weights[0] + reach)
    return Estimate()
