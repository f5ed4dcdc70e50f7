"""How well cases or tiles are classified. A case counts once, however many tiles it has."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.evaluation.intervals import UNDEFINED, Statistic, auc, mean_of, ratio
from lymph_tf.evaluation.results import ClassPerformance, Performance

# How many classes' values of each measure one mistake can lower.
_OVERLAP = {"sensitivity": 1, "specificity": 1, "ppv": 1, "npv": 1, "f1": 2, "auc": 2}


@dataclass(frozen=True)
class Classified:
    """Cases or tiles, one to a row. Classes are numbered; the next number is an untaught class."""

    truth: Array
    answer: Array
    probabilities: Array
    case: Array  # rows of one case share a number

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: Array) -> "Classified":
        """Keep some rows, and number their cases from 0."""
        case = np.unique(self.case[rows], return_inverse=True)[1]
        return Classified(self.truth[rows], self.answer[rows], self.probabilities[rows], case)

    def share(self, hits: Array, among: Array) -> Statistic:
        """The share of the rows marked in `among` that are marked in `hits` too."""
        return ratio(np.bincount(self.case, hits & among), np.bincount(self.case, among))

    def accuracy(self) -> Statistic:
        """The share of rows that are answered with their label."""
        return self.share(self.truth == self.answer, np.ones(len(self), bool))

    def balanced_accuracy(self, expected: Sequence[int]) -> Statistic:
        """The mean sensitivity of the `expected` classes, undefined if one of them has no row.

        Rows of untaught classes are wrong, and keep their own share of the weight.
        """
        if len(expected) < 2:
            return UNDEFINED
        right = self.truth == self.answer
        taught = mean_of([self.share(right, self.truth == number) for number in expected])
        is_taught = self.truth < self.probabilities.shape[1]
        if is_taught.all() or taught is UNDEFINED:
            return taught
        share = self.share(is_taught, np.ones(len(self), bool))
        influence = taught.influence * share.value + share.influence * taught.value
        return Statistic(taught.value * share.value, influence, taught.worth)

    def auc(self, expected: Sequence[int]) -> Statistic:
        """The mean AUC of the `expected` classes, each against the rest."""
        areas = [auc(self.truth == c, self.probabilities[:, c], self.case) for c in expected]
        return mean_of(areas, _OVERLAP["auc"])

    def against_rest(self, number: int) -> dict[str, Statistic]:
        """Every measure of how well one class is told from the others."""
        actual, answered = self.truth == number, self.answer == number
        hits = np.bincount(self.case, actual & answered)
        both = np.bincount(self.case, actual) + np.bincount(self.case, answered)
        return {
            "sensitivity": self.share(answered, actual),
            "specificity": self.share(~answered, ~actual),
            "ppv": self.share(actual, answered),
            "npv": self.share(~actual, ~answered),
            "f1": ratio(2 * hits, both),
            "auc": auc(actual, self.probabilities[:, number], self.case),
        }


def balanced_accuracy(truth: Array, predicted: Array) -> float | None:
    """The mean sensitivity of the classes that are present."""
    recalls = [np.mean(predicted[truth == label] == label) for label in np.unique(truth)]
    return float(np.mean(recalls)) if recalls else None


def measure_performance(
    rows: Classified, classes: Sequence[str], expected: Sequence[int]
) -> Performance:
    """Score `rows`. Means are over the `expected` classes, so none of them can drop out unseen."""
    per_class = [rows.against_rest(number) for number in range(len(classes))]
    means = {
        measure: mean_of([per_class[number][measure] for number in expected], overlap).estimate()
        for measure, overlap in _OVERLAP.items()
    }
    labels = max(len(classes), rows.truth.max(initial=0) + 1)
    confusion = np.zeros((labels, len(classes)), int)
    np.add.at(confusion, (rows.truth, rows.answer), 1)
    return Performance(
        n=len(rows),
        accuracy=rows.accuracy().estimate(),
        balanced_accuracy=rows.balanced_accuracy(expected).estimate(),
        **means,
        per_class={
            name: ClassPerformance(
                n=confusion[number].sum(),
                **{measure: found.estimate() for measure, found in per_class[number].items()},
            )
            for number, name in enumerate(classes)
        },
        confusion_matrix=confusion.tolist(),
    )
