"""Compare the default recipe with other recipes on the same folds, split by case.

Each test image is predicted alone, as it is and under colour shifts that no training uses.
The sheet needs one small image per row, with case_id, path, label and mpp.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold

import lymph_tf

Array = NDArray[Any]
COARSE = {"tile.mpp": 1.1}
# B0 for five epochs stands in for B3 for fifty, which would take a day on two cores.
SHORT = {
    "model.backbone": "efficientnet_b0",
    "tile.size": 300,
    "train.epochs": 5,
    "train.batch_size": 16,
    "train.learning_rate": 1e-4,
}
VIEWS = {"train.views": 1, "train.augment": {"flips": True, "scale": 0.1, "stain": 0.3, "blur": 1}}
ARMS: dict[str, tuple[str, dict[str, Any]]] = {
    "default": ("default", {}),
    "dlbcl-mil": ("dlbcl-mil", COARSE),
    "fl-resnet": ("fl-resnet", COARSE),
    "nhl-efficientnet": ("nhl-efficientnet", COARSE | SHORT),
    "attention": ("default", {"model.pooling": "attention"}),
    "views": ("default", VIEWS),
    "macenko": ("default", {"model.input": "pretrained", "tile.stain": "macenko"}),
}
SHIFTED_PER_CASE = 2


def turn_hue(pixels: Array, degrees: int, saturation: float) -> Array:
    hsv = cv2.cvtColor((pixels / 255).astype(np.float32), cv2.COLOR_RGB2HSV)
    hsv[..., 0] = (hsv[..., 0] + degrees) % 360
    hsv[..., 1] = (hsv[..., 1] * saturation).clip(0, 1)
    return np.asarray(255 * cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))


# Training varies haematoxylin and eosin in optical density; these work in HSV and on gamma.
SHIFTS: dict[str, Callable[[Array], Array]] = {
    "bluer": lambda pixels: turn_hue(pixels, -15, 0.75),
    "redder": lambda pixels: turn_hue(pixels, 15, 1.25),
    "gamma": lambda pixels: 255 * (pixels / 255) ** np.array([0.75, 0.85, 0.7]),
}


def save(path: Path, pixels: Array) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), pixels.round().clip(0, 255).astype(np.uint8)[..., ::-1])
    return path


def tile_labels(tiles: pd.DataFrame) -> pd.Series:
    scores = tiles.filter(regex="^p_").rename(columns=lambda name: name[2:])
    return scores.dropna().idxmax(axis=1).reindex(tiles.index)


def one_fold(
    arm: str, rows: pd.DataFrame, tested: set[str], folder: Path, shifts: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each test image's answer, and whether each shifted tile's label changed."""
    folder.mkdir(parents=True, exist_ok=True)
    in_test = rows["case_id"].isin(tested)
    rows.assign(split=np.where(in_test, "test", "train")).to_csv(folder / "train.csv", index=False)
    recipe, overrides = ARMS[arm]
    run = lymph_tf.train(folder / "train.csv", folder / "run", recipe=recipe, set=overrides)
    test = rows[in_test]
    images = [(f"{n} none", row["path"], row["mpp"]) for n, row in test.iterrows()]
    for n, row in test.groupby("case_id").head(SHIFTED_PER_CASE * shifts).iterrows():
        pixels = cv2.imread(row["path"])[..., ::-1]
        images += [
            (f"{n} {k}", save(folder / k / f"{n}.png", shift(pixels)), row["mpp"])
            for k, shift in SHIFTS.items()
        ]
    pd.DataFrame(images, columns=["case_id", "path", "mpp"]).to_csv(
        folder / "test.csv", index=False
    )
    found = lymph_tf.predict(run.model, folder / "test.csv", folder / "predictions", overwrite=True)
    cases, tiles = found.cases.set_index("case_id"), found.tiles
    answers = cases["leading"]
    # Attention gives a tile no label; its images here hold one tile, which takes the image's.
    tiles["answer"] = (
        tile_labels(tiles) if "votes_" in "".join(cases) else tiles["case_id"].map(answers)
    )
    tiles[["image", "shift"]] = tiles["case_id"].str.split(expand=True)
    pairs = tiles[tiles["shift"] != "none"].merge(
        tiles[tiles["shift"] == "none"], on=["image", "x", "y"]
    )
    changed = pd.DataFrame(
        {
            "case_id": rows["case_id"][pairs["image"].astype(int)].to_numpy(),
            "label": "",
            "value": pairs["answer_x"] != pairs["answer_y"],
        }
    )
    return test.assign(
        value=answers[[f"{n} none" for n in test.index]].to_numpy() == test["label"]
    ), changed


