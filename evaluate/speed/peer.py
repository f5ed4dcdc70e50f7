"""The other side of the speed benchmark. It runs in an environment of its own, without lymph-tf.

Usage: peer.py features|read SLIDE MODEL SIZE, or peer.py tuned - MODEL SIZE. Prints JSON.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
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
            return {"tiles": sum(tile.image.size > 0 for tile in opened.iter.tile_images("tiles"))}
        scaling = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        steps = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), scaling])
        found = lazyslide.tl.feature_extraction(
            opened, model, transform=steps, pbar=False, return_features=True
        )
    return {"tiles": len(found)}


def per_second(step: Callable[[], Any]) -> float:
    step()
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < 2:
        step()
        count += 1
    return count / (time.perf_counter() - start)


def tuned(model: str, size: int) -> dict[str, float]:
    """The network alone on tensors in memory, and what its multiplications alone would allow."""
    import timm
    from torch.utils.flop_counter import FlopCounterMode

    network = timm.create_model(model, num_classes=0).eval().to(memory_format=torch.channels_last)

    def rate(batch: int) -> float:
        tiles = torch.rand(batch, 3, size, size).to(memory_format=torch.channels_last)
        return batch * per_second(lambda: network(tiles))

    with torch.no_grad():
        with FlopCounterMode(display=False) as counter:
            network(torch.rand(1, 3, size, size))
        # A wide convolution comes nearer the peak than the BLAS libraries do on some processors.
        wide = torch.nn.Conv2d(256, 256, 3, padding=1).to(memory_format=torch.channels_last)
        maps = torch.rand(4, 256, 56, 56).to(memory_format=torch.channels_last)
        peak = 2 * 9 * 256 * maps.numel() * per_second(lambda: wide(maps))
        return {"tuned": max(map(rate, (1, 4, 8))), "limit": peak / counter.get_total_flops()}


if __name__ == "__main__":
    work, slide, model, size = sys.argv[1:]
    print(
        json.dumps(
            tuned(model, int(size))
            if work == "tuned"
            else with_lazyslide(work, slide, model, int(size))
        )
    )
