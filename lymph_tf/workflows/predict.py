"""From slides to a call or a review for every case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from lymph_tf.cohort.cases import Inputs
from lymph_tf.extraction.extract import make_features
from lymph_tf.extraction.extracted import ExtractedCase, by_case
from lymph_tf.inference.sampling import require_sampling, sample_cases
from lymph_tf.inference.tile_filter import embedding_of
from lymph_tf.jobs.progress import log
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.case_files import CaseSummary
from lymph_tf.report.earlier_rows import TILE_TABLES, add_earlier_tiles, add_sheet_columns
from lymph_tf.report.pages import write_page
from lymph_tf.report.record_files import WORKBENCH
from lymph_tf.report.sites import write_sites
from lymph_tf.report.tables import TILES
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike
from lymph_tf.store.record import Record
from lymph_tf.workflows.answering import (
    Question,
    answer_cases,
    write_batch_facts,
    write_case_tables,
)
from lymph_tf.workflows.batch import Batch, open_workspace
from lymph_tf.workflows.growth import Grown, grow
from lymph_tf.workflows.joining import join_current_sections
from lymph_tf.workflows.options import InputOptions, verb
from lymph_tf.workflows.results import Results
from lymph_tf.workflows.succession import covers_old_pages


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
        out: The folder for the tables and the report. New cases join those that it holds.
        quick: Stop reading a case once its answer is settled.
        overwrite: Replace all predictions in `out` with those of these inputs.
    """
    space = open_workspace(options)
    output = Output(out, "predict", ["cases.csv", TILES, "report", "qupath", WORKBENCH], overwrite)
    bundle = Bundle.load(model)
    if quick:
        require_sampling(bundle)
    batch = Batch.of(inputs, options, space)
    log.info("%s", bundle.facts.rule.promise)
    failures = grow(batch, output, _Predicting(bundle, quick, space), space)
    join_current_sections(output.folder, bundle.key)
    return Results(output.folder, output.folder / "report/index.html", failures)


@dataclass(frozen=True)
class _Predicting:
    """The steps of `predict`, as `growth.Verb` describes them."""

    bundle: Bundle
    quick: bool
    space: Workspace
    tables = TILE_TABLES
    follows_predictions = False

    @property
    def settings(self) -> object:
        return self.bundle.key, self.quick

    def extract(self, batch: Batch) -> list[ExtractedCase]:
        if self.quick:
            return sample_cases(batch.cases, batch.fingerprints, self.bundle, self.space)
        slides = make_features(batch.fingerprints, embedding_of(self.bundle), self.space)
        return by_case(batch.cases, slides)

    def summarise(self, staged: Path, cases: Sequence[ExtractedCase]) -> list[CaseSummary]:
        return answer_cases([Question(case, self.bundle) for case in cases], staged, self.space)

    def restore(self, stored: Mapping[str, Any]) -> CaseSummary:
        return CaseSummary(**stored)

    def write(self, staged: Path, grown: Grown[CaseSummary]) -> None:
        write_case_tables(staged, grown.summaries)
        add_sheet_columns(staged / "cases.csv", grown.cases)
        write_page(
            staged / "report/index.html",
            "batch.html",
            bundle=self.bundle,
            cases=grown.summaries,
            notes=grown.notes,
        )
        add_earlier_tiles(staged, grown.folder, grown.reused)
        write_batch_facts(staged, self.bundle, grown.summaries)
        write_sites(staged, grown.cases)
        Output(grown.folder, "evaluate", [], True).discard()  # it scored other predictions

    def adopts(self, record: Record, folder: Path, case_ids: set[str]) -> bool:
        return covers_old_pages(record, folder, case_ids, self.bundle.key)
