"""Print and save the DLBCL study's Table 1, with PPV and NPV."""

import argparse
import json
from pathlib import Path

import pandas as pd

from lymph_tf.report.tables import write_frame


def row(run: Path) -> dict[str, str]:
    metrics = json.loads((run / "metrics.json").read_bytes())
    cells = {"encoder": run.name}
    for name in ("auc", "accuracy"):
        folds = 100 * pd.Series(
            [f[name]["value"] for f in metrics["per_fold"].values()], dtype=float
        )
        cells[f"mean {name} ± SD"] = f"{folds.mean():.1f} ± {folds.std():.1f}"
        cells[f"max {name}"] = f"{folds.max():.1f}"
    for name, scores in metrics["case"]["all"]["per_class"].items():
        values = (scores[key]["value"] for key in ("ppv", "npv"))
        cells[f"PPV / NPV {name}"] = " / ".join(
            "undefined" if v is None else f"{100 * v:.0f}" for v in values
        )
    return cells | {"coverage": f"{100 * metrics['case']['coverage']['value']:.0f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="What train/dlbcl_encoders.py wrote.")
    parser.add_argument("-o", "--out", type=Path, help="For table_1.csv; FOLDER/paper by default.")
    args = parser.parse_args()
    runs = [path.parents[1] for path in sorted(args.folder.glob("*/model/manifest.json"))]
    if not runs:
        parser.error(f"{args.folder}: holds no runs. Give the -o of train/dlbcl_encoders.py.")
    table, out = pd.DataFrame(map(row, runs)), args.out or args.folder / "paper"
    print("Per cent, over the hold-outs. Choosing an encoder from this table tunes on test cases.")
    print(table.to_string(index=False))
    out.mkdir(parents=True, exist_ok=True)
    write_frame(out / "table_1.csv", table)
    print(f"Saved {out / 'table_1.csv'}")


if __name__ == "__main__":
    main()
