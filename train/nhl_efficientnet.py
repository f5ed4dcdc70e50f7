"""The non-Hodgkin study's sweep over EfficientNets and learning rates, chosen on validation.

OUT gets sweep.csv, curves.png and best/, the one run that is scored on test cases.
"""

import argparse
import logging

import lymph_tf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sheet")
    parser.add_argument("-o", "--out", required=True)
    parser.add_argument("--backbones", nargs="+", default=[f"efficientnet_b{n}" for n in range(5)])
    parser.add_argument(
        "--factors",
        nargs="+",
        type=float,
        default=[0.1, 1, 10],
        help="of the study's rate for each network",
    )
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--scheduler")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("lymph_tf").setLevel(logging.INFO)

    base = lymph_tf.load_recipe("nhl-efficientnet", args.set)
    arms = {}
    for backbone in args.backbones:
        for factor in args.factors:
            rate = factor * lymph_tf.load_recipe(base, {"model.backbone": backbone}).learning_rate
            arms[f"{backbone} at {rate:.0e}"] = {
                "model.backbone": backbone,
                "train.learning_rate": rate,
            }
    done = lymph_tf.sweep(args.sheet, arms, args.out, recipe=base, scheduler=args.scheduler)
    print(done.arms.to_string(index=False))
    print(f"Report of the best arm: {done.best.report}")


if __name__ == "__main__":
    main()
