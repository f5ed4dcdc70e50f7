"""Compares runs on the cases that they share, and says whether one is better."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.errors import refuse
from lymph_tf.evaluation.calibration import brier_scale, half_brier
from lymph_tf.evaluation.differences import paired_difference
from lymph_tf.evaluation.intervals import Statistic
from lymph_tf.evaluation.predictions import Predictions
from lymph_tf.evaluation.results import Estimate, Record
from lymph_tf.evaluation.wording import counted, listed

MEASURES = {
    "auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "brier": "Brier score",
    "coverage": "Coverage",
    "wrong_calls": "Calls that were wrong",
}
# One measure decides, as trying several would find more winners by luck. This one needs no
# threshold, and shows a difference with the fewest cases.
DECIDING = "auc"
_RISK = 0.05  # of naming a winner among equally good runs, however many they are
# In cross-validation each case also trains the models that score the others. At chance that adds
# this multiple of the variance (Nadeau and Bengio's figure for five folds). It fades as the AUC
# nears 1, where other training cases would give much the same model.
_FOLDS_EXCESS = 1.25
_LEAST_SHARED = 2  # cases in a class; one case has no spread
_LEAST_SITES = 5  # fewer give no usable estimate of the spread between sites


@dataclass(frozen=True)
class Contender:
    """One run, or one validated batch."""

    name: str
    cases: Predictions  # one row for each case
    by_site: bool | None = None  # whether it was tested on unseen sites, if that is known
    leaks: bool = False
    warnings: Sequence[str] = ()

    @property
    def is_cross_validated(self) -> bool:
        """Whether its test cases trained the models that scored its other test cases."""
        return "fold" in self.cases.table and self.cases.table["fold"].nunique() > 1


class Difference(Record):
    """One measure of two runs on the same cases. `difference` is the first less the second."""

    run_a: str
    run_b: str
    measure: str
    cases: int
    value_a: float | None
    value_b: float | None
    difference: Estimate
    better: str  # the better run; given for the deciding measure alone, and only beyond luck


class RunDifferences(Record):
    """How runs differ on the cases that they share."""

    cases: int
    scores: dict[str, dict[str, Estimate]]  # by run, and then by measure
    differences: list[Difference]
    winner: str | None  # better than every other run
    headline: str
    sentences: list[str]
    notes: list[str]


def compare_runs(runs: Sequence[Contender]) -> RunDifferences:
    """Compare each pair of runs. Raises `InputError` for runs that cannot be compared."""
    refuse(_mismatches(runs))
    shared = _shared_cases(runs)
    refuse(_shortfalls(runs, shared))
    scored = np.all([cases.scored for cases in shared], axis=0)
    measured = {run.name: _measure(own, scored) for run, own in zip(runs, shared, strict=True)}
    scale = {"brier": brier_scale(len(shared[0].classes))}
    scores = {
        name: {key: found.estimate().times(scale.get(key, 1)) for key, found in own.items()}
        for name, own in measured.items()
    }
    risk = _RISK / math.comb(len(runs), 2)
    differences = []
    for a, b in combinations(measured, 2):
        inflation = _folds_inflation(runs, max(measured[name][DECIDING].value for name in (a, b)))
        for key in MEASURES:
            rows = np.ones(len(scored), bool) if key in ("coverage", "wrong_calls") else scored
            first, second = measured[a][key], measured[b][key]
            widening = inflation
            if runs[0].by_site:
                widening = max(widening, _site_inflation(first, second, shared[0].where(rows)))
            found = paired_difference(first, second, risk=risk, inflation=widening)
            differences.append(
                Difference(
                    run_a=a,
                    run_b=b,
                    measure=key,
                    cases=rows.sum(),
                    value_a=scores[a][key].value,
                    value_b=scores[b][key].value,
                    difference=found.times(scale.get(key, 1)),
                    better=_better(a, b, found) if key == DECIDING else "",
                )
            )
    deciding = [row for row in differences if row.measure == DECIDING]
    wins = [row.better for row in deciding]
    winner = next((run.name for run in runs if wins.count(run.name) == len(runs) - 1), None)
    return RunDifferences(
        cases=len(scored),
        scores=scores,
        differences=differences,
        winner=winner,
        headline=_headline(winner, deciding),
        sentences=[_sentence(row) for row in deciding],
        notes=list(_notes(runs, scored)),
    )


def _mismatches(runs: Sequence[Contender]) -> Iterator[str]:
    first = runs[0]
    for run in runs:
        if run.leaks:
            yield (
                f"{run.name}: its split leaks, so its scores are inflated by an unknown amount. "
                "Train it again with one case_id for each patient."
            )
        if run.cases.classes != first.cases.classes:
            yield (
                f"{run.name}: tells apart {listed(run.cases.classes)}, but {first.name} "
                f"{listed(first.cases.classes)}. Compare runs that have the same classes."
            )
    apart = [run.name for run in runs if run.by_site]
    mixed = [run.name for run in runs if run.by_site is False]
    if apart and mixed:
        yield (
            f"{apart[0]}: was tested on unseen sites, and {mixed[0]} by patient, which is an "
            "easier test. Train both with the same sites and the same split.by."
        )


def _shared_cases(runs: Sequence[Contender]) -> list[Predictions]:
    """Give every run's rows for the cases that all have, in one order."""
    ids = set.intersection(*(set(run.cases.table["case_id"].tolist()) for run in runs))
    tables = [run.cases.table[run.cases.table["case_id"].isin(ids)] for run in runs]
    return [replace(runs[0].cases, table=table.sort_values("case_id")) for table in tables]


