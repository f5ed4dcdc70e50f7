"""Measure the built-in artifact filter, and a learned one, on real artifacts and clean tissue."""

import argparse
from pathlib import Path
from typing import Any

import cv2

import lymph_tf

SIDE = 32  # pixels of the artifact images. Their scale is unknown, so they are read as they are


def kept(path: Path, mpp: float, overrides: dict[str, Any]) -> set[Any]:
    return {box for box, _ in lymph_tf.read_tiles(path, set={"tile.mpp": mpp} | overrides, mpp=mpp)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("artifacts", type=Path, help="a folder of NAME.png with NAME_mask.png")
    parser.add_argument(
        "--clean", nargs=3, action="append", default=[], metavar=("FOLDER", "MPP", "SIZE")
    )
    parser.add_argument(
        "--model", help="a bundle from train/artifact_filter.py, with tiles of 32 px"
    )
    parser.add_argument(
        "--mpp", type=float, default=1.1, help="the scale to assume for the artifacts"
    )
    args = parser.parse_args()
    off: dict[str, Any] = {"tile.artifacts": False}
    filters: dict[str, dict[str, Any]] = {"built-in": {}}
    if args.model:
        filters["learned"] = off | {"tile.filter_model": args.model, "tile.filter_keep": "clean"}
    for name, overrides in filters.items():
        for path in sorted(args.artifacts.glob("*_mask.png")):
            image, mask = (
                path.with_name(path.name.replace("_mask", "")),
                cv2.imread(str(path), 0) > 127,
            )
            every = kept(image, args.mpp, off | {"tile.size": SIDE, "tile.min_tissue": 0})
            spoiled = {
                b for b in every if mask[b.y : b.y + b.height, b.x : b.x + b.width].mean() > 0.5
            }
            dropped = spoiled - kept(image, args.mpp, overrides | {"tile.size": SIDE})
            print(f"{name}: {image.stem}: drops {len(dropped)} of {len(spoiled)} spoiled tiles")
        for folder, mpp, size in args.clean:
            counts = [
                sum(
                    1
                    for _ in lymph_tf.read_tiles(
                        folder, set=own | {"tile.mpp": mpp, "tile.size": size}, mpp=float(mpp)
                    )
                )
                for own in (overrides, off)
            ]
            print(f"{name}: {Path(folder).name}: keeps {counts[0]} of {counts[1]} tissue tiles")


if __name__ == "__main__":
    main()
