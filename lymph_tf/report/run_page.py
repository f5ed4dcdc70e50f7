"""A training run's `metrics.json` and its page."""

from collections.abc import Sequence
from pathlib import Path

from lymph_tf.inference.predictor import survey_case
from lymph_tf.inference.results import Findings
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.case_files import Outcome, name_rows
from lymph_tf.report.tables import TILES, read_csv
from lymph_tf.settings.loading import recipe_text
from lymph_tf.training.folds import Trained, Training
from lymph_tf.training.plan import Plan

_AT_CHANCE = (
    "The saved model did no better than chance on its validation cases, so it sends every case "
    "to review. Train on more cases or for longer, or set decision.case_threshold yourself."
)


def write_run_report(
    staged: Path,
    plan: Plan,
    training: Training,
    folds: Sequence[Trained],
    bundle: Bundle,
    outcomes: Sequence[Outcome],
) -> list[str]:
    """Returns a message for each slide that failed, on whichever side of the split."""
    from lymph_tf.evaluation.assessment import assess_run
    from lymph_tf.evaluation.inputs import (
        Answers,
        Appearance,
        Thumbnail,
        TrainingFacts,
        read_tile_probabilities,
    )
    from lymph_tf.report.score_pages import RunDetails, write_run_page

    rule, cases = plan.rule, plan.cases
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
            pictures += [Thumbnail(case.id, str(path), thumbnail) for path, thumbnail in own]
            if not len(slide.kept):
                notes.append(f"{slide.source.path.name}: has no usable tile, so it adds nothing")
    answers = Answers(
        read_csv(staged / "cases.csv"),
        read_tile_probabilities(staged / TILES),
        rule.classes,
        rule.triage_class,
    )
    facts = TrainingFacts(
        splits=plan.splits,
        reported_as=rule.reported_as,
        tiles={case.id: sum(training.tiles[source] for source in case.sources) for case in cases},
        rules=[fold.bundle.facts.rule.model_dump() for fold in folds],
        histories=[fold.history for fold in folds],
        model=bundle.facts.choice,
        plan=plan.summary(),
        leaks=plan.recipe.split.leaks,
        failed=failures,
        warnings=[] if bundle.facts.rule.beats_chance else [_AT_CHANCE],
    )
    metrics = assess_run(answers, cases, Appearance(colours, pictures), facts)
    metrics.save(staged / "metrics.json")
    labels = {case.id: rule.reported_as[case.label] for case in cases}
    details = RunDetails(bundle.name, recipe_text(plan.recipe), outcomes, labels, notes)
    write_run_page(staged, metrics, details)
    return metrics.failed
