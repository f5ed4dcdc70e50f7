"""From a label sheet to a model, its test scores and its report."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from lymph_tf.evaluation.assessment import assess_run
from lymph_tf.evaluation.inputs import Answers, read_tile_probabilities
from lymph_tf.extraction.extracted import by_case
from lymph_tf.extraction.fingerprints import take_fingerprints
from lymph_tf.jobs.progress import log
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Net
from lymph_tf.report.answer import Tested
from lymph_tf.report.library_file import write_library
from lymph_tf.report.record_files import WORKBENCH
from lymph_tf.report.score_pages import RunDetails, write_run_page
from lymph_tf.report.sites import write_sites
from lymph_tf.report.tables import TILES, read_csv, write_csv
from lymph_tf.settings.loading import Overrides, RecipeLike, recipe_text
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike
from lymph_tf.training.arms import Selection, chosen_models
from lymph_tf.training.cohort import ExtractedCohort, extract_cohort
from lymph_tf.training.fit import head_with_keras
from lymph_tf.training.folds import FoldModel, TrainedModels, train_models
from lymph_tf.training.plan import Plan
from lymph_tf.training.record import record_training
from lymph_tf.workflows.answering import Question, answer_cases, write_batch_facts
from lymph_tf.workflows.batch import Batch, open_workspace
from lymph_tf.workflows.check import check
from lymph_tf.workflows.options import TrainingOptions, verb
from lymph_tf.workflows.results import Run

_TABLES = ["cases.csv", TILES, "splits.csv", "metrics.json", "recipe.yaml", "methods.md"]
_FOLDERS = ["model", "report", "qupath", WORKBENCH]


@verb
def train(
    sheet: PathLike,
    out: PathLike,
    *,
    recipe: RecipeLike = "default",
    set: Overrides = None,
    overwrite: bool = False,
    **options: Unpack[TrainingOptions],
) -> Run:
    """Train, test on held-out cases, and save the model. Repeating the call resumes it.

    Args:
        sheet: A CSV, TSV or xlsx file with `case_id`, `path` and `label`; a clinical table, with
            `slides`; or a folder with a subfolder for each class.
        out: The folder for the model, the scores and the report.
        recipe: A shipped recipe's name, a YAML file, or a loaded recipe.
        set: Recipe keys to override, as in `{"split.folds": 3}`.
        overwrite: Replace a finished run in `out`.
    """
    space, output = open_workspace(options), run_output(out, overwrite)
    return run_plan(check(sheet, recipe=recipe, set=set, **options), output, space)


def run_output(out: PathLike, overwrite: bool) -> Output:
    """Claim a folder for a run."""
    return Output(out, "train", _TABLES + _FOLDERS, overwrite)


def run_plan(
    plan: Plan, output: Output, space: Workspace, selection: Selection | None = None
) -> Run:
    """Carry out a plan and write its run, unless `output` holds that very run.

    With a sweep's `selection`, the plan is the winner's, and each fold tests its own choice.
    """
    for name, text in plan.summary().items():
        log.info("%s: %s", name, text)
    batch = Batch(plan.cases, take_fingerprints(plan.cases, space), [])

    def write(staged: Path) -> list[str]:
        if selection:
            cohort = replace(selection.cohorts[selection.winner], plan=plan)
            models = chosen_models(selection, space)
        else:
            cohort = extract_cohort(plan, batch.fingerprints, space)
            models = train_models(cohort, space)
        failures = _write_run(staged, cohort, models, space)
        # It scored the run that this one replaces.
        Output(output.folder, "evaluate", [], True).discard()
        return failures

    settings = (
        plan.recipe.changed(description=""),
        plan.tiling.key,
        plan.start_key(space.cache),
        [(case.label, case.site, dict(case.columns)) for case in plan.cases],
        [split.sets() for split in plan.splits],
        *([selection.describe(), selection.recipes()] if selection else []),
    )
    failures = batch.produce(output, settings, write)
    return Run(output.folder, output.folder / "report/index.html", failures)


def _write_run(
    staged: Path, cohort: ExtractedCohort, models: TrainedModels, space: Workspace
) -> list[str]:
    """Test the models, write every file of the run, and return the slides that failed."""
    plan = cohort.plan
    with head_with_keras(models.saved.fit, space) as head:
        summaries = answer_cases(_tests(plan, models.folds), staged, space)
        _write_plan(staged, plan, models.folds)
        for number, fold in enumerate(models.folds):
            if fold.fit.logs.exists():
                shutil.copytree(fold.fit.logs, staged / "tensorboard" / f"fold-{number}")
        write_batch_facts(staged, models.saved.bundle, summaries)
        write_sites(staged, plan.cases)
        labels = {case.id: case.label for case in plan.cases}
        write_library(staged, by_case(plan.cases, models.saved.slides), labels, models.saved.bundle)
        record = record_training(
            cohort, models, [f for case in summaries for f in case.failures], space
        )
    _save_model(staged / "model", models.saved, head, cohort)

    tables = read_csv(staged / "cases.csv"), read_tile_probabilities(staged / TILES)
    answers = Answers(*tables, models.saved.bundle.facts.rule.classes, plan.rule.triage_class)
    metrics = assess_run(answers, plan.cases, record.appearance, record.facts)
    metrics.save(staged / "metrics.json")
    notes = plan.intake.notes + plan.notes + record.notes
    details = RunDetails(models.saved.bundle, recipe_text(plan.shown_recipe), notes)
    write_run_page(staged, metrics, details)
    return metrics.failed


def _tests(plan: Plan, folds: Sequence[FoldModel]) -> list[Question]:
    """Put each fold's test cases to that fold's model."""
    times_tested = Counter(case_id for fold in folds for case_id in fold.split.test)
    questions = []
    for number, fold in enumerate(folds):
        test_ids = frozenset(fold.split.test)
        for case in by_case(plan.cases, fold.slides):
            if case.id in test_ids:
                tested = Tested(number, plan.case(case.id).label, times_tested[case.id] > 1)
                questions.append(Question(case, fold.bundle, tested))
    return questions


def _write_plan(staged: Path, plan: Plan, folds: Sequence[FoldModel]) -> None:
    rows = (
        {"fold": number, "case_id": case_id, "set": name}
        for number, fold in enumerate(folds)
        for name, case_ids in fold.split.sets().items()
        for case_id in case_ids
    )
    write_csv(staged / "splits.csv", rows)
    (staged / "recipe.yaml").write_text(recipe_text(plan.shown_recipe), "utf-8")


def _save_model(folder: Path, model: FoldModel, head: Net, cohort: ExtractedCohort) -> None:
    marks = cohort.marks(model.split.train + model.split.validation)
    replace(model.bundle, head=head).save(folder, cohort.plan.inherited.extended(marks, head.key))
