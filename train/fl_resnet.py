"""The follicular lymphoma study's two designs.

pooled: every patient's patches are dealt 70/10/20. This LEAKS, and is marked so.
hybrid: some patients of each class are held out first, and get a vote each.
"""

import argparse
import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

import lymph_tf

SETS = {"train": 0.7, "validation": 0.1, "test": 0.2}


def deal_patches(cases: list[Any], recipe: Any, mpp: float | None, folder: Path) -> Path:
    """A sheet whose "cases" are each patient's share of each set."""
    sheet = folder / "pooled.csv"
    random, rows = np.random.default_rng(recipe.seed), {}
    for number, case in enumerate(cases):
        for part, source in enumerate(case.sources):
            scale = source.mpp or mpp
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


def hold_out(cases: list[Any], count: int, seed: int) -> list[Any]:
    shuffled = [cases[n] for n in np.random.default_rng(seed).permutation(len(cases))]
    labels = sorted({case.label for case in cases})
    return [case for label in labels for case in [c for c in shuffled if c.label == label][:count]]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("design", choices=["pooled", "hybrid"])
    parser.add_argument("sheet")
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--held-out", type=int, default=10, help="patients per class, for hybrid")
    parser.add_argument("--mpp", type=float)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("lymph_tf").setLevel(logging.INFO)

    plan = lymph_tf.check(args.sheet, recipe="fl-resnet", set=args.set, mpp=args.mpp)
    held = hold_out(plan.cases, args.held_out * (args.design == "hybrid"), plan.recipe.seed)
    rest = [case for case in plan.cases if case not in held]
    if {case.label for case in rest} != {case.label for case in plan.cases}:
        raise SystemExit("Holding out so many patients leaves a class empty. Lower --held-out.")
    patches = args.out / f"patches-{args.design}"
    pooled = patches / "pooled.csv"
    if not pooled.exists():
        deal_patches(rest, plan.recipe, args.mpp, patches)
    run = lymph_tf.train(
        pooled, args.out / args.design, recipe=plan.recipe, set={"split.leaks": True}
    )
    accuracy = run.metrics["tile"]["accuracy"]["value"]
    print(
        f"Patch accuracy (LEAKS: patients lie on both sides): {accuracy:.3f}. Report: {run.report}"
    )
    if held:
        rows = [
            (c.id, s.path, c.label, s.mpp, s.regions, s.region) for c in held for s in c.sources
        ]
        sheet, columns = (
            patches / "held_out.csv",
            ["case_id", "path", "label", "mpp", "regions", "region"],
        )
        pd.DataFrame(rows, columns=columns).to_csv(sheet, index=False)
        table = lymph_tf.predict(run.model, sheet, args.out / "held_out", mpp=args.mpp).cases
        table.insert(1, "label", table["case_id"].map({case.id: case.label for case in held}))
        print("Held-out patients, with the share of each one's patches per class:")
        print(
            table.filter(regex="^(case_id|label|status|n_tiles|votes_.*)$")
            .round(3)
            .to_string(index=False)
        )
        print(f"Report: {lymph_tf.evaluate(args.out / 'held_out', sheet).report}")


if __name__ == "__main__":
    main()
