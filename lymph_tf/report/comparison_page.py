"""Writes a comparison of runs as a table, a figure and a page."""

from pathlib import Path

from lymph_tf.evaluation.comparison import DECIDING, MEASURES, Difference, RunDifferences
from lymph_tf.report.drawing import FAINT, INK, LINE, drawing, wrapped
from lymph_tf.report.pages import write_page
from lymph_tf.report.table import Table
from lymph_tf.report.tables import write_csv

COMPARISON_TABLE, COMPARISON_PAGE = "comparison.csv", "report/index.html"
_FIGURE, _SCORES = "figures/differences.svg", "tables/scores.csv"


def write_comparison(folder: Path, comparison: RunDifferences) -> None:
    """Write `comparison.csv`, `report/`, `figures/` and `tables/` into `folder`."""
    write_csv(folder / COMPARISON_TABLE, map(_flat, comparison.differences))
    scores = Table.titled(
        {"run": "Run", **MEASURES}, [[run, *own.values()] for run, own in comparison.scores.items()]
    )
    scores.save(folder / _SCORES)
    figure = _forest([row for row in comparison.differences if row.measure == DECIDING])
    (folder / _FIGURE).parent.mkdir()
    (folder / _FIGURE).write_bytes(figure)
    write_page(
        folder / COMPARISON_PAGE,
        "comparison.html",
        comparison=comparison,
        measures=MEASURES,
        scores=scores,
        figure=figure,
        notes=[],
    )


def _flat(row: Difference) -> dict[str, object]:
    cells, found = dict(row), row.difference
    better = cells.pop("better")
    return cells | {
        "difference": found.value,
        "low": found.low,
        "high": found.high,
        "better": better,
    }


def _forest(rows: list[Difference]) -> bytes:
    """Plot each pair's difference and its interval, against a line at no difference."""
    labels = [[*wrapped(row.run_a, 30), *wrapped(f"minus {row.run_b}", 30)] for row in rows]
    step = LINE * max(map(len, labels)) + 0.2
    with drawing(6.4, step * len(rows) + 0.7) as canvas:
        panel = canvas.axes(2.7, 0.1, 3.5, step * len(rows))
        panel.axvline(0, ls=":", color=FAINT)
        for number, (row, lines) in enumerate(zip(rows, labels, strict=True)):
            canvas.text(0.1, 0.1 + step * (number + 0.5), lines)
            panel.plot([row.difference.low, row.difference.high], [number, number], color=INK)
            fill = INK if row.better else "white"
            panel.plot(row.difference.value, number, "o", color=INK, markerfacecolor=fill)
        panel.set(ylim=(len(rows) - 0.5, -0.5), yticks=[])
        panel.set_xlabel("Difference in AUC (filled: beyond luck)")
        panel.spines["left"].set_visible(False)
        panel.locator_params("x", nbins=5)
    return canvas.svg
