"""Judges a batch of cases and writes what each leaves: its page, its GeoJSON and its tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from lymph_tf.cohort.cases import Case
from lymph_tf.errors import SlideError
from lymph_tf.extraction.extract import Extracted, Extractions
from lymph_tf.inference.predictor import CaseRows, judge
from lymph_tf.inference.results import Findings
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.case_page import write_case_page
from lymph_tf.report.geojson import write_geojson
from lymph_tf.report.tables import TilePart, write_tiles
from lymph_tf.slides.source import Source
from lymph_tf.store.names import case_file_name, unique_file_names


@dataclass(frozen=True)
class Scoring:
    case: CaseRows
    bundle: Bundle
    fold: int | None = None
    label: str = ""
    suffix: str = ""  # for a case that is tested in several folds


@dataclass(frozen=True)
class Outcome:
    row: dict[str, Any]  # of cases.csv
    page: str
    notes: list[str]
    lost: list[str]  # slides that could not be used
    colour: list[float]


def name_rows(
    cases: Sequence[Case], rows: Sequence[Sequence[Extracted]] | Extractions
) -> list[CaseRows]:
    if isinstance(rows, dict):
        rows = [[rows[source] for source in case.sources] for case in cases]
    names = iter(unique_file_names([_stem(source) for case in cases for source in case.sources]))
    return [
        CaseRows(case.id, tuple(own), tuple(next(names) for _ in own))
        for case, own in zip(cases, rows, strict=True)
    ]


def _stem(source: Source) -> str:
    stem = source.path.name if source.path.is_dir() else source.path.stem
    return f"{stem}_{source.region}" if source.region else stem


def score_cases(tasks: Sequence[Scoring], staged: Path, space: Workspace) -> list[Outcome]:
    """Writes `tiles.parquet`, `qupath/` and `report/cases/` into `staged`."""
    for folder in ("report/cases", "parts"):
        (staged / folder).mkdir(parents=True, exist_ok=True)
    results = space.jobs.map(partial(_score, staged), tasks, "Scoring")
    outcomes = [
        _write(
            staged,
            task,
            Findings(task.case.id, [], task.bundle.facts.rule, reasons=[str(r)], failed=True),
        )
        if isinstance(r, SlideError)
        else r
        for task, r in zip(tasks, results, strict=True)
    ]
    write_tiles(staged, (TilePart.take(staged / "parts" / o.page) for o in outcomes))
    return outcomes


def _score(staged: Path, task: Scoring) -> Outcome:
    return _write(staged, task, judge(task.case, task.bundle))


def _write(staged: Path, task: Scoring, findings: Findings) -> Outcome:
    page = f"{case_file_name(findings.case_id)}{task.suffix}.html"
    fold = {} if task.fold is None else {"fold": task.fold}
    write_case_page(staged / "report/cases" / page, findings, task.bundle, task.label, task.fold)
    for slide, scores in findings.per_slide():
        write_geojson(
            staged / "qupath" / f"{slide.name}{task.suffix}.geojson", findings, slide, scores
        )
    counted = bool(task.bundle.facts.recipe.tile.min_nuclei)
    TilePart.of(findings, counted, task.fold).put(staged / "parts" / page)
    lost = findings.reasons if not findings.slides else findings.lost
    return Outcome(findings.row() | fold, page, findings.notes, lost, findings.colour)
