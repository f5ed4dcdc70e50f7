"""Nuclear morphometry of the most telling tiles, compared between classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from lymph_tf.cohort.cases import Inputs
from lymph_tf.explanation.class_tests import P_VALUES, compare_classes
from lymph_tf.explanation.morphometry import CASE_MEASURES
from lymph_tf.explanation.nuclei import Segmenter, case_medians, measure_tile, try_loading
from lymph_tf.extraction.extracted import ExtractedCase, KeptTile
from lymph_tf.inference.results import CaseResult
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.earlier_rows import add_sheet_columns
from lymph_tf.report.figures import box_plots
from lymph_tf.report.nuclei_files import NUCLEUS_COLUMNS, TILE_COLUMNS, write_nuclei
from lymph_tf.report.sections import StagedFolder, write_index
from lymph_tf.report.tables import write_csv, write_frame
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike, absolute, as_text
from lymph_tf.workflows.batch import Batch, open_workspace
from lymph_tf.workflows.finding import find_batch
from lymph_tf.workflows.growth import Grown, grow
from lymph_tf.workflows.inspecting import Inspecting, Inspection, load_for_inspection
from lymph_tf.workflows.joining import join_current_sections
from lymph_tf.workflows.options import LabelOptions, verb
from lymph_tf.workflows.results import Results

_INSIDE = "nuclei"
_OWN_NUCLEI = "nuclei.parquet"  # in a case's folder, so that later cases can be compared with it
_BY_LABEL = "their labels"
_BY_LEADING_CLASS = "the model's leading class, as no label was given"


@verb
def nuclei(
    model: PathLike,
    inputs: Inputs,
    out: PathLike,
    *,
    stardist: PathLike | None = None,
    tiles: int = 10,
    overwrite: bool = False,
    **options: Unpack[LabelOptions],
) -> Results:
    """Measure nuclei, and compare cases by their labels, or else by their leading classes.

    Only labels give p-values: groups that the model made differ by construction.

    Args:
        model: A bundle's folder, or the run that holds it.
        inputs: Sheets, slides, images or folders; or the ids of cases predicted in `out`.
        out: The output folder. If `predict` wrote it, the measures join its case pages.
        stardist: The folder of a StarDist model, in place of `2D_versatile_he`.
        tiles: How many tiles of each case to measure.
        overwrite: Replace finished measurements in `out`.
    """
    space = open_workspace(options)
    output = Output(out, "nuclei", [_INSIDE], overwrite)
    bundle = load_for_inspection(model, tiles)
    segmenter = Segmenter.at(absolute(stardist) if stardist else None)
    batch = find_batch(inputs, output.folder, options, space)
    failures = grow(batch, output, _Measuring(bundle, tiles, space, segmenter), space)
    join_current_sections(output.folder, bundle.key)
    return Results(output.folder / _INSIDE, output.folder / _INSIDE / "index.html", failures)


@dataclass(frozen=True)
class _Measuring(Inspecting):
    segmenter: Segmenter

    @property
    def settings(self) -> object:
        return self.bundle.key, self.segmenter.key, self.tiles

    def extract(self, batch: Batch) -> list[ExtractedCase]:
        self.space.jobs.all(try_loading, [self.segmenter], "Loading StarDist")
        return super().extract(batch)

    def summarise(self, staged: Path, cases: Sequence[ExtractedCase]) -> list[Inspection]:
        folder = StagedFolder(staged, _INSIDE)
        return self.inspect_cases(
            partial(_measure_case, self.bundle, self.segmenter, folder), cases
        )

    def write(self, staged: Path, grown: Grown[Inspection]) -> None:
        folder, cases = StagedFolder(staged, _INSIDE), grown.summaries
        labels = {case.id: case.label for case in grown.cases if case.label}
        groups = labels or {case.case_id: case.leading for case in cases}
        undefined = dict.fromkeys(CASE_MEASURES, float("nan"))
        rows = [
            case.row()
            | {"group": groups.get(case.case_id, "")}
            | case.found.get("medians", undefined)
            for case in cases
        ]
        table, every = pd.DataFrame(rows), _all_nuclei(folder, grown)
        grouped = every.assign(group=every["case_id"].map(groups))
        tests, chart = compare_classes(table, grouped, list(CASE_MEASURES)), box_plots(table)
        if not labels:  # the model made these groups from these very tiles, so a test is circular
            tests[list(P_VALUES)] = float("nan")
        tile_rows = (row for case in cases for row in case.found.get("tiles", ()))
        write_csv(folder.file("cases.csv"), rows)
        add_sheet_columns(folder.file("cases.csv"), grown.cases)
        write_csv(folder.file("tiles.csv"), tile_rows, TILE_COLUMNS)
        write_frame(folder.file("nuclei.csv"), every.round(4))
        write_frame(folder.file("tests.csv"), tests)
        folder.file("box_plots.png").write_bytes(chart)
        write_index(
            folder,
            grown.summaries,
            dict.fromkeys(grown.reused, grown.folder),
            title="Nuclear morphometry",
            bundle=self.bundle,
            chart=chart,
            grouping=_BY_LABEL if labels else _BY_LEADING_CLASS,
            has_p_values=bool(labels),
            tests=tests.to_dict("records"),
            names=CASE_MEASURES,
            notes=grown.notes,
        )


def _measure_case(
    bundle: Bundle,
    segmenter: Segmenter,
    folder: StagedFolder,
    result: CaseResult,
    tiles: list[KeptTile],
) -> dict[str, Any]:
    measured = [measure_tile(tile, bundle.facts.recipe.tile, segmenter) for tile in tiles]
    own = folder.of_case(result.case.id)
    rows = write_nuclei(own, result, measured, case_medians(measured), bundle.key)
    rows.nuclei.assign(path=rows.nuclei["path"].map(as_text)).to_parquet(own.file(_OWN_NUCLEI))
    return {"medians": rows.medians, "tiles": rows.tiles}


def _all_nuclei(folder: StagedFolder, grown: Grown[Inspection]) -> pd.DataFrame:
    """Join each case's nuclei, whether they were measured now or earlier."""
    tables = []
    for case in grown.summaries:
        if case.found:
            home = grown.folder if case.case_id in grown.reused else folder.staged
            tables.append(pd.read_parquet(home / folder.of_case(case.case_id).link(_OWN_NUCLEI)))
    return pd.concat(tables or [pd.DataFrame(columns=NUCLEUS_COLUMNS)])
