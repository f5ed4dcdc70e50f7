"""What a finished training tells the assessment of its test scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from lymph_tf.evaluation.inputs import Appearance, Received, Thumbnail, TrainingFacts
from lymph_tf.extraction.extracted import ExtractedCase, ExtractedSlide, ExtractedSlides, by_case
from lymph_tf.inference.predictor import Predictor
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.training.cohort import ExtractedCohort
from lymph_tf.training.folds import FoldModel, TrainedModels
from lymph_tf.training.learning_curve import trace_learning


@dataclass(frozen=True)
class TrainingRecord:
    facts: TrainingFacts
    appearance: Appearance
    notes: list[str]


def record_training(
    cohort: ExtractedCohort, models: TrainedModels, test_failures: Sequence[str], space: Workspace
) -> TrainingRecord:
    """Gather the facts of a run, with the slides that failed on either side of its splits."""
    plan, saved = cohort.plan, models.saved.bundle.facts
    decision = plan.recipe.decision
    colours, thumbnails, notes, failures = {}, [], [], list(test_failures)
    read = cohort.read_as(_furthest_read(cohort, models))
    cases = by_case(plan.cases, read.slides)[::-1]
    while cases:
        case = cases.pop()  # so that its surveys are freed with it
        colours[case.id] = case.colour
        failures += case.failures
        notes += case.notes
        for slide in case.readable:
            pictures = zip(slide.paths, slide.survey.thumbnails, strict=True)
            sketch = slide.survey.sketch
            thumbnails += [Thumbnail(case.id, str(path), grey, sketch) for path, grey in pictures]
            if not len(slide.kept) and not slide.counts()[Verdict.NOT_DRAWN]:
                notes.append(f"{slide.source.path.name}: has no usable tile, so it adds nothing")
    is_one_recipe = not plan.received and all(f.fit.recipe == plan.recipe for f in models.folds)
    facts = TrainingFacts(
        splits=[fold.split for fold in models.folds],
        reported_as=plan.rule.reported_as,
        tiles={case.id: sum(read.tile_counts[s] for s in case.sources) for case in plan.cases},
        rules=[fold.bundle.facts.rule.model_dump() for fold in models.folds],
        histories=[fold.fit.record().history for fold in models.folds],
        model=saved.choice,
        plan=plan.summary() | _share_read(read),
        leaks=plan.recipe.split.leaks,
        failed=failures,
        unlabelled=len(plan.intake.unlabelled),
        max_error=decision.max_error if decision.case_threshold == "auto" else None,
        no_calls=saved.rule.no_calls,
        promise=saved.rule.promise,
        learning=trace_learning(cohort, models.folds, space) if is_one_recipe else [],
        by_patient=_answers(cohort, models.patient_folds, "Scoring by patient", space),
        received=_before_adapting(cohort, models.folds, space),
    )
    return TrainingRecord(facts, Appearance(colours, thumbnails), notes + _left_out(cohort, models))


def _furthest_read(cohort: ExtractedCohort, models: TrainedModels) -> ExtractedSlides:
    """Return each slide's largest sample, or its failure if only a later sample met damage."""
    plan, slides = cohort.plan, dict(cohort.slides)
    fitted = (*models.folds, *models.patient_folds, models.saved)
    every = [cohort.slides, *(model.slides for model in fitted)]
    for source in (s for case_id in plan.sampling.cases for s in plan.case(case_id).sources):
        samples = {own[source].folder: own[source] for own in every}.values()
        failed = next((sample for sample in samples if sample.error), None)
        slides[source] = failed or min(samples, key=_count_unread)
    return slides


def _count_unread(slide: ExtractedSlide) -> int:
    return replace(slide).counts()[Verdict.NOT_DRAWN]  # a copy, so that its survey is freed


def _share_read(cohort: ExtractedCohort) -> dict[str, str]:
    """Say how much of the sampled cases' tissue was read."""
    plan = cohort.plan
    if not plan.sampling.cases:
        return {}
    sources = [s for case_id in plan.sampling.cases for s in plan.case(case_id).sources]
    read = sum(cohort.tile_counts[source] for source in sources)
    unread = sum(_count_unread(cohort.slides[source]) for source in sources)
    return {
        "Read": f"a sample of {read:,} tiles from {len(plan.sampling.cases)} cases, leaving "
        f"{unread:,} unread; train.sample=all reads every tile"
    }


def _left_out(cohort: ExtractedCohort, models: TrainedModels) -> list[str]:
    case_ids = set()
    for model in (*models.folds, models.saved):
        trained = list(filter(cohort.read_as(model.slides).usable, model.split.train))
        case_ids |= {trained[number] for number in model.fit.record().left_out}
    return [
        f"Case {case_id!r} was not trained on: its features are zero, or on another scale than the "
        "other cases'. Extract them again"
        for case_id in sorted(case_ids)
    ]


def _before_adapting(
    cohort: ExtractedCohort, folds: Sequence[FoldModel], space: Workspace
) -> Received | None:
    """Put the same test cases to the received model, if there is one."""
    if not (received := cohort.plan.received):
        return None
    unadapted = [replace(fold, bundle=received) for fold in folds]
    answers = _answers(cohort, unadapted, "Scoring the received model", space)
    assert answers is not None
    return Received(received.name, received.facts.rule.classes, answers)


def _answers(
    cohort: ExtractedCohort, folds: Sequence[FoldModel], label: str, space: Workspace
) -> pd.DataFrame | None:
    """Test models beside the run's own. They leave no file but their scores."""
    if not folds:
        return None
    tasks = [
        (number, fold.bundle, by_case([cohort.plan.case(c) for c in fold.split.test], fold.slides))
        for number, fold in enumerate(folds)
    ]
    answered = space.jobs.all(_answer_fold, tasks, label, spread=True)
    return pd.DataFrame(row for rows in answered for row in rows)


def _answer_fold(task: tuple[int, Bundle, list[ExtractedCase]]) -> list[dict[str, Any]]:
    number, bundle, cases = task
    predictor = Predictor(bundle)
    # Copies, so that each case's surveys are freed with it.
    copies = (replace(case, slides=tuple(map(replace, case.slides))) for case in cases)
    return [predictor.predict(case).row() | {"fold": number} for case in copies]
