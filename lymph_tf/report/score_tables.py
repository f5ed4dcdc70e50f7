"""The tables of a run or a validation. Each is shown on the page and saved as CSV."""

from collections.abc import Iterator, Mapping, Sequence

from lymph_tf.evaluation.comparison import MEASURES
from lymph_tf.evaluation.results import (
    GroupPerformance,
    Metrics,
    Performance,
    RunMetrics,
    ValidationMetrics,
)
from lymph_tf.model.rule import Rule
from lymph_tf.report.table import Cell, Column, Table

UNTAUGHT = "(not taught)"
_MEASURES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "f1": "F1",
    "auc": "AUC",
}


def score_tables(metrics: Metrics) -> dict[str, Table]:
    """Lay out every table that has a row, under the name of its file."""
    levels = performance_levels(metrics)
    tables = {
        "scores": _scores(metrics, levels),
        "per_class_all": _per_class(metrics, metrics.case.all),
        "per_class_called": _per_class(metrics, metrics.case.called),
        "calibration": _calibration(metrics),
        "triage": _triage(metrics),
        "flow": _flow(metrics),
        "cohort": _cohort(metrics),
        "per_group": _per_group(_groupings(metrics)),
        "per_fold": _per_group({"fold": metrics.per_fold} if len(metrics.per_fold) > 1 else {}),
        "shortcuts": _shortcuts(metrics),
        "near_duplicates": _near_duplicates(metrics),
        "untaught": _untaught(metrics),
        "labels_to_check": _labels_to_check(metrics),
        "quality_control": Table.of_records(metrics.quality_control or []),
        "cases": Table.of_records(metrics.cases),
    }
    for level in levels.keys() & {"all", "called", "tiles"}:
        tables[f"confusion_{level}"] = _confusion(metrics.classes, levels[level][1])
    if isinstance(metrics, RunMetrics):
        tables["before_after"] = _before_and_after(metrics)
        tables |= {
            "sets": _sets(metrics),
            "choices": _choices(metrics),
            "learning_curve": _learning_curve(metrics),
        }
    return {name: table for name, table in tables.items() if table.rows}


def performance_levels(metrics: Metrics) -> dict[str, tuple[str, Performance]]:
    """Every set of cases or tiles that was scored, with its title."""
    everyone = "Cases of taught classes" if metrics.untaught else "All cases"
    levels = {"all": (everyone, metrics.case.all), "called": ("Called cases", metrics.case.called)}
    if metrics.tile:
        levels["tiles"] = ("Tiles", metrics.tile)
    if metrics.by_patient:
        levels["by_patient"] = ("All cases, split by patient", metrics.by_patient)
    if isinstance(metrics, ValidationMetrics) and metrics.unseen:
        levels["unseen"] = ("Cases not trained on", metrics.unseen.all)
    if isinstance(metrics, ValidationMetrics) and metrics.without_shared_ids:
        levels["without_shared_ids"] = ("Cases with new ids", metrics.without_shared_ids.all)
    return levels


def _before_and_after(metrics: RunMetrics) -> Table:
    changes = metrics.adaptation.changes if metrics.adaptation else {}
    titles = {"measure": "", "before": "Before", "after": "After", "difference": "Change"}
    rows: list[list[Cell]] = [
        [MEASURES[key], own.before, own.after, own.difference] for key, own in changes.items()
    ]
    return Table.titled(titles, rows)


def _scores(metrics: Metrics, levels: Mapping[str, tuple[str, Performance]]) -> Table:
    titles = {"n": "Number", "balanced_accuracy": "Balanced accuracy", "accuracy": "Accuracy"}
    titles |= {key: f"{title}, mean of classes" for key, title in _MEASURES.items()}
    scored = [dict(performance) for _, performance in levels.values()]
    rows: list[list[Cell]] = [
        [title, *(own[key] for own in scored)] for key, title in titles.items()
    ]
    others = [None] * (len(levels) - 2)
    rows.insert(1, ["Coverage", None, metrics.case.coverage, *others])
    rows.insert(2, ["Calls that were wrong", None, metrics.case.wrong_call_share, *others])
    if differential := metrics.case.differential:
        rows.append(["Differential holds the label", differential.holds_label, None, *others])
        rows.append(["Classes in a differential, mean", differential.mean_size, None, *others])
    columns = [Column(key, title) for key, (title, _) in levels.items()]
    return Table([Column("measure", ""), *columns], rows)


def _per_class(metrics: Metrics, performance: Performance) -> Table:
    titles = {"class": "Class", "n": "Cases", **_MEASURES, "coverage": "Coverage"}
    coverage = metrics.case.coverage_per_class
    rows: list[list[Cell]] = [
        [name, own.n, *(dict(own)[key] for key in _MEASURES), coverage[name]]
        for name, own in performance.per_class.items()
    ]
    return Table.titled(titles, rows if performance.n else [])


def _confusion(classes: Sequence[str], performance: Performance) -> Table:
    columns = [Column("label", "Label"), *(Column(f"as_{name}", name) for name in classes)]
    labelled = zip([*classes, UNTAUGHT], performance.confusion_matrix, strict=False)
    return Table(columns, [[label, *counts] for label, counts in labelled if performance.n])


def _calibration(metrics: Metrics) -> Table:
    rows: list[list[Cell]] = []
    if found := metrics.calibration:
        rows += [
            ["Brier score", found.brier],
            ["Brier score of guessing", found.brier_of_guessing],
            ["Calibration slope", found.slope],
        ]
        if len(metrics.classes) > 2:
            rows += [[f"Slope for {name}", own] for name, own in found.slope_per_class.items()]
    return Table.titled({"measure": "Measure", "value": "Value"}, rows)


