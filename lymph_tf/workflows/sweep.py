"""Trains several variants of a recipe, and tests only the one that is best on validation."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from lymph_tf.errors import InputError
from lymph_tf.extraction.fingerprints import fingerprint
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.report.figures import training_curves
from lymph_tf.report.tables import write_frame
from lymph_tf.settings.loading import Overrides, RecipeLike, load_recipe
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike, absolute
from lymph_tf.training.fit import run_fits
from lymph_tf.training.folds import Training
from lymph_tf.training.plan import make_plan
from lymph_tf.workflows.results import Run
from lymph_tf.workflows.train import train


@dataclass(frozen=True)
class Sweep:
    arms: pd.DataFrame  # validation scores, the best first
    best: Run


def sweep(
    sheet: PathLike,
    arms: Mapping[str, Overrides],
    out: PathLike,
    *,
    recipe: RecipeLike = "default",
    set: Overrides = None,
    mpp: float | None = None,
    overwrite: bool = False,
    cache: PathLike | None = None,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
) -> Sweep:
    """`arms` names each variant's overrides. All their fits go through one map."""
    space = Workspace.of(cache, workers, device, scheduler)
    output = Output(out, "sweep", ["sweep.csv", "curves.png"], overwrite=True)
    base = load_recipe(recipe, set)
    plans = {
        name: make_plan(
            sheet,
            load_recipe(base, own),
            space,
            mpp=mpp,
            label_column=None,
            rows_are_patients=False,
        )
        for name, own in arms.items()
    }
    splits = {tuple(plan.splits) for plan in plans.values()}
    if (
        len(splits) != 1
        or len(next(iter(splits))) != 1
        or any(p.recipe.linear_probe for p in plans.values())
    ):
        raise InputError(
            "A sweep needs arms that train in epochs, all on one hold-out, so that no test case "
            "has a say in the choice. Set split.folds=1, and leave the split alike in every arm."
        )
    prints = fingerprint(next(iter(plans.values())).cases, space)
    fits = {name: Training(plan, prints, space).fits[0] for name, plan in plans.items()}
    run_fits(list(fits.values()), space)
    histories = {name: fit.facts["history"] for name, fit in fits.items()}
    table = pd.DataFrame({"arm": name, **fit.facts["kept"]} for name, fit in fits.items())
    table = table.sort_values(
        ["validation_accuracy", "validation_loss"], ascending=[False, True], ignore_index=True
    )
    best = train(
        sheet,
        absolute(out) / "best",
        recipe=plans[table["arm"][0]].recipe,
        mpp=mpp,
        overwrite=overwrite,
        cache=cache,
        workers=workers,
        device=device,
        scheduler=scheduler,
    )
    with output.staging() as staged:
        write_frame(staged / "sweep.csv", table)
        (staged / "curves.png").write_bytes(training_curves(histories))
        output.publish(staged, "sweep")
    return Sweep(table, best)
