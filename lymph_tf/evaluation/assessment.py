"""Scores and audits a run or a validation. Everything in `metrics.json` is put together here."""

import platform
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import metadata
from typing import Any

import numpy as np

from lymph_tf import __version__
from lymph_tf.cohort.cases import Case
from lymph_tf.cohort.splits import Split
from lymph_tf.evaluation.audit import audit
from lymph_tf.evaluation.before_after import measure_adaptation
from lymph_tf.evaluation.calibration import measure_calibration
from lymph_tf.evaluation.cautions import list_warnings
from lymph_tf.evaluation.curves import trace_curves
from lymph_tf.evaluation.inputs import Answers, Appearance, TrainingFacts, ValidationFacts
from lymph_tf.evaluation.learning_curve import measure_learning
from lymph_tf.evaluation.outcomes import labels_to_check, list_cases, trace_flow, untaught_classes
from lymph_tf.evaluation.predictions import NO_VALUE, Predictions
from lymph_tf.evaluation.results import (
    Audit,
    CasePerformance,
    RunMetrics,
    SetSize,
    ValidationMetrics,
)
from lymph_tf.evaluation.subgroups import cohort_table, group_by_columns, group_order
from lymph_tf.evaluation.verdict import beats_chance, run_verdict, validation_verdict
from lymph_tf.model.seen_cases import SAME_ID

_LIBRARIES = ("tensorflow", "keras", "openvino", "numpy", "openslide-bin", "opencv-python-headless")


def assess_run(
    answers: Answers, cases: Sequence[Case], appearance: Appearance, training: TrainingFacts
) -> RunMetrics:
    """Score a run's test cases. `cases` is the whole cohort, labelled with the trained classes."""
    reported = [replace(case, label=training.reported_as[case.label]) for case in cases]
    predictions = Predictions.join(answers, reported)
    found = audit(reported, training.splits, appearance)
    shared = _measure(predictions, answers, reported, found, training.unlabelled)
    if training.by_patient is not None:
        mixed = Predictions.join(replace(answers, cases=training.by_patient), reported)
        shared["by_patient"] = mixed.first_tests().case_performance().all
    if training.received:
        by_site = bool(shared["per_site"]) and found.sites_kept_apart
        shared["adaptation"] = measure_adaptation(answers, training.received, reported, by_site)
    metrics = RunMetrics(
        **shared,
        leaks=training.leaks,
        failed=list(dict.fromkeys(training.failed)),
        max_error=training.max_error,
        no_calls=training.no_calls,
        promise=training.promise,
        split=_describe_split(training.splits, cases, found),
        learning_curve=measure_learning(training.learning, predictions.first_tests()),
        sets=_set_sizes(cases, training),
        rules=[dict(rule) for rule in training.rules],
        history={
            f"fold {number}": [dict(epoch) for epoch in history]
            for number, history in enumerate(training.histories)
            if history
        },
        model=training.model,
        plan=dict(training.plan),
        versions=_versions(),
    )
    warnings = [*list_warnings(metrics), *training.warnings]
    if training.no_calls:
        warnings.append(training.no_calls)
    return metrics.model_copy(update={"warnings": warnings, "verdict": run_verdict(metrics)})


def assess_validation(
    answers: Answers, labelled: Sequence[Case], appearance: Appearance, facts: ValidationFacts
) -> ValidationMetrics:
    """Score answers against a sheet's cases, whose labels are reported classes or untaught."""
    predicted = set(answers.cases["case_id"].tolist())
    cases = [case for case in labelled if case.id in predicted]
    ids = {case.id for case in cases}
    unlabelled = sorted(predicted - ids)
    unpredicted = [case.id for case in labelled if case.id not in ids]
    predictions = Predictions.join(answers, cases)
    shared = _measure(predictions, answers, cases, audit(cases, None, appearance), 0)
    shared["flow"] = trace_flow(predictions.first_tests(), len(labelled), len(unlabelled))

    signs = {case_id: sign for case_id, sign in facts.trained_on.items() if case_id in ids}
    seen = {case_id: sign for case_id, sign in signs.items() if sign != SAME_ID}
    shared_ids = [case_id for case_id in signs if case_id not in seen]
    metrics = ValidationMetrics(
        **shared,
        leaks=facts.leaks,
        failed=[],
        max_error=facts.max_error,
        model=facts.model,
        sheet=facts.sheet,
        label_map=dict(facts.label_map),
        trained_on=seen,
        unseen=_without(predictions, seen) if seen else None,
        shared_ids=shared_ids,
        without_shared_ids=_without(predictions, signs) if shared_ids else None,
        not_scored=[
            *(f"Case {key!r} has no label, so it is not scored" for key in unlabelled),
            *(f"Case {key!r} has no prediction, so it is not scored" for key in unpredicted),
        ],
    )
    summary = {"warnings": list_warnings(metrics), "verdict": validation_verdict(metrics)}
    return metrics.model_copy(update=summary)


