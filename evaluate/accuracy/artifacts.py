"""Measure the built-in artifact filter, and a learned one, on real artifacts and clean tissue."""

import argparse
import logging
from pathlib import Path
from typing import Any

import cv2

import lymph_tf
from lymph_tf.slides.readers.slide import Box

SIDE = 32  # pixels of the artifact images. Their scale is unknown, so they are read as they are
UNFILTERED: dict[str, Any] = {"tile.artifacts": False}


def kept(path: Path, mpp: float, size: int, overrides: dict[str, Any]) -> list[Box]:
    """List the tiles of an image or a folder that pass, read at its own scale."""
    scale = {"tile.mpp": mpp, "tile.size": size}
    return [box for box, _ in lymph_tf.read_tiles(path, set=scale | overrides, mpp=mpp)]


def spoiled_and_dropped(mask_path: Path, mpp: float, overrides: dict[str, Any]) -> tuple[int, int]:
    """Count the tiles that are mostly masked, and those of them that the filter drops."""
    image = mask_path.with_name(mask_path.name.replace("_mask", ""))
    mask = cv2.imread(str(mask_path), cv2.IMREAD_GRAYSCALE) > 127
    spoiled = {
        box
        for box in kept(image, mpp, SIDE, UNFILTERED | {"tile.min_tissue": 0})
        if mask[box.y : box.y + box.height, box.x : box.x + box.width].mean() > 0.5
    }
    return len(spoiled), len(spoiled - set(kept(image, mpp, SIDE, overrides)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("artifacts", type=Path, help="a folder of NAME.png with NAME_mask.png")
    parser.add_argument(
        "--clean",
        nargs=3,
        action="append",
        default=[],
        metavar=("FOLDER", "MPP", "SIZE"),
        help="a folder of ordinary tissue, its µm/px, and the tile size to read it at",
    )
    parser.add_argument(
        "--model", help="a bundle from train/artifact_filter.py, with tiles of 32 px"
    )
    parser.add_argument(
        "--mpp", type=float, default=1.1, help="the scale to assume for the artifacts"
    )
    args = parser.parse_args()
    logging.getLogger("lymph_tf").setLevel(logging.ERROR)  # these images are meant to lose tiles
    filters: dict[str, dict[str, Any]] = {"built-in": {}}
    if args.model:
        learned = {"tile.filter_model": args.model, "tile.filter_keep": "clean"}
        filters["learned"] = UNFILTERED | learned
    for name, overrides in filters.items():
        for mask in sorted(args.artifacts.glob("*_mask.png")):
            spoiled, dropped = spoiled_and_dropped(mask, args.mpp, overrides)
            image = mask.stem.removesuffix("_mask")
            print(f"{name}: {image}: drops {dropped} of {spoiled} spoiled tiles")
        for folder, mpp, size in args.clean:
            passed = kept(Path(folder), float(mpp), int(size), overrides)
            tissue = kept(Path(folder), float(mpp), int(size), UNFILTERED)
            print(f"{name}: {Path(folder).name}: keeps {len(passed)} of {len(tissue)} tissue tiles")


if __name__ == "__main__":
    main()
