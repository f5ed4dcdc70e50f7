"""A model's answers joined with the labels, from the same tables that users get."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lymph_tf.arrays import Array
from lymph_tf.cohort.cases import Case
from lymph_tf.evaluation.inputs import Answers
from lymph_tf.evaluation.intervals import proportion
from lymph_tf.evaluation.metrics import Classified, measure_performance
from lymph_tf.evaluation.quality_control import quality_control_grid
from lymph_tf.evaluation.results import (
    CasePerformance,
    DifferentialPerformance,
    GroupPerformance,
    Performance,
    QualityControlCell,
    TriagePerformance,
)
from lymph_tf.model.rule import leading

NO_VALUE = "(none)"
_BETWEEN_CLASSES = " | "  # in a differential


@dataclass(frozen=True)
class Predictions:
    """Rows of `cases.csv` for labelled cases, with `label`, `site` and `leading` filled in.

    `truth` and `answer` number the classes. The next number is the truth of an untaught class,
    and -1 the answer for a case that could not be scored.
    """

    table: pd.DataFrame
    classes: list[str]

    @classmethod
    def join(cls, answers: Answers, labelled: Sequence[Case]) -> "Predictions":
        """Keep the answers for the `labelled` cases, with earlier folds first."""
        known, classes = {case.id: case for case in labelled}, list(answers.classes)
        table = answers.cases[answers.cases["case_id"].isin(known.keys())]
        if "fold" in table:
            table = table.sort_values("fold", kind="stable")
        cases = [known[case_id] for case_id in table["case_id"].tolist()]
        number = {name: place for place, name in enumerate(classes)}
        answer = _leading_classes(table, classes)
        table = table.assign(
            label=[case.label for case in cases],
            site=[case.site or NO_VALUE for case in cases],
            truth=np.array([number.get(case.label, len(classes)) for case in cases], int),
            answer=answer,
            leading=np.array([*classes, ""], object)[answer],
        )
        return cls(table.reset_index(drop=True), classes)

    def __len__(self) -> int:
        return len(self.table)

    def where(self, rows: Array | pd.Series) -> "Predictions":
        """Keep the marked rows."""
        return Predictions(self.table[rows], self.classes)

    def first_tests(self) -> "Predictions":
        """Keep one row for each case. Repeated hold-outs test a case more than once."""
        return self.where(~self.table["case_id"].duplicated())

    @cached_property
    def rows(self) -> Classified:
        """Every row, scored or not."""
        truth, answer = (self.table[name].to_numpy(int) for name in ("truth", "answer"))
        probabilities = _class_columns(self.table, "p", self.classes)
        return Classified(truth, answer, probabilities, np.arange(len(self)))

    @cached_property
    def called(self) -> Array:
        """Marks the rows that got a call."""
        return np.asarray(self.table["status"] == "called")

    @property
    def right(self) -> Array:
        """Marks the rows whose leading class is their label."""
        return np.asarray(self.rows.truth == self.rows.answer)

    @property
    def taught(self) -> Array:
        """Marks the rows whose label is one of the model's classes."""
        return self.rows.truth < len(self.classes)

    @property
    def scored(self) -> Array:
        """Marks the rows of taught classes that have a leading class."""
        return np.asarray(self.taught & (self.rows.answer >= 0))

    @property
    def present(self) -> list[int]:
        """The taught classes that have a case here."""
        return sorted(set(self.rows.truth[self.taught].tolist()))

    def support(self) -> Array:
        """The figures that decided each row, with a column for each class."""
        return _support(self.table, self.classes)

    def case_performance(self) -> CasePerformance:
        """Score the cases by their leading class, and the called ones by their call."""
        calls, truth = int(self.called.sum()), self.rows.truth
        wrong_calls = int((self.called & ~self.right).sum())
        return CasePerformance(
            all=measure_performance(self.rows.take(self.scored), self.classes, self.present),
            called=measure_performance(self.rows.take(self.called), self.classes, self.present),
            unscored=int((self.rows.answer < 0).sum()),
            coverage=proportion(calls, len(self)),
            coverage_per_class={
                name: proportion(self.called[truth == number].sum(), (truth == number).sum())
                for number, name in enumerate(self.classes)
            },
            wrong_calls=wrong_calls,
            wrong_call_share=proportion(wrong_calls, calls),
            never_called=[self.classes[c] for c in self.present if c not in truth[self.called]],
            differential=self._differential(),
        )

    def _differential(self) -> DifferentialPerformance | None:
        if "differential" not in self.table or not self.scored.any():
            return None
        scored, gap = self.table[self.scored], _BETWEEN_CLASSES
        texts = [f"{gap}{text}{gap}" for text in scored["differential"].tolist()]
        # Searching the text, and not splitting it, serves a class whose name holds the separator.
        holds = np.array([[f"{gap}{name}{gap}" in text for name in self.classes] for text in texts])
        return DifferentialPerformance(
            holds_label=proportion(holds[np.arange(len(holds)), scored["truth"]].sum(), len(holds)),
            mean_size=holds.sum(axis=1).mean(),
        )

    def performance_by(self, groups: Sequence[object] | pd.Series) -> dict[str, GroupPerformance]:
        """Score each group of rows. `groups` names the group of each row."""
        members = pd.Series(np.arange(len(self))).groupby(np.asarray(groups)).indices
        scored, right, found = self.scored, self.right, {}
        for name, rows in members.items():
            own, called = self.rows.take(rows[scored[rows]]), self.called[rows]
            present = np.unique(own.truth).tolist()
            found[str(name)] = GroupPerformance(
                n=len(rows),
                accuracy=own.accuracy().estimate(),
                balanced_accuracy=own.balanced_accuracy(present).estimate(),
                auc=own.auc(present).estimate(),
                coverage=called.mean(),
                calls=called.sum(),
                wrong_calls=(called & ~right[rows]).sum(),
            )
        return found

    def triage_performance(self, name: str) -> TriagePerformance:
        """Score the triage flag for the class `name`."""
        flagged, positive = self.table["triage"].astype(bool), self.table["label"] == name
        return TriagePerformance(
            name=name,
            sensitivity=proportion(int(flagged[positive].sum()), int(positive.sum())),
            specificity=proportion(int((~flagged[~positive]).sum()), int((~positive).sum())),
        )

    def tile_performance(
        self, tiles: pd.DataFrame
    ) -> tuple[Performance | None, list[QualityControlCell] | None]:
        """Score each tile against its case's label. Attention gives tiles no class to score."""
        if f"p_{self.classes[0]}" not in tiles:
            return None, None
        scored = self.table[self.scored]
        keys = [key for key in ("case_id", "fold") if key in tiles and key in scored]
        tiles = tiles.merge(scored[keys].assign(case=np.arange(len(scored))), on=keys)
        tiles = tiles[tiles[f"p_{self.classes[0]}"].notna()]
        if not len(tiles):
            return None, None
        case, truth = tiles["case"].to_numpy(), scored["truth"].to_numpy()
        probabilities = _class_columns(tiles, "p", self.classes)
        rows = Classified(truth[case], probabilities.argmax(axis=1), probabilities, case)
        voting = probabilities
        if "familiar" in tiles:  # the other tiles pass no threshold, as they have no say
            voting = probabilities * tiles["familiar"].to_numpy(bool)[:, None]
        return (
            measure_performance(rows, self.classes, self.present),
            quality_control_grid(voting, case, truth),
        )


def _class_columns(table: pd.DataFrame, prefix: str, classes: Sequence[str]) -> Array:
    return np.asarray(table[[f"{prefix}_{name}" for name in classes]], float)


def _support(table: pd.DataFrame, classes: Sequence[str]) -> Array:
    """The figures that decide each row. Only the leading class's matters, where it is given."""
    if "confidence" in table:
        return np.asarray(table[["confidence"]], float)
    prefix = "votes" if f"votes_{classes[0]}" in table else "p"  # a table of format 1
    return _class_columns(table, prefix, classes)


def _leading_classes(table: pd.DataFrame, classes: Sequence[str]) -> Array:
    """Number each row's leading class. Tables of format 1 do not name it, so it is worked out."""
    probabilities = _class_columns(table, "p", classes)
    if "leading" in table:
        answer = pd.Index(classes).get_indexer(table["leading"])
    else:
        answer = leading(_support(table, classes), probabilities)
    return np.where(np.isnan(probabilities).any(axis=1), -1, answer)
