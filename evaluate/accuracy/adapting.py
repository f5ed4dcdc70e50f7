"""Measures `adapt` against the received model, and against a model of the local cases alone.

Give a sheet from the model's home and one from another lab, or neither for synthetic features.
Each draw adapts to a few of the other lab's cases, and tests on the rest of them.
"""

import argparse
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import lymph_tf

WIDTH, CLASSES, TILES = 64, 3, 20
QUICK = {"split.folds": 2}  # the saved model is a refit on all cases, whatever the folds


def synthetic_lab(folder: Path, seed: int, kept: float, offset: float) -> Path:
    """Write 40 cases a class. The classes keep the share `kept` of their usual differences."""
    folder.mkdir(parents=True, exist_ok=True)
    random, rows = np.random.default_rng(seed), []
    usual = 2.4 * np.eye(WIDTH)[:CLASSES]
    centres = kept * usual + np.sqrt(1 - kept**2) * np.roll(usual, CLASSES, axis=1)
    centres += 5 + offset * random.normal(size=WIDTH)
    for number in range(40 * CLASSES):
        case, path = centres[number % CLASSES] + random.normal(size=WIDTH), folder / f"{number}.h5"
        with h5py.File(path, "w") as file:
            file["features"] = (case + random.normal(size=(TILES, WIDTH))).astype(np.float32)
            file["coords"] = 256 * np.column_stack(np.divmod(np.arange(TILES), 5))
        rows.append((f"{folder.name}-{number}", path.name, f"class {number % CLASSES}"))
    pd.DataFrame(rows, columns=["case_id", "path", "label"]).to_csv(
        folder / "cases.csv", index=False
    )
    return folder / "cases.csv"


def scores(answers: pd.DataFrame, truth: pd.Series) -> dict[str, float]:
    answers = answers.set_index("case_id").loc[truth.index]
    aucs = [roc_auc_score(truth == name, answers[f"p_{name}"]) for name in truth.unique()]
    return {
        "balanced accuracy": balanced_accuracy_score(truth, answers["leading"]),
        "AUC": float(np.mean(aucs)),
    }


def measure(home: Path, other: Path, out: Path, cases: int, draws: int) -> pd.DataFrame:
    """Return each model's scores in each draw."""
    received = lymph_tf.train(home, out / "received", set=QUICK, overwrite=True).model
    before = lymph_tf.predict(received, other, out / "before", overwrite=True).cases
    sheet = pd.read_csv(other, dtype=str, keep_default_na=False)
    sheet["path"] = [str(other.absolute().parent / path) for path in sheet["path"]]
    truth, rows = sheet.groupby("case_id")["label"].first(), []
    for draw in range(draws):
        drawn, local = (
            truth.groupby(truth).sample(cases, random_state=draw).index,
            out / "local.csv",
        )
        sheet[sheet["case_id"].isin(drawn)].to_csv(local, index=False)
        runs = {
            "local alone": lymph_tf.train(local, out / "alone", set=QUICK, overwrite=True),
            "adapted": lymph_tf.adapt(received, local, out / "adapted", set=QUICK, overwrite=True),
        }
        answers = {"received": before} | {
            name: lymph_tf.predict(run.model, other, out / "after", overwrite=True).cases
            for name, run in runs.items()
        }
        rows += [{"model": name} | scores(own, truth.drop(drawn)) for name, own in answers.items()]
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sheets", nargs=2, type=Path, metavar=("HOME", "OTHER"))
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--cases", type=int, default=5, help="local cases of each class")
    parser.add_argument("--draws", type=int, default=10)
    args = parser.parse_args()
    home, other = args.sheets or (
        synthetic_lab(args.out / "home", seed=0, kept=1, offset=0),
        synthetic_lab(args.out / "other", seed=1, kept=0.7, offset=1),
    )
    found = measure(home, other, args.out, args.cases, args.draws)
    print(f"{other if args.sheets else 'Synthetic features'}, over {args.draws} draws")
    print(found.groupby("model", sort=False).agg(["mean", "sem"]).round(3).to_string())


if __name__ == "__main__":
    main()
