"""The DLBCL study's comparison of encoders: one run of `dlbcl-mil` for each, on the same splits."""

import argparse
import logging
from pathlib import Path

import lymph_tf

ENCODERS = ["resnet34", "resnet50", "regnety_032", "efficientnet_b0", "swin_tiny", "convnext_tiny"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sheet")
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--encoders", nargs="+", default=ENCODERS)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--scheduler")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("lymph_tf").setLevel(logging.INFO)

    for encoder in args.encoders:
        overrides = [*args.set, f"model.backbone={encoder}"]
        out = args.out / Path(encoder).stem
        run = lymph_tf.train(
            args.sheet, out, recipe="dlbcl-mil", set=overrides, scheduler=args.scheduler
        )
        print(f"{encoder}: {run.report}")


if __name__ == "__main__":
    main()
