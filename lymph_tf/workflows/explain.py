"""Shows what in a tile drives the model."""

from functools import partial
from pathlib import Path
from typing import Any, Unpack

from lymph_tf.cohort.cases import Inputs
from lymph_tf.explanation.saliency import Method, find_method, saliency_maps
from lymph_tf.extraction.extracted import KeptTile
from lymph_tf.inference.predictor import Predictor
from lymph_tf.inference.results import CaseResult
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.pages import join_sections
from lymph_tf.report.saliency_files import TILE_COLUMNS, write_saliency
from lymph_tf.report.sections import StagedFolder, write_index
from lymph_tf.report.tables import write_csv
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike
from lymph_tf.workflows.batch import Batch, open_workspace, tell_notes
from lymph_tf.workflows.inspecting import inspect_cases, load_for_inspection
from lymph_tf.workflows.options import InputOptions, verb
from lymph_tf.workflows.results import Results


@verb
def explain(
    model: PathLike,
    inputs: Inputs,
    out: PathLike,
    *,
    method: str = "gradcam",
    tiles: int = 3,
    overwrite: bool = False,
    **options: Unpack[InputOptions],
) -> Results:
    """Write a raw saliency map and a figure for the most telling tiles of each case.

    Args:
        model: A bundle's folder, or the run that holds it.
        inputs: Sheets, slides, images, or folders in which each file is a case.
        out: The output folder. If `predict` wrote it, the maps join its case pages.
        method: `gradcam`, `smoothgrad`, `occlusion` or `lime`.
        tiles: How many tiles of each case to map.
        overwrite: Replace this method's finished maps in `out`.
    """
    space, chosen = open_workspace(options), find_method(method)
    inside = f"explain/{chosen.name}"
    output = Output(out, f"explain-{chosen.name}", [inside], overwrite)
    bundle = load_for_inspection(model, tiles)
    batch = Batch.of(inputs, options, space)

    def write(staged: Path) -> list[str]:
        folder = StagedFolder(staged, inside)
        each = partial(_explain_case, bundle, chosen, folder)
        cases = inspect_cases(each, batch, bundle, tiles, space)
        rows, notes = [case.row() for case in cases], [n for case in cases for n in case.notes]
        tile_rows = [row for case in cases for row in case.found or ()]
        write_csv(folder.file("cases.csv"), rows)
        write_csv(folder.file("tiles.csv"), tile_rows, TILE_COLUMNS)
        tell_notes(notes)
        notes = batch.notes + notes
        write_index(folder, rows, title=chosen.title, bundle=bundle, chart=None, notes=notes)
        return [failure for case in cases for failure in case.failures]

    failures = batch.produce(output, (bundle.key, tiles), write)
    join_sections(output.folder, bundle.key)
    return Results(output.folder / inside, output.folder / inside / "index.html", failures)


def _explain_case(
    bundle: Bundle, method: Method, folder: StagedFolder, result: CaseResult, tiles: list[KeptTile]
) -> list[dict[str, Any]]:
    maps = saliency_maps(Predictor(bundle), tiles, result.leading, method)
    return write_saliency(folder.of_case(result.case.id), result, maps, method, bundle.key)
