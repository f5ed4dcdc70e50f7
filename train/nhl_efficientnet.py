"""The non-Hodgkin study's sweep over EfficientNets and learning rates, chosen on validation.

OUT gets sweep.csv and best/, the one run that is scored on test cases. OUT/paper gets the paper's
Figures 1, 2, 3 and 5; evaluate/nhl_tables.py adds its tables and confusion matrices.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from study_figures import (
    example_tiles,
    explained_tiles,
    first_of_each_class,
    paired_rows,
    save_figure,
    save_panel,
    unseen_cases,
    write_sheet,
)
from study_options import run_study, study_parser, training_options, work_options

import lymph_tf
from lymph_tf.cohort.cases import Case
from lymph_tf.report.figures import training_curves
from lymph_tf.workflows.results import Run
from lymph_tf.workflows.sweep import Sweep

# Its headline thresholds were picked on its test set, and its split mixes the sites.
AS_PUBLISHED = ["split.by=case", "decision.patch_threshold=0.5", "decision.case_threshold=0.9"]
EXAMPLES = 4  # of each class


def study(args: argparse.Namespace) -> None:
    protocol = AS_PUBLISHED if args.as_published else []
    base, options = (
        lymph_tf.load_recipe("nhl-efficientnet", protocol + args.set),
        training_options(args),
    )
    arms = {}
    for backbone in args.backbones:
        usual = lymph_tf.load_recipe(base, {"model.backbone": backbone}).learning_rate
        for rate in (factor * usual for factor in args.factors):
            name = f"{Path(backbone).name} at {rate:.2g}"
            arms[name] = {"model.backbone": backbone, "train.learning_rate": rate}
    done = lymph_tf.sweep(
        args.sheet, arms, args.out, recipe=base, overwrite=args.overwrite, **options
    )
    print(done.arms.to_string(index=False))

    plan = lymph_tf.check(args.sheet, recipe=done.best.folder / "recipe.yaml", **options)
    paper, side = args.out / "paper", plan.recipe.tile.scale.microns
    save_tiling(plan.cases[0], done.best, args)
    tiles = example_tiles(plan.cases, plan.recipe, EXAMPLES)
    save_panel(paper / "figure_2.svg", tiles, f"Each patch is {side:.0f} µm a side.")
    save_figure(paper / "figure_3.svg", best_curves(done))
    save_smoothgrad(unseen_cases(done.best, plan.cases), done.best, args)
    print(f"Report of the best arm: {done.best.report}")


def save_tiling(case: Case, run: Run, args: argparse.Namespace) -> None:
    """Figure 1: a slide with the tiles that were kept."""
    sheet, recipe = write_sheet(args.out / "examples/tiled.csv", [case]), run.folder / "recipe.yaml"
    tiled = lymph_tf.tile(
        sheet, args.out / "examples/tiled", recipe=recipe, overwrite=True, **work_options(args)
    )
    for preview in sorted(tiled.folder.glob("previews/*.jpg"))[:1]:
        save_figure(args.out / "paper/figure_1.jpg", preview.read_bytes())


def best_curves(done: Sweep) -> bytes:
    """Figure 3: the epochs of each network's best learning rate."""
    networks = done.arms["arm"].str.rpartition(" at ")[0]
    best = done.arms["arm"][~networks.duplicated()]
    epochs = done.history[done.history["fold"] == 0]
    return training_curves(
        {arm: epochs[epochs["arm"] == arm].to_dict("records") for arm in sorted(best)}, "svg"
    )


def save_smoothgrad(tested: Sequence[Case], run: Run, args: argparse.Namespace) -> None:
    """Figure 5: maps of test cases that led with their own class."""
    answers: pd.DataFrame = run.cases
    right = set(answers["case_id"][answers["leading"] == answers["label"]])
    shown = first_of_each_class([case for case in tested if case.id in right], EXAMPLES)
    rows = {}
    if shown:
        sheet = write_sheet(args.out / "examples/explained.csv", shown)
        maps = args.out / "examples/explained"
        tiles = explained_tiles(run, sheet, "smoothgrad", maps, work_options(args))
        rows = dict(paired_rows(tiles, "class", "SmoothGrad"))
    note = "The most telling patch of test cases that were classified correctly. Red matters most."
    save_panel(args.out / "paper/figure_5.svg", rows, note)


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("sheet")
    parser.add_argument("--backbones", nargs="+", default=[f"efficientnet_b{n}" for n in range(5)])
    parser.add_argument(
        "--factors",
        nargs="+",
        type=float,
        default=[0.1, 1, 10],
        help="Multiples of the study's learning rate for each network.",
    )
    parser.add_argument(
        "--as-published",
        action="store_true",
        help="Split by patient, and call by the paper's thresholds, which carry no bound.",
    )
    run_study(parser, study)
