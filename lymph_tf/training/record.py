"""What a finished training tells the assessment of its test scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from lymph_tf.evaluation.inputs import Appearance, Thumbnail, TrainingFacts
from lymph_tf.extraction.extracted import by_case
from lymph_tf.training.cohort import ExtractedCohort
from lymph_tf.training.folds import TrainedModels

_AT_CHANCE = (
    "The saved model did no better than chance on its validation cases, so it sends every case "
    "to review. Train on more cases or for longer, or set decision.case_threshold yourself."
)


@dataclass(frozen=True)
class TrainingRecord:
    facts: TrainingFacts
    appearance: Appearance
    notes: list[str]


def record_training(
    cohort: ExtractedCohort, models: TrainedModels, test_failures: Sequence[str]
) -> TrainingRecord:
    """Gather the facts of a run, with the slides that failed on either side of its splits."""
    plan, saved = cohort.plan, models.saved.bundle.facts
    colours, thumbnails, notes, failures = {}, [], [], list(test_failures)
    cases = by_case(plan.cases, cohort.slides)[::-1]
    while cases:
        case = cases.pop()  # so that its surveys are freed with it
        colours[case.id] = case.colour
        failures += case.failures
        notes += case.notes
        for slide in case.readable:
            pictures = zip(slide.paths, slide.survey.thumbnails, strict=True)
            sketch = slide.survey.sketch
            thumbnails += [Thumbnail(case.id, str(path), grey, sketch) for path, grey in pictures]
            if not len(slide.kept):
                notes.append(f"{slide.source.path.name}: has no usable tile, so it adds nothing")
    facts = TrainingFacts(
        splits=plan.splits,
        reported_as=plan.rule.reported_as,
        tiles={case.id: sum(cohort.tile_counts[s] for s in case.sources) for case in plan.cases},
        rules=[fold.bundle.facts.rule.model_dump() for fold in models.folds],
        histories=[fold.history for fold in models.folds],
        model=saved.choice,
        plan=plan.summary(),
        leaks=plan.recipe.split.leaks,
        failed=failures,
        unlabelled=len(plan.intake.unlabelled),
        warnings=[] if saved.rule.beats_chance else [_AT_CHANCE],
    )
    return TrainingRecord(facts, Appearance(colours, thumbnails), notes)
