"""Train a tile filter from a lab's own clean slides, spoiled with synthetic ink, blur and folds.

Use it with: --set tile.filter_model=OUT/run/model --set tile.filter_keep=clean
"""

import argparse
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

import lymph_tf

Array = NDArray[Any]
INKS = np.array([(20, 20, 25), (20, 60, 200), (20, 150, 90), (210, 40, 50), (30, 130, 160)]) / 255


def band(size: int, random: np.random.Generator) -> Array:
    """A soft mask across the tile, over a third of it or more."""
    y, x = np.mgrid[:size, :size] / size - 0.5
    angle = random.uniform(0, np.pi)
    across = x * np.cos(angle) + y * np.sin(angle) + 0.04 * np.sin(9 * y + 5 * angle)
    inside = random.uniform(0.2, 0.9) - np.abs(across - random.uniform(-0.2, 0.2))
    return np.asarray(np.clip(inside * 25, 0, 1)[..., None])


def spoil(tile: Array, kind: str, random: np.random.Generator) -> Array:
    mask, light = band(len(tile), random), tile / 255
    if kind == "ink":
        colour = np.clip(random.choice(INKS) + random.normal(0, 0.06, 3), 0.02, 1)
        opacity = random.uniform(0, 0.8)
        spoiled = (1 - opacity) * light * colour ** random.uniform(0.6, 1.2) + opacity * colour
    elif kind == "fold":
        spoiled = cv2.GaussianBlur(light * np.rot90(light) * light[::-1], (0, 0), 1)
    else:
        spoiled, mask = cv2.GaussianBlur(light, (0, 0), random.uniform(2, 6)), np.ones(1)
    return np.asarray(255 * (mask * spoiled + (1 - mask) * light)).astype(np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "slides", nargs="+", help="clean slides or patch folders, of three patients or more"
    )
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--tiles", type=int, default=100, help="per slide")
    parser.add_argument("--mpp", type=float)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()

    # The filter must see colour, and must be shown the tiles that the built-in one would drop.
    chosen = [
        "tile.mpp=0.5",
        "tile.size=224",
        "model.backbone=resnet18",
        "model.input=pretrained",
        *args.set,
    ]
    recipe = lymph_tf.load_recipe("default", chosen)
    random, rows = np.random.default_rng(0), []
    for number, slide in enumerate(args.slides):
        sample: dict[int, Array] = {}
        for seen, (_, tile) in enumerate(lymph_tf.read_tiles(slide, recipe=recipe, mpp=args.mpp)):
            if (slot := seen if seen < args.tiles else int(random.integers(seen + 1))) < args.tiles:
                sample[slot] = tile
        for label in ("clean", "artifact"):
            (folder := args.out / "patches" / f"{number}-{label}").mkdir(
                parents=True, exist_ok=True
            )
            for index, tile in sample.items():
                stained = (
                    255 * (tile / 255) ** (random.uniform(0.6, 1.4) * random.uniform(0.85, 1.15, 3))
                ).astype(np.uint8)
                kind = ("ink", "fold", "ink", "blur")[index % 4]
                Image.fromarray(stained if label == "clean" else spoil(stained, kind, random)).save(
                    folder / f"{index}.png"
                )
            # A slide's clean and spoiled tiles stay on one side of the split.
            split = "test" if number % 5 == 0 else "train"
            rows.append((folder.name, f"patches/{folder.name}", label, recipe.tile.mpp, split))
    sheet = args.out / "cases.csv"
    pd.DataFrame(rows, columns=["case_id", "path", "label", "mpp", "split"]).to_csv(
        sheet, index=False
    )
    run = lymph_tf.train(sheet, args.out / "run", recipe=recipe, set={"tile.artifacts": False})
    score = run.metrics["tile"]["balanced_accuracy"]["value"]
    print(
        f"Balanced accuracy on held-out slides with synthetic artifacts: {score:.3f}. "
        f"Model: {run.model}"
    )


if __name__ == "__main__":
    main()
