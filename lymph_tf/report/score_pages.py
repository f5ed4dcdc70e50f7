"""Writes the metrics of a run or a validation as a page, figures and tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lymph_tf.evaluation.cautions import describe_copies
from lymph_tf.evaluation.results import ListedCase, Metrics, RunMetrics, ValidationMetrics
from lymph_tf.evaluation.verdict import describe_learning
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.drawing import headings
from lymph_tf.report.pages import write_page
from lymph_tf.report.papers import write_papers
from lymph_tf.report.score_figures import score_figures
from lymph_tf.report.score_tables import performance_levels, score_tables
from lymph_tf.store.names import case_file_name

VALIDATION_PAGE = "report/evaluation.html"
_STATUS_ORDER = {"failed": 0, "review": 1, "called": 2}


@dataclass(frozen=True)
class RunDetails:
    """What a run's page shows beside its metrics."""

    bundle: Bundle
    recipe: str  # as YAML
    notes: Sequence[str]


def write_run_page(folder: Path, metrics: RunMetrics, run: RunDetails) -> None:
    """Write `report/index.html`, `figures/`, `tables/`, the methods and the model card of a run."""
    page, notes = folder / "report/index.html", [*metrics.failed, *run.notes]
    _write(page, metrics, "", _case_pages(folder, metrics.cases), notes, run)
    write_papers(folder, metrics, run.bundle)


def write_validation_page(
    staged: Path, metrics: ValidationMetrics, predictions: Path, subfolder: str
) -> None:
    """Write a validation's page, and its `figures/` and `tables/` under `subfolder`.

    The page links to the case pages in the folder `predictions`, where it will be published.
    """
    pages = _case_pages(predictions, metrics.cases)
    _write(staged / VALIDATION_PAGE, metrics, subfolder, pages, metrics.not_scored, None)


def _write(
    page: Path,
    metrics: Metrics,
    subfolder: str,
    case_pages: dict[tuple[str, int | None], str],
    notes: Sequence[str],
    run: RunDetails | None,
) -> None:
    folder = page.parent.parent / subfolder
    tables, figures = score_tables(metrics), score_figures(metrics)
    for name, table in tables.items():
        table.save(folder / "tables" / f"{name}.csv")
    (folder / "figures").mkdir(exist_ok=True)
    for name, svg in figures.items():
        (folder / "figures" / f"{name}.svg").write_bytes(svg)
    first_tests = {case.case_id: case for case in metrics.cases if case.counted}
    write_page(
        page,
        "scores.html",
        metrics=metrics,
        levels=performance_levels(metrics),
        tables=tables,
        figures=figures,
        files=f"{subfolder}/" if subfolder else "",
        cases=sorted(metrics.cases, key=_worst_first),
        doubted=[first_tests[case_id] for case_id in metrics.labels_to_check],
        doubted_ids=set(metrics.labels_to_check),
        pages=case_pages,
        run=run,
        notes=notes,
        headings=headings,
        describe_copies=describe_copies,
        describe_learning=describe_learning,
    )


def _worst_first(case: ListedCase) -> tuple[bool, bool, int]:
    is_wrong_call = case.is_wrong and case.status == "called"
    return not is_wrong_call, not case.is_wrong, _STATUS_ORDER.get(case.status, 0)


def _case_pages(folder: Path, cases: Sequence[ListedCase]) -> dict[tuple[str, int | None], str]:
    """Find each test's page. A case that was tested several times has one for each fold."""
    present = {path.name for path in folder.glob("report/cases/*.html")}
    pages = {}
    for case in cases:
        stem = case_file_name(case.case_id)
        for name in (f"{stem}.html", f"{stem}-fold{case.fold}.html"):
            if name in present:
                pages[case.case_id, case.fold] = name
    return pages
