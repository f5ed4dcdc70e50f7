"""A training run's `metrics.json` and its page."""

import platform
from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from lymph_tf import __version__
from lymph_tf.inference.predictor import survey_case
from lymph_tf.inference.results import Findings
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.case_files import Outcome, name_rows
from lymph_tf.report.pages import write_page
from lymph_tf.report.tables import read_csv
from lymph_tf.settings.loading import recipe_text
from lymph_tf.training.folds import Trained, Training
from lymph_tf.training.plan import Plan

_AT_CHANCE = (
    "The saved model did no better than chance on its validation cases, so it sends every case "
    "to review. Train on more cases or for longer, or set decision.case_threshold yourself."
)
_LIBRARIES = ("tensorflow", "keras", "openvino", "numpy", "openslide-bin", "opencv-python-headless")


def write_run_report(
    staged: Path,
    plan: Plan,
    training: Training,
    folds: Sequence[Trained],
    bundle: Bundle,
    outcomes: Sequence[Outcome],
) -> list[str]:
    """Returns a message for each slide that failed, on whichever side of the split."""
    from lymph_tf.evaluation.assessment import assess, audit, warnings_of, write_metrics
    from lymph_tf.report.figures import score_charts, training_curves

    rule = plan.rule
    cases = [replace(case, label=rule.reported_as[case.label]) for case in plan.cases]
    colours, pictures, notes = {}, [], []
    failures = [failure for outcome in outcomes for failure in outcome.lost]
    for case in name_rows(cases, training.rows):
        found = Findings(case.id, survey_case(case))
        colours[case.id] = found.colour
        failures += found.lost
        notes += found.notes
        for slide, _ in found.per_slide():
            assert slide.survey
            own = zip(slide.paths, slide.survey.thumbnails, strict=True)
            pictures += [(case.id, str(path), thumbnail) for path, thumbnail in own]
            if not len(slide.kept):
                notes.append(f"{slide.source.path.name}: has no usable tile, so it adds nothing")
    histories = {
        f"fold {number}": fold.history for number, fold in enumerate(folds) if fold.history
    }
    metrics: dict[str, Any] = {
        "leaks": plan.recipe.split.leaks,
        **assess(staged, read_csv(staged / "cases.csv"), cases, rule.classes, rule.triage_class),
        "audit": audit(cases, plan.splits, colours, pictures),
        "sets": _set_sizes(plan, training),
        "rules": [fold.bundle.facts.rule.model_dump() for fold in folds],
        "history": histories,
        "model": bundle.facts.choice,
        "failed": list(dict.fromkeys(failures)),
        "plan": plan.summary(),
        "versions": _versions(),
    }
    metrics["warnings"] = warnings_of(metrics)
    if not bundle.facts.rule.beats_chance:
        metrics["warnings"].append(_AT_CHANCE)
    write_metrics(staged / "metrics.json", metrics)
    write_page(
        staged / "report/index.html",
        "scores.html",
        metrics=metrics,
        charts=score_charts(metrics["curves"]),
        curves=training_curves(histories) if histories else None,
        run={
            "plan": metrics["plan"],
            "bundle": bundle,
            "recipe": recipe_text(plan.recipe),
            "trained_classes": list(rule.reported_as),
        },
        classes=rule.classes,
        cases=outcomes,
        labels={case.id: case.label for case in cases},
        notes=metrics["failed"] + notes,
    )
    return list(metrics["failed"])


def _set_sizes(plan: Plan, training: Training) -> list[dict[str, Any]]:
    known, rows = {case.id: case for case in plan.cases}, []
    for number, split in enumerate(plan.splits):
        for name, ids in split.sets().items():
            cases, tiles = (dict.fromkeys(plan.rule.reported_as, 0) for _ in range(2))
            for case in map(known.__getitem__, ids):
                cases[case.label] += 1
                tiles[case.label] += sum(training.tiles[source] for source in case.sources)
            rows += [{"fold": number, "set": name, "cases": cases, "tiles": tiles}] * bool(ids)
    return rows


def _versions() -> dict[str, str]:
    installed = {found.name.lower(): found.version for found in metadata.distributions()}
    libraries = {name: installed[name] for name in _LIBRARIES if name in installed}
    return {"lymph-tf": __version__, "python": platform.python_version(), **libraries}
