"""The tiles a second of PyTorch at its best. It runs in the peer's environment, without lymph-tf.

Usage: tuned_pytorch.py TIMM_NAME SIZE
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import torch


def per_second(step: Callable[[], Any]) -> float:
    """Time a step for two seconds, after one untimed run."""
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
    print(tuned(sys.argv[1], int(sys.argv[2])))
