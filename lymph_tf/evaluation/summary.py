"""All the scores of a set of predictions, from the same tables that users get."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lymph_tf.arrays import Array
from lymph_tf.evaluation.metrics import (
    classification_scores,
    proportion,
    quality_control_grid,
)
from lymph_tf.model.rule import leading

_BINS = np.array([0.5, 0.6, 0.7, 0.8, 0.9])


class Predictions:
    """The rows of `cases.csv`, with a `label` and a `site` added."""

    def __init__(self, cases: pd.DataFrame, classes: Sequence[str]) -> None:
        self._all, self._classes = cases, list(classes)
        self._scored = scored = cases[cases[f"p_{classes[0]}"].notna()]
        self._truth = np.array([self._classes.index(label) for label in scored["label"]], int)
        self._p = self._columns(scored, "p")
        self._support = (
            self._columns(scored, "votes") if f"votes_{classes[0]}" in cases else self._p
        )
        self._predicted = leading(self._support, self._p)

    def _columns(self, table: pd.DataFrame, prefix: str) -> Array:
        return np.asarray(table[[f"{prefix}_{name}" for name in self._classes]], float)

    def _scores(self, rows: Array) -> dict[str, Any]:
        ids = self._scored["case_id"].to_numpy(str)
        truth, predicted = self._truth[rows], self._predicted[rows]
        return classification_scores(truth, predicted, self._p[rows], ids[rows], self._classes)

    def case_scores(self) -> dict[str, Any]:
        """`all` counts each scored case by its leading class, whether it was called or not."""
        called, labels = self._all["status"] == "called", self._all["label"]
        return {
            "all": self._scores(np.ones(len(self._scored), bool)),
            "called": self._scores((self._scored["status"] == "called").to_numpy()),
            "unscored": len(self._all) - len(self._scored),
            "coverage": proportion(int(called.sum()), len(called)),
            "coverage_per_class": {
                name: proportion(int(called[labels == name].sum()), int((labels == name).sum()))
                for name in self._classes
            },
        }

    def scores_by(self, column: str) -> dict[str, Any]:
        found = {}
        for name, group in self._all.groupby(column):
            rows = (self._scored[column] == name).to_numpy()
            scores = self._scores(rows)
            found[str(name)] = {
                "n": len(group),
                **{key: scores[key] for key in ("accuracy", "balanced_accuracy", "auc")},
                "coverage": float((group["status"] == "called").mean()),
            }
        return found

    def triage(self, name: str) -> dict[str, Any]:
        flagged, positive = self._all["triage"].astype(bool), self._all["label"] == name
        return {
            "class": name,
            "sensitivity": proportion(int(flagged[positive].sum()), int(positive.sum())),
            "specificity": proportion(int((~flagged[~positive]).sum()), int((~positive).sum())),
        }

    def tile_scores(self, tiles: pd.DataFrame) -> dict[str, Any]:
        """Each tile takes its case's label. Attention gives tiles no class, so no scores."""
        if f"p_{self._classes[0]}" not in tiles or not len(self._scored):
            return {"tile": None, "quality_control": None}
        keys = [key for key in ("case_id", "fold") if key in tiles]
        numbered = self._scored[keys].assign(row=np.arange(len(self._scored)))
        tiles = tiles.merge(numbered, on=keys).sort_values("row", kind="stable")
        row, p = tiles["row"].to_numpy(), self._columns(tiles, "p")
        patient = np.unique(self._scored["case_id"].to_numpy(str), return_inverse=True)[1]
        present, starts = np.unique(row, return_index=True)
        return {
            "tile": classification_scores(
                self._truth[row], p.argmax(axis=1), p, patient[row], self._classes
            ),
            "quality_control": quality_control_grid(np.split(p, starts[1:]), self._truth[present]),
        }

    def curves(self) -> dict[str, Any]:
        right = self._predicted == self._truth
        confidence = self._p[np.arange(len(right)), self._predicted]
        bins = np.digitize(confidence, _BINS)
        taken, hits = _accumulated(self._support.max(axis=1), np.ones(len(right), bool), right)
        return {
            "roc": {name: self._roc(number) for number, name in enumerate(self._classes)},
            "calibration": [
                [confidence[bins == b].mean(), right[bins == b].mean(), int((bins == b).sum())]
                for b in np.unique(bins)
            ],
            "accuracy_against_coverage": [
                (taken / len(self._all)).tolist(),
                (hits / taken).tolist(),
            ],
        }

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
