"""From a label sheet to a model, its test scores and its report."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from lymph_tf.extraction.encoders import weights_key
from lymph_tf.extraction.fingerprints import fingerprint
from lymph_tf.jobs.progress import log
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.case_files import Scoring, name_rows, score_cases
from lymph_tf.report.run_page import write_run_report
from lymph_tf.report.tables import TILES, write_csv
from lymph_tf.settings.loading import Overrides, RecipeLike, recipe_text
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike
from lymph_tf.training.fit import run_fits
from lymph_tf.training.folds import Trained, Training
from lymph_tf.workflows.batch import Batch
from lymph_tf.workflows.check import check
from lymph_tf.workflows.predict import write_batch_facts
from lymph_tf.workflows.results import Run

_WRITES = [
    "cases.csv",
    TILES,
    "splits.csv",
    "metrics.json",
    "recipe.yaml",
    "model",
    "report",
    "qupath",
]


def train(
    sheet: PathLike,
    out: PathLike,
    *,
    recipe: RecipeLike = "default",
    set: Overrides = None,
    mpp: float | None = None,
    label_column: str | None = None,
    rows_are_patients: bool = False,
    overwrite: bool = False,
    cache: PathLike | None = None,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
) -> Run:
    """Train, test on held-out cases, and save the model. Repeating the call resumes it."""
    space = Workspace.of(cache, workers, device, scheduler)
    output = Output(out, "train", _WRITES, overwrite)
    plan = check(
        sheet,
        recipe=recipe,
        set=set,
        mpp=mpp,
        label_column=label_column,
        rows_are_patients=rows_are_patients,
        cache=cache,
        workers=workers,
        device=device,
        scheduler=scheduler,
    )
    for name, text in plan.summary().items():
        log.info("%s: %s", name, text)
    batch = Batch(plan.cases, fingerprint(plan.cases, space), [], space)
    known = {case.id: case for case in plan.cases}

    def write(staged: Path) -> list[str]:
        training = Training(plan, batch.prints, space)
        run_fits(training.fits, space)
        models = training.finish()
        folds = models[: len(plan.splits)]
        tests = Counter(case_id for fold in folds for case_id in fold.split.test)
        tasks = [
            Scoring(
                case,
                fold.bundle,
                number,
                known[case.id].label,
                f"-fold{number}" * (tests[case.id] > 1),
            )
            for number, fold in enumerate(folds)
            for tested in [frozenset(fold.split.test)]
            for case in name_rows(plan.cases, fold.rows)
            if case.id in tested
        ]
        outcomes = score_cases(tasks, staged, space)
        write_csv(staged / "cases.csv", (outcome.row for outcome in outcomes))
        write_csv(
            staged / "splits.csv",
            (
                {"fold": number, "case_id": case_id, "set": name}
                for number, split in enumerate(plan.splits)
                for name, ids in split.sets().items()
                for case_id in ids
            ),
        )
        (staged / "recipe.yaml").write_text(recipe_text(plan.recipe), "utf-8")
        final, bundle = _choose(models, training.refits)
        used = [known[case_id] for case_id in final.split.train + final.split.validation]
        contents = [c for case in used for s in case.sources for c in batch.prints[s].contents]
        bundle.save(staged / "model", [*(case.id for case in used), *contents])
        write_batch_facts(staged, bundle, outcomes, {})
        Output(out, "evaluate", [], True).discard()
        return write_run_report(staged, plan, training, folds, bundle, outcomes)

    settings = (
        plan.recipe.changed(description=""),
        plan.reading.key,
        weights_key(plan.weights, space.cache),
        [(case.label, case.site) for case in plan.cases],
        [split.sets() for split in plan.splits],
    )
    failures = batch.produce(output, settings, write)
    return Run(output.folder, output.folder / "report/index.html", failures)


def _choose(models: list[Trained], refits: bool) -> tuple[Trained, Bundle]:
    """No test score has a say in it."""
    if refits:
        final, choice = models[-1], "a refit on all cases; the scores are those of the folds"
    elif len(models) == 1:
        final, choice = models[0], "the model that was tested"
    else:
        number = min(range(len(models)), key=lambda number: models[number].validation_loss)
        final, choice = models[number], f"that of fold {number}, the best on its validation cases"
    return final, replace(final.bundle, facts=final.bundle.facts.changed(choice=choice))
