"""The follicular lymphoma study's two designs.

pooled: every patient's patches are dealt 70/10/20. This LEAKS, and is marked so.
hybrid: some patients of each class are held out first, and get a vote each.

OUT/paper gets the study's tables and figures.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from study_figures import (
    example_tiles,
    explained_tiles,
    first_of_each_class,
    save_figure,
    save_panel,
    write_sheet,
)
from study_options import run_study, study_parser, training_options, work_options

import lymph_tf
from lymph_tf.cohort.cases import Case
from lymph_tf.report.tables import write_frame
from lymph_tf.settings.settled import SettledRecipe
from lymph_tf.store.cache import key_of
from lymph_tf.workflows.results import Run

SETS = {"train": 0.7, "validation": 0.1, "test": 0.2}
# Both designs are the paper's own: sites are not kept apart, and a plain majority decides.
AS_PUBLISHED = ["split.by=case", "decision.case_threshold=0"]
METHODS = {"gradcam": "Grad-CAM", "lime": "LIME", "occlusion": "Occlusion"}


def deal_patches(cases: Sequence[Case], recipe: SettledRecipe, folder: Path) -> Path:
    """Write a sheet whose "cases" are each patient's share of each set."""
    sheet = folder / "pooled.csv"
    random, rows = np.random.default_rng(recipe.seed), {}
    for number, case in enumerate(cases):
        for part, source in enumerate(case.sources):
            scale = source.mpp or source.fallback_mpp
            found = lymph_tf.read_tiles(
                source.path, recipe=recipe, mpp=scale, regions=source.regions, region=source.region
            )
            for index, (_, pixels) in enumerate(found):
                name = str(random.choice(list(SETS), p=list(SETS.values())))
                (folder / name / str(number)).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(folder / name / str(number) / f"{part}-{index}.png")
                rows[f"{name}/{number}"] = (
                    f"{case.id} ({name})",
                    case.label,
                    name,
                    recipe.tile.mpp,
                )
    table = pd.DataFrame(rows.values(), list(rows), ["case_id", "label", "split", "mpp"])
    table.to_csv(sheet, index_label="path")
    return sheet


def hold_out(cases: Sequence[Case], count: int, seed: int) -> list[Case]:
    shuffled = [cases[n] for n in np.random.default_rng(seed).permutation(len(cases))]
    return first_of_each_class(shuffled, count)


def study(args: argparse.Namespace) -> None:
    overrides, paper = AS_PUBLISHED + args.set, args.out / "paper"
    plan = lymph_tf.check(args.sheet, recipe="fl-resnet", set=overrides, **training_options(args))
    count = args.held_out if args.design == "hybrid" else 0
    held = hold_out(plan.cases, count, plan.recipe.seed)
    rest = [case for case in plan.cases if case not in held]
    if {case.label for case in rest} != {case.label for case in plan.cases}:
        raise lymph_tf.InputError("Holding out so many leaves a class empty. Lower --held-out.")

    # Named for what it holds, so that patches of patients who are now held out are never reused.
    dealt = key_of(
        [(c.id, c.label, repr(c.sources)) for c in rest], plan.recipe.tile, plan.recipe.seed
    )
    patches = args.out / f"patches-{args.design}" / dealt[:8]
    pooled = patches / "pooled.csv"
    if not pooled.exists():
        deal_patches(rest, plan.recipe, patches)
    run = lymph_tf.train(
        pooled,
        args.out / args.design,
        recipe=plan.recipe,
        set={"split.leaks": True},
        overwrite=args.overwrite,
        **work_options(args),
    )
    accuracy = run.metrics["tile"]["accuracy"]["value"]
    print(f"Patch accuracy (LEAKS: patients lie on both sides): {accuracy:.3f}.")
    print(f"Report: {run.report}")

    note = f"Each patch is {plan.recipe.tile.scale.microns:.0f} µm a side."
    save_panel(paper / "patches.svg", example_tiles(plan.cases, plan.recipe), note)
    save_patch_results(run, paper, args.design)
    if held:
        test_patients(held, run, args)
    save_explanations(first_of_each_class(held or rest, 2), run, args)


def save_patch_results(run: Run, paper: Path, design: str) -> None:
    """Save the training's progress, and the patches' confusion matrix and scores."""
    for name, own in (("training", "training_curves"), ("confusion_leaks", "confusion_tiles")):
        save_figure(
            paper / f"{design}_{name}.svg", (run.folder / f"figures/{own}.svg").read_bytes()
        )
    tiles, rows = run.metrics["tile"], []
    for name, own in tiles["per_class"].items():
        values = {key: own[key]["value"] for key in ("ppv", "sensitivity", "specificity", "f1")}
        rows.append(
            {"class": name, "patches": own["n"], "accuracy": tiles["accuracy"]["value"]} | values
        )
    table = pd.DataFrame(rows).rename(columns={"ppv": "precision", "sensitivity": "recall"})
    table["false_positive_rate"] = 1 - table["specificity"].astype(float)
    write_frame(paper / f"{design}_patch_scores_leaks.csv", table.round(4))


def test_patients(held: Sequence[Case], run: Run, args: argparse.Namespace) -> None:
    """Save each held-out patient's share of patches per class."""
    sheet, out = write_sheet(args.out / "examples/held_out.csv", held), args.out / "held_out"
    options = work_options(args)
    table = lymph_tf.predict(run.model, sheet, out, overwrite=args.overwrite, **options).cases
    table["label"] = table["case_id"].map({case.id: case.label for case in held})
    votes = [name for name in table if name.startswith("votes_")]
    table = table[["case_id", "label", "leading", "status", "n_tiles", *votes]].round(3)
    write_frame(args.out / "paper/hybrid_patients.csv", table)
    print("Held-out patients, with the share of each one's patches per class:")
    print(table.to_string(index=False))
    print(f"Report: {lymph_tf.evaluate(out, sheet).report}")


def save_explanations(cases: Sequence[Case], run: Run, args: argparse.Namespace) -> None:
    """Save each case's most telling patch under the study's three methods."""
    sheet = write_sheet(args.out / "examples/explained.csv", cases)
    out, options = args.out / f"examples/explained-{args.design}", work_options(args)
    maps = {title: explained_tiles(run, sheet, m, out, options) for m, title in METHODS.items()}
    tiles, labels = maps["Grad-CAM"], {case.id: case.label for case in cases}
    rows = {"Patch": list(tiles["pixels"])} | {t: list(own["overlay"]) for t, own in maps.items()}
    pairs = zip(tiles["case_id"], tiles["class"], strict=True)
    columns = "; ".join(f"{labels[case_id]}, read as {leading}" for case_id, leading in pairs)
    note = f"From the left: {columns}. Red matters most."
    save_panel(args.out / f"paper/{args.design}_explanations.svg", rows, note)


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("design", choices=["pooled", "hybrid"])
    parser.add_argument("sheet")
    parser.add_argument("--held-out", type=int, default=10, help="Patients a class, for hybrid.")
    run_study(parser, study)
