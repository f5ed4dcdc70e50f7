"""Print the DLBCL study's Table 1, with PPV and NPV, from what train/dlbcl_encoders.py wrote."""

import json
import sys
from pathlib import Path

import pandas as pd


def row(run: Path) -> dict[str, str]:
    metrics = json.loads((run / "metrics.json").read_text())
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


def main(folder: str) -> None:
    rows = [row(path.parent) for path in sorted(Path(folder).glob("*/metrics.json"))]
    print("Per cent, over the hold-outs. Choosing an encoder from this table tunes on test cases.")
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(f"{__doc__}\nUsage: {sys.argv[0]} OUT")
