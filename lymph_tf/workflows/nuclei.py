"""Nuclear morphometry of the most telling tiles, compared between classes."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

import pandas as pd

from lymph_tf.cohort.cases import Inputs
from lymph_tf.explanation.class_tests import compare_classes
from lymph_tf.explanation.morphometry import CASE_MEASURES
from lymph_tf.explanation.nuclei import Segmenter, case_medians, measure_tile, try_loading
from lymph_tf.extraction.extracted import KeptTile
from lymph_tf.inference.results import CaseResult
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.figures import box_plots
from lymph_tf.report.nuclei_files import NUCLEUS_COLUMNS, TILE_COLUMNS, NucleiRows, write_nuclei
from lymph_tf.report.pages import join_sections
from lymph_tf.report.sections import StagedFolder, write_index
from lymph_tf.report.tables import write_csv, write_frame
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike, absolute
from lymph_tf.workflows.batch import Batch, open_workspace, tell_notes
from lymph_tf.workflows.inspecting import Inspection, inspect_cases, load_for_inspection
from lymph_tf.workflows.options import LabelOptions, verb
from lymph_tf.workflows.results import Results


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

    Args:
        model: A bundle's folder, or the run that holds it.
        inputs: Sheets, slides, images, or folders in which each file is a case.
        out: The output folder. If `predict` wrote it, the measures join its case pages.
        stardist: The folder of a StarDist model, in place of `2D_versatile_he`.
        tiles: How many tiles of each case to measure.
        overwrite: Replace finished measurements in `out`.
    """
    space = open_workspace(options)
    output = Output(out, "nuclei", ["nuclei"], overwrite)
    bundle = load_for_inspection(model, tiles)
    segmenter = Segmenter.at(absolute(stardist) if stardist else None)
    batch = Batch.of(inputs, options, space)
    labels = {case.id: case.label for case in batch.cases if case.label}

    def write(staged: Path) -> list[str]:
        space.jobs.all(try_loading, [segmenter], "Loading StarDist")
        folder = StagedFolder(staged, "nuclei")
        each = partial(_measure_case, bundle, segmenter, folder)
        cases = inspect_cases(each, batch, bundle, tiles, space)
        notes = [note for case in cases for note in case.notes]
        tell_notes(notes)
        _write_comparison(folder, cases, labels, bundle, batch.notes + notes)
        return [failure for case in cases for failure in case.failures]

    failures = batch.produce(output, (bundle.key, segmenter.key, tiles, labels), write)
    join_sections(output.folder, bundle.key)
    return Results(output.folder / "nuclei", output.folder / "nuclei/index.html", failures)


def _measure_case(
    bundle: Bundle,
    segmenter: Segmenter,
    folder: StagedFolder,
    result: CaseResult,
    tiles: list[KeptTile],
) -> NucleiRows:
    measured = [measure_tile(tile, bundle.facts.recipe.tile, segmenter) for tile in tiles]
    own = folder.of_case(result.case.id)
    return write_nuclei(own, result, measured, case_medians(measured), bundle.key)


def _write_comparison(
    folder: StagedFolder,
    cases: Sequence[Inspection[NucleiRows]],
    labels: Mapping[str, str],
    bundle: Bundle,
    notes: list[str],
) -> None:
    groups = labels or {case.case_id: case.leading for case in cases}
    rows = []
    for case in cases:
        medians = case.found.medians if case.found else dict.fromkeys(CASE_MEASURES, float("nan"))
        rows.append(case.row() | {"group": groups.get(case.case_id, "")} | medians)
    found = [case.found for case in cases if case.found]
    every = pd.concat([own.nuclei for own in found] or [pd.DataFrame(columns=NUCLEUS_COLUMNS)])
    table = pd.DataFrame(rows)
    grouped = every.assign(group=every["case_id"].map(groups))
    tests, chart = compare_classes(table, grouped, list(CASE_MEASURES)), box_plots(table)
    write_csv(folder.file("cases.csv"), rows)
    write_csv(folder.file("tiles.csv"), (row for own in found for row in own.tiles), TILE_COLUMNS)
    write_frame(folder.file("nuclei.csv"), every.round(4))
    write_frame(folder.file("tests.csv"), tests)
    folder.file("box_plots.png").write_bytes(chart)
    write_index(
        folder,
        rows,
        title="Nuclear morphometry",
        bundle=bundle,
        chart=chart,
        grouping="their labels" if labels else "the model's leading class, as no label was given",
        tests=tests.to_dict("records"),
        names=CASE_MEASURES,
        notes=notes,
    )
