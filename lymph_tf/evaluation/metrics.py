"""Classification scores, with intervals from resampling whole cases."""

import warnings
from collections.abc import Sequence

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.evaluation.results import ClassPerformance, Estimate, Performance, QualityControlCell
from lymph_tf.model.pooling.vote import ballots, vote
from lymph_tf.model.rule import is_confident, leading

QC_THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9)
_RESAMPLES = 1000
_FEW_CASES = 5  # in a class
_SCORE_LEVELS = 2048


def balanced_accuracy(truth: Array, predicted: Array) -> float | None:
    """The mean sensitivity of the classes that are present."""
    recalls = [np.mean(predicted[truth == label] == label) for label in np.unique(truth)]
    return float(np.mean(recalls)) if recalls else None


def measure_performance(
    truth: Array, predicted: Array, probabilities: Array, cases: Array, classes: Sequence[str]
) -> Performance:
    """Score tiles or cases; `cases` names the case of each row."""
    names, case = np.unique(cases, return_inverse=True)
    count = len(classes)
    case_truth = np.zeros(len(names), int)
    case_truth[case] = truth
    weights = _resamples(case_truth)
    per_case = np.zeros((len(names), count, count))
    np.add.at(per_case, (case, truth, predicted), 1)
    confusion = np.tensordot(weights, per_case, 1)
    hit = np.diagonal(confusion, axis1=1, axis2=2)
    actual, called = confusion.sum(axis=2), confusion.sum(axis=1)
    total = actual.sum(axis=1, keepdims=True)
    rejected = total - actual - called + hit
    sizes = np.bincount(case_truth, minlength=count)
    with np.errstate(invalid="ignore"), warnings.catch_warnings(action="ignore"):
        values = {
            "sensitivity": hit / actual,
            "specificity": rejected / (total - actual),
            "ppv": hit / called,
            "npv": rejected / (total - called),
            "f1": 2 * hit / (actual + called),
            "auc": np.column_stack(
                [_auc(truth == c, probabilities[:, c], case, weights) for c in range(count)]
            ),
        }
        overall = {name: value[:, sizes > 0].mean(axis=1) for name, value in values.items()}
        accuracy = hit.sum(axis=1) / total[:, 0]
    balanced = overall["sensitivity"] if np.count_nonzero(sizes) > 1 else accuracy * np.nan
    overall = {"accuracy": accuracy, "balanced_accuracy": balanced} | overall
    decisive = {"specificity": len(names) - sizes, "npv": len(names) - sizes}
    few = bool(np.any((sizes > 0) & (sizes < _FEW_CASES)))
    return Performance(
        n=len(truth),
        **{name: _interval(value, len(names), few) for name, value in overall.items()},
        per_class={
            label: ClassPerformance(
                n=int(actual[0, c]),
                **{
                    k: _interval(v[:, c], decisive.get(k, sizes)[c], few) for k, v in values.items()
                },
            )
            for c, label in enumerate(classes)
        },
        confusion_matrix=confusion[0].astype(int).tolist(),
    )


def _resamples(case_truth: Array) -> Array:
    """How often each case is drawn, within its class. The first row is the sample itself."""
    random = np.random.default_rng(0)
    weights = np.ones((1 + _RESAMPLES, len(case_truth)))
    for label in np.unique(case_truth):
        size = int(np.count_nonzero(case_truth == label))
        weights[1:, case_truth == label] = random.multinomial(size, [1 / size] * size, _RESAMPLES)
    return weights


def _auc(positive: Array, scores: Array, case: Array, weights: Array) -> Array:
    def area(positives: Array, negatives: Array) -> Array:
        below = np.cumsum(negatives, axis=-1) - negatives / 2
        return np.asarray((positives * below).sum(-1) / (positives.sum(-1) * negatives.sum(-1)))

    levels, rank = np.unique(scores, return_inverse=True)
    # The value is exact; resamples group neighbouring scores, so millions of tiles stay cheap.
    coarse = rank * min(len(levels), _SCORE_LEVELS) // max(1, len(levels))
    counts = np.zeros((2, weights.shape[1], min(len(levels), _SCORE_LEVELS)))
    np.add.at(counts, (positive.astype(int), case, coarse), 1)
    areas = area(weights @ counts[1], weights @ counts[0])
    areas[0] = area(
        *(np.bincount(rank[side], minlength=len(levels)) for side in (positive, ~positive))
    )
    return areas


def _interval(values: Array, cases: int, few: bool) -> Estimate:
    if np.isnan(values[0]):
        return Estimate()
    value = float(values[0])
    low, high = map(float, np.nanpercentile(values[1:], (2.5, 97.5)))
    ends = [low, value, high]
    # Resampling can hardly doubt a handful of cases, or cases that all agree.
    if few or high - low <= 1e-12:
        ends += _wilson(value * max(1, cases), max(1, cases))
    return Estimate(value=value, low=min(ends), high=max(ends))


def proportion(count: float, total: int) -> Estimate:
    """A share with its 95% Wilson interval."""
    if not total:
        return Estimate()
    low, high = _wilson(count, total)
    return Estimate(value=count / total, low=low, high=high)


def _wilson(count: float, total: int) -> list[float]:
    centre = (count + 1.96**2 / 2) / (total + 1.96**2)
    reach = 1.96 * np.sqrt(count * (total - count) / total + 1.96**2 / 4) / (total + 1.96**2)
    return [round(min(1.0, max(0.0, float(end))), 12) for end in (centre - reach, centre + reach)]


def quality_control_grid(tiles: Sequence[Array], truth: Array) -> list[QualityControlCell]:
    """The non-Hodgkin study's Table 2, from each case's tile probabilities."""
    means = np.array([case.mean(axis=0) for case in tiles])
    grid = []
    for patch in QC_THRESHOLDS:
        support = np.array([vote(case, patch) for case in tiles])
        predicted = leading(support, means)
        voting = sum(ballots(case, patch).sum() for case in tiles) / sum(map(len, tiles))
        for case in QC_THRESHOLDS:
            called = is_confident(support, case)
            complete = set(truth[called]) == set(truth)
            grid.append(
                QualityControlCell(
                    patch_threshold=patch,
                    case_threshold=case,
                    patches_withheld=1 - voting,
                    cases_withheld=1 - called.mean(),
                    balanced_accuracy=(
                        balanced_accuracy(truth[called], predicted[called]) if complete else None
                    ),
                )
            )
    return grid
