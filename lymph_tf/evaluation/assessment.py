"""Scores and audits a run or a validation. Everything in `metrics.json` is put together here."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import metadata

import numpy as np

from lymph_tf import __version__
from lymph_tf.cohort.cases import Case
from lymph_tf.cohort.splits import Split, deal
from lymph_tf.evaluation.audit import audit
from lymph_tf.evaluation.inputs import Answers, Appearance, TrainingFacts
from lymph_tf.evaluation.predictions import Predictions
from lymph_tf.evaluation.results import Audit, Metrics, RunMetrics, SetSize, ValidationMetrics

_LIBRARIES = ("tensorflow", "keras", "openvino", "numpy", "openslide-bin", "opencv-python-headless")
_AUDIT_FOLDS = 5


def assess_run(
    answers: Answers, cases: Sequence[Case], appearance: Appearance, training: TrainingFacts
) -> RunMetrics:
    """Score a run's test cases. `cases` is the whole cohort, labelled with the trained classes."""
    reported = [replace(case, label=training.reported_as[case.label]) for case in cases]
    found = audit(reported, training.splits, appearance)
    shared = _measure(answers, reported, found, training.leaks, training.failed)
    warnings = [*_leak_warnings(shared), *_shortcut_warnings(found), *training.warnings]
    return RunMetrics(
        **dict(shared.model_copy(update={"warnings": warnings})),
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


def assess_validation(
    answers: Answers,
    cases: Sequence[Case],
    appearance: Appearance,
    *,
    trained_on: Mapping[str, str],
    leaks: bool,
    not_scored: Sequence[str],
) -> ValidationMetrics:
    """Score the answers for `cases`, which are labelled with the reported classes."""
    ids = {case.id for case in cases}
    tests = deal(cases, _AUDIT_FOLDS, np.random.default_rng(0))
    folds = [Split(tuple(sorted(ids - test)), (), tuple(sorted(test))) for test in tests]
    found = audit(cases, folds, appearance)
    shared = _measure(answers, cases, found, leaks, failed=())

    seen = {case_id: why for case_id, why in trained_on.items() if case_id in ids}
    warnings, unseen = _leak_warnings(shared), None
    if seen:
        warnings.append(
            f"The model was trained on {len(seen)} of these cases, so the scores on all cases are "
            "inflated."
        )
    if 0 < len(seen) < len(ids):
        new_cases = [case for case in cases if case.id not in seen]
        unseen = Predictions(answers, new_cases).case_performance()
    warnings += _shortcut_warnings(found)
    return ValidationMetrics(
        **dict(shared.model_copy(update={"warnings": warnings})),
        trained_on=seen,
        unseen=unseen,
        not_scored=list(not_scored),
    )


def _measure(
    answers: Answers, cases: Sequence[Case], found: Audit, leaks: bool, failed: Sequence[str]
) -> Metrics:
    predictions = Predictions(answers, cases)
    tile, quality_control = predictions.tile_performance()
    has_sites = any(case.site for case in cases)
    return Metrics(
        leaks=leaks,
        classes=list(answers.classes),
        case=predictions.case_performance(),
        tile=tile,
        quality_control=quality_control,
        per_fold=predictions.performance_by("fold") if "fold" in answers.cases else {},
        per_site=predictions.performance_by("site") if has_sites else {},
        triage=predictions.triage_performance(),
        curves=predictions.curves(),
        audit=found,
        failed=list(dict.fromkeys(failed)),
    )


def _leak_warnings(metrics: Metrics) -> list[str]:
    warnings = []
    if metrics.leaks:
        warnings.append("The split leaks: tiles of one patient lie on both sides.")
    if pairs := metrics.audit.near_duplicates:
        warnings.append(
            f"Near-duplicate images lie under different cases ({len(pairs)} pairs); see the audit."
        )
    return warnings


def _shortcut_warnings(found: Audit) -> list[str]:
    return [
        f"{name} alone predicts the label (balanced accuracy {shortcut.balanced_accuracy:.2f}, "
        f"chance {shortcut.chance:.2f}), so the scores may rest on this shortcut."
        for name, shortcut in (("Mean colour", found.colour), ("Site", found.site))
        if shortcut.flagged
    ]


def _set_sizes(cases: Sequence[Case], training: TrainingFacts) -> list[SetSize]:
    labels = {case.id: case.label for case in cases}
    sizes = []
    for number, split in enumerate(training.splits):
        for name, ids in split.sets().items():
            case_counts = dict.fromkeys(training.reported_as, 0)
            tile_counts = dict.fromkeys(training.reported_as, 0)
            for case_id in ids:
                case_counts[labels[case_id]] += 1
                tile_counts[labels[case_id]] += training.tiles[case_id]
            if ids:
                sizes.append(SetSize(fold=number, set=name, cases=case_counts, tiles=tile_counts))
    return sizes


def _versions() -> dict[str, str]:
    installed = {found.name.lower(): found.version for found in metadata.distributions()}
    libraries = {name: installed[name] for name in _LIBRARIES if name in installed}
    return {"lymph-tf": __version__, "python": platform.python_version(), **libraries}