def _triage(metrics: Metrics) -> Table:
    titles = {"class": "Triage for", "sensitivity": "Sensitivity", "specificity": "Specificity"}
    found = metrics.triage
    return Table.titled(
        titles, [[found.name, found.sensitivity, found.specificity]] if found else []
    )


def not_tested_title(metrics: Metrics) -> str:
    """Why a labelled case is missing from the test."""
    return "Used only for training" if isinstance(metrics, RunMetrics) else "Without a prediction"


def _flow(metrics: Metrics) -> Table:
    rows: list[list[Cell]] = []
    if flow := metrics.flow:
        rows += [
            ["Listed", flow.listed],
            ["Without a label", flow.unlabelled],
            [not_tested_title(metrics), flow.not_tested],
            ["Tested", flow.tested],
            ["Failed", flow.failed],
            ["Sent to review", flow.review],
        ]
        rows += [[f"Sent to review: {why}", count] for why, count in flow.review_reasons.items()]
        rows += [["Called rightly", flow.right_calls], ["Called wrongly", flow.wrong_calls]]
    return Table.titled({"step": "Step", "cases": "Cases"}, rows)


def _cohort(metrics: Metrics) -> Table:
    labels = metrics.cohort[0].cases if metrics.cohort else {}
    columns = [Column("column", "Column"), Column("group", "Group"), Column("total", "Total")]
    return Table(
        [*columns, *(Column(f"n_{label}", label) for label in labels)],
        [[r.column, r.group, sum(r.cases.values()), *r.cases.values()] for r in metrics.cohort],
    )


def _groupings(metrics: Metrics) -> dict[str, dict[str, GroupPerformance]]:
    return metrics.per_column | {"site": metrics.per_site}


def _per_group(groupings: Mapping[str, Mapping[str, GroupPerformance]]) -> Table:
    measures = {
        "n": "Cases",
        "accuracy": "Accuracy",
        "balanced_accuracy": "Balanced accuracy",
        "auc": "AUC",
        "calls": "Calls",
        "wrong_calls": "Wrong calls",
    }
    rows = [
        [column, group, *(dict(own)[key] for key in measures)]
        for column, groups in groupings.items()
        for group, own in groups.items()
    ]
    return Table.titled({"column": "Column", "group": "Group", **measures}, rows)


def _shortcuts(metrics: Metrics) -> Table:
    causes = {"Mean colour": metrics.audit.colour, "Site": metrics.audit.site}
    if metrics.audit.site_by_patient:
        causes["Site, split by patient"] = metrics.audit.site_by_patient
    rows: list[list[Cell]] = [
        [cause, name, own.auc, "yes" if own.flagged else "no"]
        for cause, shortcut in causes.items()
        for name, own in shortcut.per_class.items()
    ]
    titles = {"cause": "Predicted by", "class": "Class", "auc": "AUC", "shortcut": "A shortcut?"}
    return Table.titled(titles, rows)


def _near_duplicates(metrics: Metrics) -> Table:
    titles = {"case_id": "Case", "file": "File", "other_case_id": "Other case"}
    titles |= {"other_file": "Its file", "similarity": "Similarity"}
    rows: list[list[Cell]] = [
        [pair.cases[0], pair.files[0], pair.cases[1], pair.files[1], pair.similarity]
        for pair in metrics.audit.near_duplicates
    ]
    return Table.titled(titles, rows)


def _untaught(metrics: Metrics) -> Table:
    def rows() -> Iterator[list[Cell]]:
        for label, own in metrics.untaught.items():
            called_as = ", ".join(f"{name} ({count})" for name, count in own.called_as.items())
            yield [label, own.cases, own.review, own.failed, sum(own.called_as.values()), called_as]

    titles = {"label": "Label", "cases": "Cases", "review": "Sent to review", "failed": "Failed"}
    titles |= {"wrong_calls": "Called, so wrong", "called_as": "Called as"}
    return Table.titled(titles, list(rows()))


def _labels_to_check(metrics: Metrics) -> Table:
    first_tests = {case.case_id: case for case in metrics.cases if case.counted}
    return Table.of_records([first_tests[case_id] for case_id in metrics.labels_to_check])


def _sets(metrics: RunMetrics) -> Table:
    names = list(metrics.sets[0].cases)
    columns = [Column("fold", "Fold"), Column("set", "Set"), Column("unit", "Of")]
    rows: list[list[Cell]] = [
        [str(size.fold), size.set, unit, *counts.values()]
        for size in metrics.sets
        for unit, counts in (("cases", size.cases), ("tiles", size.tiles))
    ]
    return Table([*columns, *(Column(f"n_{name}", name) for name in names)], rows)


def _choices(metrics: RunMetrics) -> Table:
    """What each fold's model chose for itself, from its own training cases."""
    rules = [Rule.model_validate(rule) for rule in metrics.rules]
    chosen = {name: name.replace("_", " ").capitalize() for rule in rules for name in rule.chosen}
    titles = {"fold": "Fold", "pooling": "Pooling", **chosen}
    titles |= {"case_threshold": "A call needs", "error_bound": "Bound on wrong calls"}
    rows: list[list[Cell]] = [
        [
            str(fold),
            rule.pooling,
            *map(rule.chosen.get, chosen),
            rule.case_threshold if rule.makes_calls else None,
            rule.bound.upper if rule.bound and rule.bound.holds else None,
        ]
        for fold, rule in enumerate(rules)
    ]
    return Table.titled(titles, rows)


def _learning_curve(metrics: RunMetrics) -> Table:
    return Table.of_records(metrics.learning_curve.points if metrics.learning_curve else [])
