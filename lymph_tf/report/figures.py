"""Charts for the training and morphometry pages, as PNG."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lymph_tf.evaluation.results import Curves
from lymph_tf.explanation.morphometry import CASE_MEASURES
from lymph_tf.report.colours import class_colour, css

_STYLE: Any = {
    "text.parse_math": False,  # a label with dollar signs stays text
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_UNIT = (-0.02, 1.02)


@contextmanager
def _panels(count: int, across: int, png: io.BytesIO) -> Iterator[list[Any]]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # missing glyphs
        down = math.ceil(count / across)
        figure = Figure((3.6 * across, 3.2 * down), layout="constrained")
        yield [figure.add_subplot(down, across, number + 1) for number in range(count)]
        figure.savefig(png, format="png", dpi=110, metadata={"Software": None})


def score_charts(curves: Curves) -> bytes:
    png = io.BytesIO()
    with _panels(3, 3, png) as (roc, calibration, coverage):
        lines = [
            roc.plot(*points, color=css(class_colour(number)))[0]
            for number, points in enumerate(curves.roc.values())
        ]
        roc.legend(lines, list(curves.roc), loc="lower right")
        roc.set(title="ROC, per case", xlabel="1 − specificity", ylabel="Sensitivity")
        confidence, accuracy, cases = np.reshape(curves.calibration, (-1, 3)).T
        calibration.plot(confidence, accuracy, color="#333")
        areas = 200 * cases / cases.max(initial=1)
        calibration.scatter(confidence, accuracy, areas, "#333", clip_on=False, in_layout=False)
        calibration.set(
            title="Calibration (dot area: cases)",
            xlabel="Probability of the leading class",
            ylabel="Share right",
        )
        coverage.plot(*curves.accuracy_against_coverage, ".-", color="#333")
        coverage.set(
            title="Accuracy against coverage",
            xlabel="Share of cases, surest first",
            ylabel="Accuracy",
        )
        for panel in (roc, calibration):
            panel.plot((0, 1), (0, 1), ":", color="#999")
        for panel in (roc, calibration, coverage):
            panel.set(xlim=_UNIT, ylim=_UNIT)
    return png.getvalue()


def training_curves(histories: Mapping[str, Sequence[Mapping[str, float]]]) -> bytes:
    png = io.BytesIO()
    with _panels(2, 2, png) as panels:
        for panel, measure in zip(panels, ("loss", "accuracy"), strict=True):
            for number, (name, history) in enumerate(histories.items()):
                epochs, colour = range(1, len(history) + 1), css(class_colour(number))
                panel.plot(epochs, [e[measure] for e in history], ":", color=colour)
                panel.plot(
                    epochs,
                    [e[f"validation_{measure}"] for e in history],
                    ".-",
                    color=colour,
                    label=name,
                )
            panel.set(xlabel="Epoch (dotted: training; solid: validation)", ylabel=measure.title())
            panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if len(histories) > 1:
            panels[0].legend(fontsize=7)
    return png.getvalue()


def box_plots(cases: pd.DataFrame) -> bytes:
    """One point per case, by its `group`."""
    png = io.BytesIO()
    groups = sorted(set(cases["group"]) - {""})
    with _panels(len(CASE_MEASURES), 4, png) as panels:
        for panel, (measure, title) in zip(panels, CASE_MEASURES.items(), strict=True):
            for number, group in enumerate(groups):
                values = cases.loc[cases["group"] == group, measure].dropna().to_numpy(float)
                panel.boxplot(
                    [values],
                    positions=[number],
                    widths=0.6,
                    showfliers=False,
                    medianprops={"color": "k"},
                )
                spread = np.random.default_rng(0).uniform(-0.2, 0.2, len(values))
                panel.scatter(number + spread, values, 10, css(class_colour(number)), alpha=0.7)
            panel.set_xticks(range(len(groups)), groups)
            panel.set_title(title)
    return png.getvalue()
