"""Print and save the non-Hodgkin study's Tables 1 and 2, and its Figures 4 and S1, for a run."""

import argparse
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lymph_tf.arrays import Array
from lymph_tf.report.drawing import INK, drawing, wrapped
from lymph_tf.report.tables import read_csv, write_frame

STRICT = 0.9  # both thresholds of Figure S1
CELL, LABELS = 0.85, 1.2  # inches


def patch_counts(metrics: Mapping[str, Any]) -> pd.DataFrame:
    """Table 1: the cases and patches of each class, in each set of the first fold."""
    rows = []
    for own in (own for own in metrics["sets"] if own["fold"] == 0):
        cases, tiles = pd.Series(own["cases"]), pd.Series(own["tiles"])
        figures = {"cases": cases, "patches": tiles, "mean": tiles / cases}
        figures |= {name: pd.Series(v) for name, v in own.get("tiles_per_case", {}).items()}
        rows += [
            {"set": own["set"], "figure": n} | v.round(1).to_dict() for n, v in figures.items()
        ]
    return pd.DataFrame(rows, dtype=object)


def quality_control(metrics: Mapping[str, Any]) -> pd.DataFrame:
    """Table 2, in per cent: a row for each patch threshold, two columns for each case threshold."""
    grid = (100 * pd.DataFrame(metrics["quality_control"]).astype(float)).round(2)
    rows = []
    for patch, own in grid.groupby("patch_threshold"):
        row = {"PQC": patch, "PQC not met": own["patches_withheld"].iloc[0]}
        for cell in own.itertuples():
            row[f"CQC {cell.case_threshold:.0f}: BACC"] = cell.balanced_accuracy
            row[f"CQC {cell.case_threshold:.0f}: not met"] = cell.cases_withheld
        rows.append(row)
    return pd.DataFrame(rows)


def confusions(run: Path, classes: Sequence[str], threshold: float) -> dict[str, Array]:
    """Count the patches, and the cases by their patches' majority, that reach a threshold."""
    tiles, keys = pd.read_parquet(run / "tiles.parquet"), ["fold", "case_id"]
    tiles = tiles.merge(read_csv(run / "tables/cases.csv")[[*keys, "label"]], on=keys)
    p = tiles[[f"p_{name}" for name in classes]].to_numpy()
    tiles["truth"], tiles["answer"] = pd.Index(classes).get_indexer(tiles["label"]), p.argmax(1)
    tiles = tiles[p.max(axis=1) >= threshold]
    patches, cases = np.zeros((2, len(classes), len(classes)), int)
    np.add.at(patches, (tiles["truth"], tiles["answer"]), 1)
    for _, own in tiles[tiles["familiar"]].groupby(keys):
        shares = np.bincount(own["answer"], minlength=len(classes)) / len(own)
        if shares.max() >= threshold and np.count_nonzero(shares == shares.max()) == 1:
            cases[own["truth"].iloc[0], shares.argmax()] += 1
    return {"Patches": patches, "Cases": cases}


def confusion_figure(matrices: Mapping[str, Array], classes: Sequence[str]) -> bytes:
    """Draw matrices side by side, each row as shares of its label, above the balanced accuracy."""
    side = CELL * len(classes)
    with drawing(len(matrices) * (LABELS + side + 0.2), side + 1.5) as canvas:
        for number, (title, counts) in enumerate(matrices.items()):
            left, sizes = LABELS + number * (LABELS + side + 0.2), counts.sum(axis=1, keepdims=True)
            shares = counts / np.maximum(1, sizes)
            panel = canvas.axes(left, 1, side, side)
            panel.pcolormesh(shares[::-1], cmap="Blues", vmin=0, vmax=1.1, edgecolors="white")
            panel.set_axis_off()
            canvas.text(left - LABELS + 0.1, 0.2, [f"{title} (labels in rows)"], weight="bold")
            for place, name in enumerate(classes):
                lines, middle = wrapped(name, 10)[:3], CELL * (place + 0.5)
                canvas.text(left + middle, 0.7, lines, ha="center")
                canvas.text(left - 0.1, 1 + middle, lines, ha="right")
            for (row, column), share in np.ndenumerate(shares):
                x, y = left + CELL * (column + 0.5), 1 + CELL * (row + 0.5)
                lines = [f"{share:.0%}", f"({counts[row, column]:,})"]
                canvas.text(x, y, lines, ha="center", color="white" if share > 0.6 else INK)
            score = f"{np.diag(shares).mean():.1%}" if sizes.all() else "undefined"
            canvas.text(left + side / 2, side + 1.25, [f"Balanced accuracy: {score}"], ha="center")
    return canvas.svg


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="A run, such as the `best` of a sweep.")
    parser.add_argument(
        "-o", "--out", type=Path, help="For the files; by default `paper`, in the sweep or the run."
    )
    args = parser.parse_args()
    run = args.run.resolve()
    stored = run / "metrics.json"
    metrics = json.loads(stored.read_bytes()) if stored.exists() else {}
    if not metrics.get("sets") or not metrics["tile"]:
        parser.error(f"{args.run}: is not a run of a tile classifier. Give what `train` wrote.")
    out = args.out or (run.parent if (run.parent / "sweep.csv").exists() else run) / "paper"
    out.mkdir(parents=True, exist_ok=True)

    tables = {
        "1: cases, and patches in all and per case": patch_counts(metrics),
        "2: balanced accuracy and what is withheld, %": quality_control(metrics),
    }
    for number, (title, table) in enumerate(tables.items(), 1):
        print(f"Table {title}\n{table.to_string(index=False, na_rep='undefined')}\n")
        write_frame(out / f"table_{number}.csv", table)
    classes = metrics["classes"]
    matrices = {"Patches": metrics["tile"], "Cases": metrics["case"]["all"]}
    plain = {title: np.array(own["confusion_matrix"]) for title, own in matrices.items()}
    for title, counts in plain.items():
        print(f"{title}: labels in rows\n{pd.DataFrame(counts, classes, classes)}\n")
    (out / "figure_4.svg").write_bytes(confusion_figure(plain, classes))
    if (run / "tables/cases.csv").exists():  # a run of version 0.1.0 stores no labels
        strict = confusions(run, classes, STRICT)
        (out / "figure_s1.svg").write_bytes(confusion_figure(strict, classes))
    print(f"Saved in {out}")


if __name__ == "__main__":
    main()