def _without(predictions: Predictions, case_ids: Iterable[str]) -> CasePerformance | None:
    others = predictions.where(~predictions.table["case_id"].isin(list(case_ids))).first_tests()
    return others.case_performance() if len(others) else None


def _measure(
    predictions: Predictions,
    answers: Answers,
    cohort: Sequence[Case],
    found: Audit,
    unlabelled: int,
) -> dict[str, Any]:
    """Fill the fields of `Metrics` that a run and a validation measure alike."""
    cases = predictions.first_tests()
    case = cases.case_performance()
    tile, quality_control = cases.tile_performance(answers.tiles)
    groupings, ungrouped = group_by_columns(cohort)
    per_column = {}
    for column, groups in groupings.items():
        scores = cases.performance_by(cases.table["case_id"].map(groups))
        per_column[column] = {group: scores[group] for group in sorted(scores, key=group_order)}
    per_fold, per_site, triage = {}, {}, None
    if "fold" in predictions.table:
        per_fold = predictions.performance_by(predictions.table["fold"])
    if any(member.site for member in cohort):
        per_site = cases.performance_by(cases.table["site"])
        groupings = groupings | {"site": {member.id: member.site or NO_VALUE for member in cohort}}
    if answers.triage_class:
        triage = cases.triage_performance(answers.triage_class)
    return {
        "classes": cases.classes,
        "case": case,
        "tile": tile,
        "quality_control": quality_control,
        "per_fold": per_fold,
        "per_site": per_site,
        "per_column": per_column,
        "ungrouped_columns": ungrouped,
        "triage": triage,
        "curves": trace_curves(cases),
        "calibration": measure_calibration(cases.rows.take(cases.scored), cases.classes),
        "audit": found,
        "tests": len(predictions),
        "flow": trace_flow(cases, len(cohort), unlabelled),
        "cohort": cohort_table(cohort, cases.classes, groupings),
        "untaught": untaught_classes(cases),
        # A model that is no better than chance contradicts labels at random.
        "labels_to_check": labels_to_check(predictions) if beats_chance(case.all) else [],
        "cases": list_cases(predictions),
    }


def _describe_split(splits: Sequence[Split], cases: Sequence[Case], found: Audit) -> str:
    by_site = any(case.site for case in cases) and found.sites_kept_apart
    unit = "site" if by_site else "patient"
    if any(case.split for case in cases):
        return "the sheet's own test set"
    if len(splits) == 1:
        return f"one hold-out, split by {unit}"
    tested = [case_id for split in splits for case_id in split.test]
    if len(tested) == len(set(tested)) == len(cases):
        return f"{len(splits)}-fold cross-validation, split by {unit}"
    return f"{len(splits)} repeated hold-outs, split by {unit}, with each patient counted once"


def _set_sizes(cases: Sequence[Case], training: TrainingFacts) -> list[SetSize]:
    labels = {case.id: case.label for case in cases}
    sizes = []
    for number, split in enumerate(training.splits):
        for name, ids in split.sets().items():
            tiles: dict[str, list[int]] = {label: [] for label in training.reported_as}
            for case_id in ids:
                tiles[labels[case_id]].append(training.tiles[case_id])
            if ids:
                sizes.append(_set_size(number, name, tiles))
    return sizes


def _set_size(fold: int, name: str, tiles: dict[str, list[int]]) -> SetSize:
    """Sum up a set, from the number of tiles of each case of each class."""
    return SetSize(
        fold=fold,
        set=name,
        cases={label: len(own) for label, own in tiles.items()},
        tiles={label: sum(own) for label, own in tiles.items()},
        tiles_per_case={
            figure: {label: np.quantile(own, share) for label, own in tiles.items() if own}
            for figure, share in (("minimum", 0), ("median", 0.5), ("maximum", 1))
        },
    )


def _versions() -> dict[str, str]:
    installed = {found.name.lower(): found.version for found in metadata.distributions()}
    libraries = {name: installed[name] for name in _LIBRARIES if name in installed}
    return {"lymph-tf": __version__, "python": platform.python_version(), **libraries}
