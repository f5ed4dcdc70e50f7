"""Charts of training epochs and of morphometry."""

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

from lymph_tf.explanation.morphometry import CASE_MEASURES
from lymph_tf.report.colours import class_colour, css
from lymph_tf.report.drawing import STYLE, image_bytes


@contextmanager
def _panels(count: int, across: int, file: io.BytesIO, kind: str = "png") -> Iterator[list[Any]]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # missing glyphs
        down = math.ceil(count / across)
        figure = Figure((3.6 * across, 3.2 * down), layout="constrained")
        yield [figure.add_subplot(down, across, number + 1) for number in range(count)]
        file.write(image_bytes(figure, kind))


def training_curves(
    histories: Mapping[str, Sequence[Mapping[str, float]]], kind: str = "png"
) -> bytes:
    """Plot each fit's loss and accuracy by epoch, as `png` or `svg`."""
    file = io.BytesIO()
    with _panels(2, 2, file, kind) as panels:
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
    return file.getvalue()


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
