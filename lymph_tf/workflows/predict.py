"""From slides to a call or a review for every case."""

import json
from collections.abc import Sequence
from pathlib import Path

from lymph_tf.cohort.cases import Inputs
from lymph_tf.extraction.extract import require_some_scale
from lymph_tf.inference.sampling import draw_features, require_vote
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.case_files import Outcome, Scoring, name_rows, score_cases
from lymph_tf.report.pages import join_sections, write_page
from lymph_tf.report.tables import TILES, write_csv
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike
from lymph_tf.workflows.batch import Batch, tell_notes
from lymph_tf.workflows.results import Results

BATCH_FACTS = "report/batch.json"


def predict(
    model: PathLike,
    inputs: Inputs,
    out: PathLike,
    *,
    quick: bool = False,
    mpp: float | None = None,
    overwrite: bool = False,
    cache: PathLike | None = None,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
) -> Results:
    """Classify each case. A slide that cannot be read becomes a `failed` row, not an error."""
    space = Workspace.of(cache, workers, device, scheduler)
    output = Output(out, "predict", ["cases.csv", TILES, "report", "qupath"], overwrite)
    bundle = Bundle.load(model)
    if quick:
        require_vote(bundle)
    batch = Batch.take(inputs, mpp, space)

    def write(staged: Path) -> list[str]:
        if quick:
            rows = draw_features(batch.cases, batch.prints, bundle, space)
            require_some_scale([row for own in rows for row in own])
        cases = name_rows(batch.cases, rows) if quick else batch.through(bundle)
        outcomes = score_cases([Scoring(case, bundle) for case in cases], staged, space)
        notes = [note for outcome in outcomes for note in outcome.notes]
        tell_notes(notes)
        write_csv(staged / "cases.csv", (outcome.row for outcome in outcomes))
        write_page(
            staged / "report/index.html",
            "batch.html",
            bundle=bundle,
            classes=bundle.facts.rule.classes,
            cases=outcomes,
            labels={},
            notes=batch.notes + notes,
        )
        write_batch_facts(staged, bundle, outcomes, _trained_on(bundle, batch))
        Output(out, "evaluate", [], True).discard()  # it scored the predictions that these replace
        return [failure for outcome in outcomes for failure in outcome.lost]

    failures = batch.produce(output, (bundle.key, quick), write)
    join_sections(output.folder, bundle.key)
    return Results(output.folder, output.folder / "report/index.html", failures)


def write_batch_facts(
    staged: Path, bundle: Bundle, outcomes: Sequence[Outcome], trained_on: dict[str, str]
) -> None:
    """What `evaluate` needs beyond the tables, so that it can do without the model."""
    facts = {
        "reported_as": bundle.facts.rule.reported_as,
        "triage_class": bundle.facts.rule.triage_class,
        "leaks": bundle.facts.recipe.split.leaks,
        "trained_on": trained_on,
        "colours": {outcome.row["case_id"]: outcome.colour for outcome in outcomes},
    }
    (staged / BATCH_FACTS).write_text(json.dumps(facts))


def _trained_on(bundle: Bundle, batch: Batch) -> dict[str, str]:
    known, found = bundle.trained_on(), {}
    for case in batch.cases:
        contents = (content for source in case.sources for content in batch.prints[source].contents)
        if any(bundle.masked(content) in known for content in contents):
            found[case.id] = "same file"
        elif bundle.masked(case.id) in known:
            found[case.id] = "same id"
    return found
