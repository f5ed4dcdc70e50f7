"""All the scores of a set of predictions, from the same tables that users get."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lymph_tf.arrays import Array
from lymph_tf.cohort.cases import Case
from lymph_tf.evaluation.inputs import Answers
from lymph_tf.evaluation.metrics import measure_performance, proportion, quality_control_grid
from lymph_tf.evaluation.results import (
    CasePerformance,
    Curves,
    GroupPerformance,
    Performance,
    QualityControlCell,
    TriagePerformance,
)
from lymph_tf.model.rule import leading

_BINS = np.array([0.5, 0.6, 0.7, 0.8, 0.9])


class Predictions:
    """A model's answers for `labelled` cases, joined with their labels and sites."""

    def __init__(self, answers: Answers, labelled: Sequence[Case]) -> None:
        known = {case.id: case for case in labelled}
        cases = answers.cases[answers.cases["case_id"].isin(known)]
        cases = cases.assign(
            label=[known[case_id].label for case_id in cases["case_id"]],
            site=[known[case_id].site or "(none)" for case_id in cases["case_id"]],
        )
        classes = list(answers.classes)
        self._answers, self._all, self._classes = answers, cases, classes
        self._scored = scored = cases[cases[f"p_{classes[0]}"].notna()]
        self._truth = np.array([self._classes.index(label) for label in scored["label"]], int)
        self._p = self._columns(scored, "p")
        self._support = (
            self._columns(scored, "votes") if f"votes_{classes[0]}" in cases else self._p
        )
        self._predicted = leading(self._support, self._p)

    def _columns(self, table: pd.DataFrame, prefix: str) -> Array:
        return np.asarray(table[[f"{prefix}_{name}" for name in self._classes]], float)

    def _performance(self, rows: Array) -> Performance:
        ids = self._scored["case_id"].to_numpy(str)
        truth, predicted = self._truth[rows], self._predicted[rows]
        return measure_performance(truth, predicted, self._p[rows], ids[rows], self._classes)

    def case_performance(self) -> CasePerformance:
        """Score all cases by their leading class, and the called cases by their call."""
        called, labels = self._all["status"] == "called", self._all["label"]
        return CasePerformance(
            all=self._performance(np.ones(len(self._scored), bool)),
            called=self._performance((self._scored["status"] == "called").to_numpy()),
            unscored=len(self._all) - len(self._scored),
            coverage=proportion(int(called.sum()), len(called)),
            coverage_per_class={
                name: proportion(int(called[labels == name].sum()), int((labels == name).sum()))
                for name in self._classes
            },
        )

    def performance_by(self, column: str) -> dict[str, GroupPerformance]:
        """Score the cases that share each value of a column."""
        found = {}
        for name, group in self._all.groupby(column):
            performance = self._performance((self._scored[column] == name).to_numpy())
            found[str(name)] = GroupPerformance(
                n=len(group),
                accuracy=performance.accuracy,
                balanced_accuracy=performance.balanced_accuracy,
                auc=performance.auc,
                coverage=(group["status"] == "called").mean(),
            )
        return found

    def triage_performance(self) -> TriagePerformance | None:
        """Score the triage flag, if the model has one."""
        name = self._answers.triage_class
        if name is None:
            return None
        flagged, positive = self._all["triage"].astype(bool), self._all["label"] == name
        return TriagePerformance(
            name=name,
            sensitivity=proportion(int(flagged[positive].sum()), int(positive.sum())),
            specificity=proportion(int((~flagged[~positive]).sum()), int((~positive).sum())),
        )

    def tile_performance(self) -> tuple[Performance | None, list[QualityControlCell] | None]:
        """Score each tile against its case's label. Only a vote gives tiles a class."""
        tiles, first = self._answers.tiles, self._classes[0]
        if f"votes_{first}" not in self._all or f"p_{first}" not in tiles or not len(self._scored):
            return None, None
        keys = [key for key in ("case_id", "fold") if key in tiles and key in self._scored]
        numbered = self._scored[keys].assign(row=np.arange(len(self._scored)))
        tiles = tiles.merge(numbered, on=keys).sort_values("row", kind="stable")
        row, p = tiles["row"].to_numpy(), self._columns(tiles, "p")
        patient = np.unique(self._scored["case_id"].to_numpy(str), return_inverse=True)[1]
        present, starts = np.unique(row, return_index=True)
        return (
            measure_performance(self._truth[row], p.argmax(axis=1), p, patient[row], self._classes),
            quality_control_grid(np.split(p, starts[1:]), self._truth[present]),
        )

    def curves(self) -> Curves:
        """Trace ROC, calibration, and accuracy against coverage."""
        right = self._predicted == self._truth
        confidence = self._p[np.arange(len(right)), self._predicted]
        bins = np.digitize(confidence, _BINS)
        taken, hits = _accumulated(self._support.max(axis=1), np.ones(len(right), bool), right)
        return Curves(
            roc={name: self._roc(number) for number, name in enumerate(self._classes)},
            calibration=[
                (confidence[bins == b].mean(), right[bins == b].mean(), int((bins == b).sum()))
                for b in np.unique(bins)
            ],
            accuracy_against_coverage=[(taken / len(self._all)).tolist(), (hits / taken).tolist()],
        )

    def _roc(self, column: int) -> list[list[float]]:
        positive = self._truth == column
        if positive.all() or not positive.any():
            return [[], []]
        counts = _accumulated(self._p[:, column], ~positive, positive)
        return [[0.0, *(count / count[-1]).tolist()] for count in counts]


def _accumulated(scores: Array, *marks: Array) -> list[Array]:
    """Running counts of each mark, from the highest score down, with ties taken together."""
    levels, rank = np.unique(-scores, return_inverse=True)
    return [np.cumsum(np.bincount(rank, mark, len(levels))) for mark in marks]
