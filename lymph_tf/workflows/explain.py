"""Shows what in a tile drives the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from lymph_tf.cohort.cases import Inputs
from lymph_tf.explanation.saliency import Method, find_method, saliency_maps
from lymph_tf.extraction.extracted import ExtractedCase, KeptTile
from lymph_tf.inference.predictor import Predictor
from lymph_tf.inference.results import CaseResult
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.saliency_files import TILE_COLUMNS, write_saliency
from lymph_tf.report.sections import StagedFolder, write_index
from lymph_tf.report.tables import write_csv
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike
from lymph_tf.workflows.batch import open_workspace
from lymph_tf.workflows.finding import find_batch
from lymph_tf.workflows.growth import Grown, grow
from lymph_tf.workflows.inspecting import Inspecting, Inspection, load_for_inspection
from lymph_tf.workflows.joining import join_current_sections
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
        inputs: Sheets, slides, images or folders; or the ids of cases predicted in `out`.
        out: The output folder. If `predict` wrote it, the maps join its case pages.
        method: `gradcam`, `smoothgrad`, `occlusion` or `lime`.
        tiles: How many tiles of each case to map.
        overwrite: Replace this method's finished maps in `out`.
    """
    space, chosen = open_workspace(options), find_method(method)
    inside = f"explain/{chosen.name}"
    output = Output(out, f"explain-{chosen.name}", [inside], overwrite)
    bundle = load_for_inspection(model, tiles)
    batch = find_batch(inputs, output.folder, options, space)
    failures = grow(batch, output, _Explaining(bundle, tiles, space, chosen, inside), space)
    join_current_sections(output.folder, bundle.key)
    return Results(output.folder / inside, output.folder / inside / "index.html", failures)


@dataclass(frozen=True)
class _Explaining(Inspecting):
    method: Method
    inside: str  # its folder, from the output folder

    @property
    def settings(self) -> object:
        return self.bundle.key, self.tiles

    def summarise(self, staged: Path, cases: Sequence[ExtractedCase]) -> list[Inspection]:
        folder = StagedFolder(staged, self.inside)
        return self.inspect_cases(partial(_explain_case, self.bundle, self.method, folder), cases)

    def write(self, staged: Path, grown: Grown[Inspection]) -> None:
        folder = StagedFolder(staged, self.inside)
        rows = [case.row() for case in grown.summaries]
        tile_rows = [row for case in grown.summaries for row in case.found.get("tiles", ())]
        write_csv(folder.file("cases.csv"), rows)
        write_csv(folder.file("tiles.csv"), tile_rows, TILE_COLUMNS)
        write_index(
            folder,
            grown.summaries,
            dict.fromkeys(grown.reused, grown.folder),
            title=self.method.title,
            bundle=self.bundle,
            chart=None,
            notes=grown.notes,
        )


def _explain_case(
    bundle: Bundle, method: Method, folder: StagedFolder, result: CaseResult, tiles: list[KeptTile]
) -> dict[str, Any]:
    maps = saliency_maps(Predictor(bundle), tiles, result.leading, method)
    own = folder.of_case(result.case.id)
    return {"tiles": write_saliency(own, result, maps, method, bundle.key)}
