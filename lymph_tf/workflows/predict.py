"""From slides to a call or a review for every case."""

from pathlib import Path
from typing import Unpack

from lymph_tf.cohort.cases import Inputs
from lymph_tf.extraction.extract import make_features
from lymph_tf.extraction.extracted import by_case, require_some_scale
from lymph_tf.inference.sampling import require_sampling, sample_cases
from lymph_tf.inference.tile_filter import embedding_of
from lymph_tf.jobs.progress import log
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.pages import join_sections, write_page
from lymph_tf.report.tables import TILES
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike
from lymph_tf.workflows.answering import Question, answer_cases, write_batch_facts
from lymph_tf.workflows.batch import Batch, open_workspace, tell_notes
from lymph_tf.workflows.options import InputOptions, verb
from lymph_tf.workflows.results import Results


@verb
def predict(
    model: PathLike,
    inputs: Inputs,
    out: PathLike,
    *,
    quick: bool = False,
    overwrite: bool = False,
    **options: Unpack[InputOptions],
) -> Results:
    """Call each case, or send it to review. A slide that cannot be read becomes a `failed` row.

    Args:
        model: A bundle's folder, or the run that holds it.
        inputs: Sheets, slides, images, feature files, or folders in which each file is a case.
        out: The folder for the tables and the report.
        quick: Stop reading a case once its answer is settled.
        overwrite: Replace finished predictions in `out`.
    """
    space = open_workspace(options)
    output = Output(out, "predict", ["cases.csv", TILES, "report", "qupath"], overwrite)
    bundle = Bundle.load(model)
    if quick:
        require_sampling(bundle)
    batch = Batch.of(inputs, options, space)
    log.info("%s", bundle.facts.rule.promise)

    def write(staged: Path) -> list[str]:
        if quick:
            cases = sample_cases(batch.cases, batch.fingerprints, bundle, space)
        else:
            slides = make_features(batch.fingerprints, embedding_of(bundle), space)
            cases = by_case(batch.cases, slides)
        require_some_scale(cases)
        summaries = answer_cases([Question(case, bundle) for case in cases], staged, space)
        notes = [note for summary in summaries for note in summary.notes]
        tell_notes(notes)
        write_page(
            staged / "report/index.html",
            "batch.html",
            bundle=bundle,
            classes=bundle.facts.rule.classes,
            cases=summaries,
            labels={},
            notes=batch.notes + notes,
        )
        write_batch_facts(staged, bundle, summaries)
        Output(out, "evaluate", [], True).discard()  # it scored the predictions that these replace
        return [failure for summary in summaries for failure in summary.failures]

    failures = batch.produce(output, (bundle.key, quick), write)
    join_sections(output.folder, bundle.key)
    return Results(output.folder, output.folder / "report/index.html", failures)
