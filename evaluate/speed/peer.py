"""The other side of the speed benchmark. It runs in an environment of its own, without lymph-tf.

Usage: peer.py features|read SLIDE MODEL SIZE. Prints the tiles, and their seconds, as JSON.
"""

import json
import sys
import tempfile
import time
from typing import Any

import torch


def with_lazyslide(work: str, slide: str, model: str, size: int) -> dict[str, float]:
    """LazySlide's defaults, except that the network sees the whole tile, as ours does."""
    import lazyslide
    from torchvision.transforms import v2
    from wsidata import open_wsi

    with tempfile.TemporaryDirectory() as store:
        opened = open_wsi(slide, store=store)
        lazyslide.pp.find_tissues(opened)
        lazyslide.pp.tile_tissues(opened, size)
        if work == "read":
            start = time.perf_counter()
            tiles = sum(tile.image.size > 0 for tile in opened.iter.tile_images("tiles"))
            return {"tiles": tiles, "seconds": time.perf_counter() - start}
        scaling = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        steps = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), scaling])
        times: list[float] = []  # from the first tile on, and so without loading the network

        def transform(tile: Any) -> Any:
            times.append(time.perf_counter())
            return steps(tile)

        found = lazyslide.tl.feature_extraction(
            opened, model, transform=transform, pbar=False, return_features=True
        )
        return {"tiles": len(found), "seconds": time.perf_counter() - times[0]}


if __name__ == "__main__":
    work, slide, model, size = sys.argv[1:]
    print(json.dumps(with_lazyslide(work, slide, model, int(size))))
