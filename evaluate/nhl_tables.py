"""Print the non-Hodgkin study's Tables 1 and 2 and its confusion matrices for a run."""

import json
import sys
from pathlib import Path

import pandas as pd


def main(run: str) -> None:
    metrics = json.loads(Path(run, "metrics.json").read_text())
    print("Table 1: patches per set")
    print(pd.DataFrame({row["set"]: row["tiles"] for row in metrics["sets"]}).T.to_string())
    grid = pd.DataFrame(metrics["quality_control"]).astype(float)
    for value in ("balanced_accuracy", "cases_withheld"):
        print(f"\nTable 2: {value.replace('_', ' ')}, %")
        cells = grid.pivot(index="patch_threshold", columns="case_threshold", values=value)
        print((100 * cells).round(1).to_string(na_rep="undefined"))
    for name, scores in (("Patches", metrics["tile"]), ("Cases", metrics["case"]["all"])):
        print(f"\n{name}: labels in rows, answers in columns")
        print(pd.DataFrame(scores["confusion_matrix"], metrics["classes"], metrics["classes"]))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(f"{__doc__}\nUsage: {sys.argv[0]} RUN")
