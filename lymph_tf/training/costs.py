"""Rough time, disk and memory for a plan, from file headers alone."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from lymph_tf.cohort.splits import Split
from lymph_tf.errors import InputError
from lymph_tf.extraction.headers import Header
from lymph_tf.jobs.worker import cores
from lymph_tf.settings.backbones import BACKBONES, Backbone
from lymph_tf.settings.settled import SettledRecipe
from lymph_tf.slides.source import Extent

_TISSUE_SHARE = 0.5  # of a whole slide; small images are taken to be all tissue
_GFLOP_PER_SECOND = 70  # on one core; a training step costs as much as five passes
_JPEG_BYTES_PER_PIXEL = 0.8
_FEATURE_BYTES = 6000
_BASE_MEMORY_MB = 2000
_UNLISTED = Backbone("", {}, "", 35, 400, 224)  # a user's own encoder is taken for a ViT-B


@dataclass(frozen=True)
class Costs:
    tiles: int
    seconds: float
    disk_bytes: float

    def __str__(self) -> str:
        minutes = math.ceil(self.seconds / 60)
        time = f"{minutes} min" if minutes < 120 else f"{minutes / 60:.0f} h"
        return f"about {time} on {cores()} CPU cores, and {self.disk_bytes / 1e9:.1f} GB of disk"


def _backbone(recipe: SettledRecipe) -> tuple[Backbone, float]:
    """With the area of its input, in images of 224 px."""
    backbone, side = BACKBONES.get(recipe.model.backbone, _UNLISTED), recipe.model.input_size
    side = backbone.input_size or recipe.tile.scale.size if side == "auto" else side
    return backbone, (side / 224) ** 2


def estimate(recipe: SettledRecipe, headers: Sequence[Header], splits: Sequence[Split]) -> Costs:
    scale, (backbone, area) = recipe.tile.scale, _backbone(recipe)
    from_pixels = given = 0
    for header in headers:
        if isinstance(header, Extent):
            grid = math.prod(
                max(1, int(s / scale.microns + 0.01)) for s in (header.width, header.height)
            )
            from_pixels += int(header.files * grid * (_TISSUE_SHARE if grid > 400 else 1))
        elif isinstance(header, tuple):
            given += header[1]
    passes = 1.0 + recipe.train.views if recipe.model.frozen else len(splits)
    disk = 5e8 + from_pixels * passes * _FEATURE_BYTES
    if not recipe.model.frozen:
        share = len(splits[0].train) / sum(map(len, splits[0].sets().values()))
        passes += 5 * len(splits) * share * recipe.train.epochs
        disk += from_pixels * scale.size**2 * _JPEG_BYTES_PER_PIXEL
    gflop = from_pixels * passes * backbone.gflop * area
    if recipe.model.pooling == "attention":
        steps = len(splits) * min(recipe.train.epochs, 3 * (recipe.train.patience or math.inf))
        gflop += steps * 0.005 * (from_pixels + given)
    return Costs(from_pixels + given, 40 + gflop / (_GFLOP_PER_SECOND * cores()), disk)


def require_memory(recipe: SettledRecipe, costs: Costs) -> None:
    """Refuse a batch that would get the process killed an hour into the run."""
    if recipe.model.frozen or recipe.model.backbone not in BACKBONES:
        return
    backbone, area = _backbone(recipe)
    available = psutil.virtual_memory().available / 2**20
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # a container's or a batch job's share
            available = min(available, int(Path("/sys/fs/cgroup", limit).read_text()) / 2**20)
    fits = int((available - _BASE_MEMORY_MB) / (backbone.training_mb * area))
    if (batch := min(recipe.batch_size, costs.tiles)) > max(fits, 2):
        needed = _BASE_MEMORY_MB + batch * backbone.training_mb * area
        raise InputError(
            f"A batch of {batch} tiles for {recipe.model.backbone} needs about "
            f"{needed / 1024:.0f} GB of memory, and {available / 1024:.0f} GB are free. Add "
            f"--set train.batch_size={2 ** int(math.log2(max(2, fits)))}, or use a GPU."
        )