def _shortfalls(runs: Sequence[Contender], shared: Sequence[Predictions]) -> Iterator[str]:
    first, names = shared[0], listed([run.name for run in runs])
    for run, own in zip(runs[1:], shared[1:], strict=True):
        if len(differing := np.flatnonzero(own.rows.truth != first.rows.truth)):
            here, there = own.table.iloc[differing[0]], first.table.iloc[differing[0]]
            yield (
                f"{run.name}: labels {counted(len(differing), 'case')} otherwise than "
                f"{runs[0].name}: {here['case_id']!r} is {here['label']}, not {there['label']}. "
                "Use one sheet for both."
            )
    truth = first.rows.truth[np.all([own.scored for own in shared], axis=0)]
    sizes = np.unique(truth, return_counts=True)[1]
    if len(sizes) < 2 or sizes.min() < _LEAST_SHARED:
        yield (
            f"{names}: share {counted(len(truth), 'scored test case')}, too few to compare on: it "
            f"takes two classes, and {_LEAST_SHARED} cases in each. Use one sheet and one split."
        )


def _measure(cases: Predictions, scored: Array) -> dict[str, Statistic]:
    rows, present = cases.rows.take(scored), cases.where(scored).present
    return {
        "auc": rows.auc(present),
        "balanced_accuracy": rows.balanced_accuracy(present),
        "accuracy": rows.accuracy(),
        "brier": half_brier(rows),
        "coverage": cases.rows.share(cases.called, np.ones(len(cases), bool)),
        "wrong_calls": cases.rows.share(~cases.right, cases.called),
    }


def _folds_inflation(runs: Sequence[Contender], auc: float) -> float:
    """How much more a difference varies because its test cases were training cases too."""
    if not any(run.is_cross_validated for run in runs):
        return 1
    return 1 + _FOLDS_EXCESS * 4 * auc * (1 - auc)


def _site_inflation(first: Statistic, second: Statistic, cases: Predictions) -> float:
    """How much more a difference varies because the cases of one site err together."""
    names, site = np.unique(cases.table["site"].to_numpy(str), return_inverse=True)
    if len(names) < _LEAST_SITES or np.isnan(first.value - second.value):
        return 1
    moves = first.influence - second.influence
    between_sites = np.square(np.bincount(site, moves)).sum() * len(names) / (len(names) - 1)
    return float(between_sites / max(moves @ moves, 1e-12))


def _better(a: str, b: str, difference: Estimate) -> str:
    if difference.exceeds(0):
        return a
    return b if difference.high is not None and difference.high < 0 else ""


def _headline(winner: str | None, deciding: Sequence[Difference]) -> str:
    first, cases = deciding[0], counted(deciding[0].cases, "shared case")
    if winner and len(deciding) == 1:
        loser = first.run_b if winner == first.run_a else first.run_a
        return f"{winner} is better than {loser}, on {cases}."
    if winner:
        return f"{winner} is better than each of the others, on {cases}."
    if len(deciding) == 1:
        return f"Neither run is shown to be better, on {cases}."
    return f"No run is shown to be better than all of the others, on {cases}."


def _sentence(row: Difference) -> str:
    found = row.difference
    meaning = f"That favours {row.better} beyond luck." if row.better else "That could be luck."
    return (
        f"{row.run_a} has an AUC of {row.value_a:.3f} and {row.run_b} of {row.value_b:.3f}: a "
        f"difference of {found.value:+.3f} ({found.low:+.3f} to {found.high:+.3f}). {meaning}"
    )


def _notes(runs: Sequence[Contender], scored: Array) -> Iterator[str]:
    for run in runs:
        if extra := len(run.cases) - len(scored):
            yield f"{run.name}: {counted(extra, 'case')} that not every run has, left out."
    for warning in dict.fromkeys(warning for run in runs for warning in run.warnings):
        yield f"{listed([run.name for run in runs if warning in run.warnings])}: {warning}"
    if unscored := int((~scored).sum()):
        yield (
            f"Cases that a run could not score, or of untaught classes ({unscored}), count only "
            "in coverage and in wrong calls."
        )