def with_interval(table: pd.DataFrame) -> str:
    """The mean over labels of the mean value, with a 95% interval from resampling cases."""
    random, means = np.random.default_rng(0), []
    for _, own in table.groupby("label"):
        totals = own.groupby("case_id")["value"].agg(["sum", "size"]).to_numpy(float)
        drawn = totals[
            np.vstack(
                [np.arange(len(totals)), random.integers(len(totals), size=(2000, len(totals)))]
            )
        ].sum(axis=1)
        means.append(drawn[:, 0] / drawn[:, 1])
    value, *resampled = np.mean(means, axis=0)
    return "{:.2f} ({:.2f}–{:.2f})".format(value, *np.percentile(resampled, (2.5, 97.5)))


def reversed_colour(folder: Path, overrides: list[str]) -> str:
    """A synthetic cohort whose stain gives the label away in training, and misleads in testing."""
    kinds, stains, rows = ("small-cell", "follicular"), ((1.35, 0.6), (0.65, 1.5)), []
    for number, kind in enumerate(kinds):
        for seed in range(12):
            tested, path = seed >= 6, folder / f"{kind}{seed}.tif"
            lymph_tf.draw_slide(path, kind, seed, (896, 896), stains[number ^ tested])
            rows.append((path.stem, path.name, kind, "test" if tested else "train"))
    pd.DataFrame(rows, columns=["case_id", "path", "label", "split"]).to_csv(
        folder / "cases.csv", index=False
    )
    metrics = lymph_tf.train(folder / "cases.csv", folder / "run", set=overrides).metrics
    scores = {"cases": metrics["case"]["all"], "tiles": metrics["tile"]}
    found = [
        "{} {value:.2f} ({low:.2f}–{high:.2f})".format(k, **v["balanced_accuracy"])
        for k, v in scores.items()
    ]
    return f"{', '.join(found)}; colour alone {metrics['audit']['colour']['balanced_accuracy']:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sheet", type=Path)
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--arms", nargs="*", choices=ARMS, default=list(ARMS))
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--set", action="append", default=[], help="KEY=VALUE, for every arm")
    args = parser.parse_args()
    for _, overrides in ARMS.values():
        overrides.update(item.split("=", 1) for item in args.set)

    rows = pd.read_csv(args.sheet, dtype={"case_id": str, "label": str})
    rows["path"] = [str((args.sheet.parent / path).resolve()) for path in rows["path"]]
    cases = rows.drop_duplicates("case_id")
    folds = [
        (repeat, set(cases["case_id"].iloc[test]))
        for repeat in range(args.repeats)
        for _, test in StratifiedKFold(args.folds, shuffle=True, random_state=repeat).split(
            cases, cases["label"]
        )
    ]
    print(
        f"{len(args.arms)} variants on {len(folds)} folds. "
        "The default was chosen on these cases: its score is optimistic."
    )
    for arm in args.arms:
        found = [
            one_fold(arm, rows, tested, args.out.absolute() / arm / str(n), repeat == 0)
            for n, (repeat, tested) in enumerate(folds)
        ]
        right, changed = (pd.concat(tables) for tables in zip(*found, strict=True))
        print(
            f"{arm}: balanced accuracy per image {with_interval(right)}; "
            f"tile labels changed by a shift {with_interval(changed)}",
            flush=True,
        )
    with tempfile.TemporaryDirectory() as folder:
        print(
            f"default, synthetic cohort with reversed colour: "
            f"{reversed_colour(Path(folder), args.set)}"
        )


if __name__ == "__main__":
    main()
