"""The figures of a run or a validation, as SVG."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.ticker import MaxNLocator

from lymph_tf.evaluation.results import Curves, Flow, LearningCurve, Metrics, RunMetrics
from lymph_tf.evaluation.verdict import chance_level
from lymph_tf.report.colours import class_colour, css
from lymph_tf.report.drawing import FAINT, INK, LETTER, LINE, Canvas, drawing, headings, wrapped
from lymph_tf.report.figures import training_curves
from lymph_tf.report.score_tables import UNTAUGHT, not_tested_title, performance_levels

_WIDTH = _HEIGHT = 3.6  # inches: one column of a journal's page
_DASHES = ("-", "--", "-.", ":")  # so that curves differ in black and white too
_LEGEND_LETTERS, _LABEL_LETTERS = 36, 28
_MOST_REASONS = 6


def score_figures(metrics: Metrics) -> dict[str, bytes]:
    """Draw every figure that has something to show, under the name of its file."""
    figures = {}
    if metrics.case.all.n:
        figures["roc"] = _roc(metrics)
        figures["calibration"] = _calibration(metrics.curves)
        figures["accuracy_against_coverage"] = _accuracy_against_coverage(metrics.curves)
    for level, (title, performance) in performance_levels(metrics).items():
        if performance.n and level in ("all", "called", "tiles"):
            matrix = performance.confusion_matrix
            figures[f"confusion_{level}"] = _confusion(title, metrics.classes, matrix)
    if metrics.flow:
        figures["flow"] = _flow(metrics.flow, not_tested_title(metrics))
    if isinstance(metrics, RunMetrics) and metrics.learning_curve:
        figures["learning_curve"] = _learning(
            metrics.learning_curve, chance_level(metrics.case.all)
        )
    if isinstance(metrics, RunMetrics) and metrics.history:
        figures["training_curves"] = training_curves(metrics.history, "svg")
    return figures


def _panel(canvas: Canvas, title: str, x_title: str, y_title: str) -> Any:
    panel = canvas.axes(0.62, 0.35, 2.8, 2.7)
    panel.set(title=title, xlabel=x_title, ylabel=y_title, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return panel


def _roc(metrics: Metrics) -> bytes:
    legend = {
        name: wrapped(f"{name}: AUC\N{NO-BREAK SPACE}{own.auc.value:.2f}", _LEGEND_LETTERS)
        for name, own in metrics.case.all.per_class.items()
        if own.auc.value is not None
    }
    legend_height = sum(LINE * len(lines) + 0.04 for lines in legend.values())
    with drawing(_WIDTH, _HEIGHT + legend_height + 0.05) as canvas:
        panel = _panel(canvas, "ROC, each class against the rest", "1 − specificity", "Sensitivity")
        panel.plot((0, 1), (0, 1), ":", color=FAINT)
        top = _HEIGHT
        for name, lines in legend.items():
            number = metrics.classes.index(name)
            style: Any = {"color": css(class_colour(number)), "ls": _DASHES[number % len(_DASHES)]}
            panel.plot(*metrics.curves.roc[name], **style)
            ends = canvas.point(0.1, top + LINE / 2), canvas.point(0.48, top + LINE / 2)
            canvas.figure.add_artist(Line2D(*zip(*ends, strict=True), **style))
            canvas.text(0.56, top + LINE * len(lines) / 2, lines)
            top += LINE * len(lines) + 0.04
    return canvas.svg


def _calibration(curves: Curves) -> bytes:
    confidence, accuracy, cases = np.reshape(curves.calibration, (-1, 3)).T
    with drawing(_WIDTH, _HEIGHT) as canvas:
        title = "Calibration (dot area: cases)"
        panel = _panel(canvas, title, "Probability of the leading class", "Share right")
        panel.plot((0, 1), (0, 1), ":", color=FAINT)
        panel.plot(confidence, accuracy, color=INK)
        panel.scatter(confidence, accuracy, 120 * cases / cases.max(), INK, clip_on=False)
    return canvas.svg


def _accuracy_against_coverage(curves: Curves) -> bytes:
    coverage, accuracy = curves.accuracy_against_coverage
    with drawing(_WIDTH, _HEIGHT) as canvas:
        title = "Accuracy against coverage"
        panel = _panel(canvas, title, "Share of cases, surest first", "Accuracy")
        panel.plot(coverage, accuracy, color=INK, marker=".", markevery=[-1])
    return canvas.svg


def _learning(curve: LearningCurve, chance: float) -> bytes:
    cases = [point.cases for point in curve.points]
    series = {
        "AUC": [point.auc for point in curve.points],
        "Balanced accuracy": [point.balanced_accuracy for point in curve.points],
    }
    with drawing(_WIDTH, _HEIGHT) as canvas:
        panel = _panel(canvas, "Learning curve", "Training cases", "Score, with 95% interval")
        for number, (name, scores) in enumerate(series.items()):
            colour = css(class_colour(1 - number))
            values = [score.value for score in scores]
            panel.plot(
                cases, values, color=colour, ls=_DASHES[number], marker="o", ms=4, label=name
            )
            lows, highs = [score.low for score in scores], [score.high for score in scores]
            panel.fill_between(cases, lows, highs, color=colour, alpha=0.15, linewidth=0)
        panel.axhline(chance, ls=":", color=FAINT, label="Balanced accuracy by chance")
        panel.set_xlim(0, 1.05 * max(cases))
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        panel.legend(loc="lower right")
    return canvas.svg


def _confusion(title: str, classes: Sequence[str], matrix: Sequence[Sequence[int]]) -> bytes:
    counts, heads = np.array(matrix), headings(classes)
    names = [name if head == name else f"{head}. {name}" for name, head in heads.items()]
    labels = [wrapped(name, _LABEL_LETTERS) for name in [*names, UNTAUGHT][: len(counts)]]
    is_numbered = names != list(classes)
    left = 0.3 + LETTER * (_LABEL_LETTERS if is_numbered else len(UNTAUGHT))
    cell_width = 0.62 if is_numbered else 0.85
    cell_height = max(0.5, LINE * max(map(len, labels)) + 0.08)
    top, width = 0.85, cell_width * len(classes)
    with drawing(left + width + 0.15, top + cell_height * len(counts) + 0.15) as canvas:
        canvas.text(0.1, 0.2, [title], weight="bold")
        canvas.text(0.1, top - 0.15, ["Label"], style="italic")
        canvas.text(left + width / 2, top - 0.38, ["Answer"], ha="center", style="italic")
        for column, head in enumerate(heads.values()):
            middle = left + (column + 0.5) * cell_width
            canvas.text(middle, top - 0.15, wrapped(head, _LABEL_LETTERS), ha="center")
        shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
        panel = canvas.axes(left, top, width, cell_height * len(counts))
        panel.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1.1, edgecolors="white")
        panel.invert_yaxis()
        panel.set_axis_off()
        for row, lines in enumerate(labels):
            middle = top + (row + 0.5) * cell_height
            canvas.text(0.1, middle, lines)
            for column, count in enumerate(counts[row]):
                ink = "white" if shares[row, column] > 0.6 else INK
                x = left + (column + 0.5) * cell_width
                canvas.text(x, middle, [f"{count:,}"], ha="center", color=ink)
    return canvas.svg


def _flow(flow: Flow, not_tested: str) -> bytes:
    """A column of the cases that go on, and beside it those that leave."""
    left_out = {"Without a label": flow.unlabelled, not_tested: flow.not_tested}
    reasons = dict(list(flow.review_reasons.items())[:_MOST_REASONS])
    reasons["other reasons"] = flow.review - sum(reasons.values())
    not_called = _count_lines({"Failed": flow.failed, "Sent to review": flow.review})
    not_called += [f"– {line}" for line in _count_lines(reasons)]
    calls = flow.right_calls + flow.wrong_calls
    steps = [
        ([f"Cases listed: {flow.listed:,}"], _count_lines(left_out)),
        ([f"Tested: {flow.tested:,}"], not_called),
        (
            [f"Called: {calls:,}", f"Right: {flow.right_calls:,}", f"Wrong: {flow.wrong_calls:,}"],
            [],
        ),
    ]
    steps = [
        (going, [w for text in leaving for w in wrapped(text, 34)]) for going, leaving in steps
    ]
    gaps = [_box_height(leaving) + 0.2 for _, leaving in steps[:-1]]
    height = sum(_box_height(going) for going, _ in steps) + sum(gaps) + 0.2
    with drawing(5.0, height) as canvas:
        top = 0.1
        for (going, leaving), gap in zip(steps, [*gaps, 0], strict=True):
            _box(canvas, 0.1, top, 1.8, going)
            top += _box_height(going)
            if gap:
                _arrow(canvas, (1.0, top), (1.0, top + gap))
            if leaving:
                _arrow(canvas, (1.0, top + gap / 2), (2.0, top + gap / 2))
                _box(canvas, 2.0, top + 0.1, 2.9, leaving)
            top += gap
    return canvas.svg


def _count_lines(counts: Mapping[str, int]) -> list[str]:
    return [f"{text}: {count:,}" for text, count in counts.items() if count]


def _box_height(lines: Sequence[str]) -> float:
    return LINE * len(lines) + 0.2


def _box(canvas: Canvas, x: float, y: float, width: float, lines: Sequence[str]) -> None:
    height = _box_height(lines)
    (left, bottom), (right, top) = canvas.point(x, y + height), canvas.point(x + width, y)
    box = Rectangle((left, bottom), right - left, top - bottom, fc="#f4f5f7", ec=FAINT)
    canvas.figure.add_artist(box)
    canvas.text(x + 0.1, y + height / 2, lines)


def _arrow(canvas: Canvas, start: tuple[float, float], end: tuple[float, float]) -> None:
    ends = canvas.point(*start), canvas.point(*end)
    style: Any = {"arrowstyle": "-|>", "mutation_scale": 10, "shrinkA": 0, "shrinkB": 0}
    canvas.figure.add_artist(FancyArrowPatch(*ends, color=FAINT, **style))
