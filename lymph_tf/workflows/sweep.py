"""Trains several variants of a recipe, and tests only the one that is best on validation."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Unpack

import pandas as pd

from lymph_tf.errors import InputError
from lymph_tf.extraction.fingerprints import take_fingerprints
from lymph_tf.report.figures import training_curves
from lymph_tf.report.tables import write_frame
from lymph_tf.settings.loading import Overrides, RecipeLike, load_recipe
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike
from lymph_tf.training.cohort import extract_cohort
from lymph_tf.training.fit import run_fits
from lymph_tf.training.growth import plan_fits
from lymph_tf.training.plan import Plan
from lymph_tf.workflows.batch import open_workspace
from lymph_tf.workflows.check import check
from lymph_tf.workflows.options import TrainingOptions, verb
from lymph_tf.workflows.results import Run
from lymph_tf.workflows.train import train


@dataclass(frozen=True)
class Sweep:
    arms: pd.DataFrame  # validation scores, the best first
    best: Run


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
    """Train every arm, and test the one that is best on the validation cases.

    Args:
        sheet: A CSV, TSV or xlsx file with `case_id`, `path` and `label`.
        arms: Each variant's name, and the recipe keys in which it differs.
        out: The folder for the table of arms, and for the best one's run in `best`.
        recipe: A shipped recipe's name, a YAML file, or a loaded recipe.
        set: Recipe keys to override in every arm.
        overwrite: Replace a finished sweep in `out`.
    """
    space = open_workspace(options)
    output = Output(out, "sweep", ["sweep.csv", "curves.png"], overwrite=True)
    base = load_recipe(recipe, set)
    plans = {name: check(sheet, recipe=base, set=own, **options) for name, own in arms.items()}
    _require_one_hold_out(plans.values())
    fingerprints = take_fingerprints(next(iter(plans.values())).cases, space)
    fits = {
        name: plan_fits(extract_cohort(plan, fingerprints, space), space)[0]
        for name, plan in plans.items()
    }
    run_fits(list(fits.values()), space)
    records = {name: fit.record() for name, fit in fits.items()}
    table = pd.DataFrame({"arm": name, **record.kept} for name, record in records.items())
    table = table.sort_values(
        ["validation_accuracy", "validation_loss"], ascending=[False, True], ignore_index=True
    )
    winner = plans[table["arm"][0]].recipe
    best = train(sheet, output.folder / "best", recipe=winner, overwrite=overwrite, **options)
    with output.staging() as staged:
        write_frame(staged / "sweep.csv", table)
        histories = {name: record.history for name, record in records.items()}
        (staged / "curves.png").write_bytes(training_curves(histories))
        output.publish(staged, "sweep")
    return Sweep(table, best)


def _require_one_hold_out(plans: Collection[Plan]) -> None:
    splits = {tuple(plan.splits) for plan in plans}
    is_one_hold_out = len(splits) == 1 and len(next(iter(splits))) == 1
    if not is_one_hold_out or any(plan.recipe.linear_probe for plan in plans):
        raise InputError(
            "A sweep needs arms that train in epochs, all on one hold-out, so that no test case "
            "has a say in the choice. Set split.folds=1, and leave the split alike in every arm."
        )
