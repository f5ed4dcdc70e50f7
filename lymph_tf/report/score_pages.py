"""Shows the metrics of a run or a validation as a page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lymph_tf.evaluation.results import RunMetrics, ValidationMetrics
from lymph_tf.report.case_files import CaseSummary
from lymph_tf.report.figures import score_charts, training_curves
from lymph_tf.report.pages import write_page


@dataclass(frozen=True)
class RunDetails:
    """What a run's page shows beside its metrics."""

    model_name: str
    recipe: str  # as YAML
    outcomes: Sequence[CaseSummary]
    labels: Mapping[str, str]  # the reported class of each case id
    notes: Sequence[str]


def write_run_page(folder: Path, metrics: RunMetrics, run: RunDetails) -> None:
    """Write `report/index.html` into a run's folder."""
    write_page(
        folder / "report/index.html",
        "scores.html",
        metrics=metrics,
        charts=score_charts(metrics.curves),
        curves=training_curves(metrics.history) if metrics.history else None,
        run=run,
        classes=metrics.classes,
        cases=run.outcomes,
        labels=run.labels,
        notes=[*metrics.failed, *run.notes],
    )


def write_validation_page(path: Path, metrics: ValidationMetrics) -> None:
    """Write the page of a validation."""
    write_page(
        path,
        "scores.html",
        metrics=metrics,
        charts=score_charts(metrics.curves),
        run=None,
        notes=metrics.not_scored,
    )
