"""What became of each case: the list of cases, their flow, and the labels to check."""

from collections import Counter

import numpy as np

from lymph_tf.evaluation.predictions import Predictions
from lymph_tf.evaluation.results import Flow, ListedCase, UntaughtClass
from lymph_tf.model.decision import TOO_LITTLE

# A label is doubted when another class is this many times as probable: 80% against 20%. A call
# has passed the model's own thresholds, so it takes less.
_CONTRADICTING_ODDS, _CONTRADICTING_ODDS_OF_A_CALL = 4, 2


def list_cases(predictions: Predictions) -> list[ListedCase]:
    """Describe every test of every case."""
    table, rows = predictions.table, predictions.rows
    # The added column serves both an untaught label and a missing answer.
    padded = np.column_stack([rows.probabilities, np.full(len(rows), np.nan)])
    described = table.assign(
        confidence=predictions.support().max(axis=1),
        leading_probability=padded[rows.case, rows.answer],
        label_probability=padded[rows.case, rows.truth],
        counted=~table["case_id"].duplicated(),
    )
    fields = described[[name for name in ListedCase.model_fields if name in described]]
    return [
        ListedCase(**{str(name): value for name, value in row.items() if value == value})
        for row in fields.to_dict("records")
    ]


def labels_to_check(predictions: Predictions) -> list[str]:
    """Name the cases that every model which tested them contradicts firmly, the firmest first."""
    scored = predictions.where(predictions.scored)
    rows = scored.rows
    of_label = rows.probabilities[rows.case, rows.truth]
    of_leader = rows.probabilities[rows.case, rows.answer]
    odds = np.where(scored.called, _CONTRADICTING_ODDS_OF_A_CALL, _CONTRADICTING_ODDS)
    firm = (of_leader >= odds * of_label) & (of_leader > 0.5)
    tests = scored.table.assign(contradicted=firm & ~scored.right, of_label=of_label)
    cases = tests.groupby("case_id").agg({"contradicted": "all", "of_label": "mean"})
    return list(cases[cases["contradicted"]].sort_values("of_label", kind="stable").index)


def trace_flow(cases: Predictions, labelled: int, unlabelled: int) -> Flow:
    """Count the cases at each step. `cases` has one row for each one that was tested."""
    status = cases.table["status"]
    reasons = cases.table.loc[status == "review", "reason"].tolist()
    return Flow(
        listed=labelled + unlabelled,
        unlabelled=unlabelled,
        not_tested=labelled - len(cases),
        tested=len(cases),
        failed=(status == "failed").sum(),
        review=len(reasons),
        review_reasons=dict(Counter(map(_first_reason, reasons)).most_common()),
        right_calls=(cases.called & cases.right).sum(),
        wrong_calls=(cases.called & ~cases.right).sum(),
    )


def _first_reason(reasons: str) -> str:
    """The kind of a case's first reason, without details such as a file's name."""
    kind, _, details = reasons.partition("; ")[0].partition(": ")
    names_a_file = details and kind != TOO_LITTLE
    return "a slide could not be used" if names_a_file else kind


def untaught_classes(cases: Predictions) -> dict[str, UntaughtClass]:
    """Say what became of the cases whose label is none of the model's classes."""
    return {
        str(label): UntaughtClass(
            cases=len(own),
            called_as=Counter(own.loc[own["status"] == "called", "leading"].tolist()),
            review=(own["status"] == "review").sum(),
            failed=(own["status"] == "failed").sum(),
        )
        for label, own in cases.table[~cases.taught].groupby("label")
    }
