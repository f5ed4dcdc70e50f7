"""Trains several variants of a recipe, and tests the one that is best on held-out cases."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import pandas as pd

from lymph_tf.extraction.fingerprints import take_fingerprints
from lymph_tf.report.figures import training_curves
from lymph_tf.report.tables import write_frame
from lymph_tf.settings.loading import Overrides, RecipeLike, as_mapping
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike
from lymph_tf.training.arms import Selection, require_comparable, select_arms
from lymph_tf.workflows.batch import open_workspace
from lymph_tf.workflows.check import check
from lymph_tf.workflows.options import TrainingOptions, verb
from lymph_tf.workflows.results import Run
from lymph_tf.workflows.train import run_output, run_plan


@dataclass(frozen=True)
class Sweep:
    """What `sweep` found."""

    arms: pd.DataFrame  # validation scores, the best first
    best: Run
    history: pd.DataFrame  # each arm's scores by fold and epoch; empty if no arm has epochs


@verb
def sweep(
    sheet: PathLike,
    arms: Mapping[str, Overrides],
    out: PathLike,
    *,
    recipe: RecipeLike = "default",
    set: Overrides = None,
    overwrite: bool = False,
    **options: Unpack[TrainingOptions],
) -> Sweep:
    """Train every arm, save the one that is best on held-out training cases, and test the choice.

    Each fold makes its own choice without its test cases, so the choice inflates no score.

    Args:
        sheet: The cases, as for `train`.
        arms: Each variant's name, and the recipe keys in which it differs.
        out: The folder for the table of arms, and for the best one's run in `best`.
        recipe: A shipped recipe's name, a YAML file, or a loaded recipe.
        set: Recipe keys to override in every arm.
        overwrite: Replace a finished sweep in `out`.
    """
    space = open_workspace(options)
    output = Output(out, "sweep", ["sweep.csv", "curves.png"], overwrite=True)
    best_output = run_output(output.folder / "best", overwrite)
    plans = {
        name: check(sheet, recipe=recipe, set=as_mapping(set) | as_mapping(own), **options)
        for name, own in arms.items()
    }
    require_comparable(plans)
    fingerprints = take_fingerprints(next(iter(plans.values())).cases, space)
    selection = select_arms(plans, fingerprints, space)
    plan = replace(plans[selection.winner], sweep=selection.describe())
    best = run_plan(plan, best_output, space, selection)
    with output.staging() as staged:
        _write_tables(staged, selection)
        output.publish(staged, "sweep")
    return Sweep(selection.ranking, best, selection.history)


def _write_tables(staged: Path, selection: Selection) -> None:
    write_frame(staged / "sweep.csv", selection.ranking)
    if len(selection.history):
        first_fold = selection.history[selection.history["fold"] == 0].groupby("arm", sort=False)
        histories = {name: epochs.to_dict("records") for name, epochs in first_fold}
        (staged / "curves.png").write_bytes(training_curves(histories))
