"""Rough time, disk and memory for a plan, from file headers alone."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from lymph_tf.cohort.splits import Split
from lymph_tf.errors import InputError
from lymph_tf.extraction.headers import FeatureHeader, Header
from lymph_tf.jobs.worker import cores
from lymph_tf.settings.backbones import BACKBONES
from lymph_tf.settings.settled import Scale, SettledRecipe
from lymph_tf.slides.source import Extent

_TISSUE_SHARE = 0.5  # of a whole slide
_SMALL_IMAGE_TILES = 400  # an image with no more is taken to be all tissue
_GFLOP_PER_SECOND = 70  # on one AVX2 core
_PASSES_PER_STEP = 5  # a training step costs as much as this many forward passes
_ATTENTION_GFLOP = 0.005  # for each tile and epoch
_START_SECONDS, _START_BYTES = 40, 5e8  # loading TensorFlow, and exporting an encoder
_JPEG_BYTES_PER_PIXEL = 0.8
_FEATURE_BYTES = 6000
_BASE_MEMORY_MB = 2000  # TensorFlow with a network and its input pipeline
_UNLISTED_GFLOP = 35  # a user's own encoder is taken for a ViT-B


@dataclass(frozen=True)
class Costs:
    tiles: int
    seconds: float
    disk_bytes: float

    def __str__(self) -> str:
        minutes = math.ceil(self.seconds / 60)
        time = f"{minutes} min" if minutes < 120 else f"{minutes / 60:.0f} h"
        return f"about {time} on {cores()} CPU cores, and {self.disk_bytes / 1e9:.1f} GB of disk"


def estimate(recipe: SettledRecipe, headers: Sequence[Header], splits: Sequence[Split]) -> Costs:
    """Estimate what a training will take on this machine's CPU."""
    scale, settings = recipe.tile.scale, recipe.train
    from_pixels = sum(_likely_tiles(h, scale) for h in headers if isinstance(h, Extent))
    given = sum(header.tiles for header in headers if isinstance(header, FeatureHeader))
    passes = 1.0 + settings.views if recipe.model.frozen else len(splits)
    disk = _START_BYTES + from_pixels * passes * _FEATURE_BYTES
    if not recipe.model.frozen:
        share = len(splits[0].train) / sum(map(len, splits[0].sets().values()))
        passes += _PASSES_PER_STEP * len(splits) * share * settings.epochs
        disk += from_pixels * scale.size**2 * _JPEG_BYTES_PER_PIXEL
    gflop = from_pixels * passes * _gflop_per_tile(recipe)
    if not recipe.model.classifies_tiles:
        epochs = min(settings.epochs, 3 * (settings.patience or math.inf))
        gflop += len(splits) * epochs * _ATTENTION_GFLOP * (from_pixels + given)
    return Costs(from_pixels + given, _START_SECONDS + gflop / (_GFLOP_PER_SECOND * cores()), disk)


def _likely_tiles(extent: Extent, scale: Scale) -> int:
    across, down = (max(1, int(s / scale.microns + 0.01)) for s in (extent.width, extent.height))
    share = _TISSUE_SHARE if across * down > _SMALL_IMAGE_TILES else 1
    return int(extent.files * across * down * share)


def _input_area(recipe: SettledRecipe) -> float:
    """Return the area of what a built-in backbone sees, in images of 224 px."""
    side = recipe.model.input_size
    if side == "auto":
        side = BACKBONES[recipe.model.backbone].input_size or recipe.tile.size
    return (side / 224) ** 2


def _gflop_per_tile(recipe: SettledRecipe) -> float:
    if recipe.model.backbone not in BACKBONES:
        return _UNLISTED_GFLOP
    return BACKBONES[recipe.model.backbone].gflop * _input_area(recipe)


def require_memory(recipe: SettledRecipe, costs: Costs) -> None:
    """Refuse a batch that would get the process killed an hour into the run."""
    if recipe.model.frozen or recipe.model.backbone not in BACKBONES:
        return
    tile_mb = BACKBONES[recipe.model.backbone].training_mb * _input_area(recipe)
    available = psutil.virtual_memory().available / 2**20
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # a container's or a batch job's share
            available = min(available, int(Path("/sys/fs/cgroup", limit).read_text()) / 2**20)
    largest = max(2, int((available - _BASE_MEMORY_MB) / tile_mb))
    if (batch := min(recipe.batch_size, costs.tiles)) > largest:
        raise InputError(
            f"A batch of {batch} tiles for {recipe.model.backbone} needs about "
            f"{(_BASE_MEMORY_MB + batch * tile_mb) / 1024:.0f} GB of memory, and "
            f"{available / 1024:.0f} GB are free. Add "
            f"--set train.batch_size={2 ** int(math.log2(largest))}, or use a GPU."
        )
