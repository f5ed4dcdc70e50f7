"""Writes what each predicted case leaves: its page, its record, its GeoJSON and its tiles."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lymph_tf.inference.results import CaseResult
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.answer import Tested
from lymph_tf.report.case_page import write_case_page
from lymph_tf.report.case_record import RECORDS, record_case, save_case
from lymph_tf.report.geojson import write_geojson
from lymph_tf.report.tile_table import TilePart
from lymph_tf.store.names import case_file_name


@dataclass(frozen=True)
class CaseSummary:
    """The little of a result that the batch's own table and page need."""

    row: dict[str, Any]  # of cases.csv
    page: str  # its file in report/cases
    notes: list[str]
    failures: list[str]
    colour: list[float]
    slide_rows: list[dict[str, Any]]  # of slide_scores.csv
    seen: str  # the sign, if any, that the model was trained on this case


def write_case_files(
    staged: Path, result: CaseResult, bundle: Bundle, tested: Tested | None, seen: str
) -> CaseSummary:
    """Write one case's files. `tested` is given for a test case of a run."""
    case, suffix = result.case, tested.suffix if tested else ""
    page = f"{case_file_name(case.id)}{suffix}.html"
    record, maps = record_case(result, bundle, tested)
    write_case_page(staged / "report/cases" / page, case, record, maps, bundle)
    save_case((staged / RECORDS / page).with_suffix(".npz"), record, maps)
    for slide, span in case.spans():
        write_geojson(staged / "qupath" / f"{slide.name}{suffix}.geojson", result, slide, span)
    row, columns = result.row(), result.tile_columns() | {"familiar": result.familiar}
    part = TilePart.of(case, bundle.facts.recipe.tile, columns, tested.fold if tested else None)
    part.put(staged, page)
    slide_rows = result.slide_rows()
    if tested:
        row |= {"fold": tested.fold, "label": tested.label}
        slide_rows = [own | {"fold": tested.fold} for own in slide_rows]
    return CaseSummary(row, page, case.notes, case.failures, case.colour, slide_rows, seen)
