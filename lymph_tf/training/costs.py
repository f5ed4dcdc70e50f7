"""Rough time, disk and memory for a plan, from file headers alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lymph_tf.cohort.cases import Case
from lymph_tf.errors import InputError
from lymph_tf.extraction.encoders import is_exported, require_room_to_export
from lymph_tf.extraction.headers import FeatureHeader, Header
from lymph_tf.jobs.limits import cores, free_memory
from lymph_tf.settings.backbones import BACKBONES
from lymph_tf.settings.encoders import is_transformer
from lymph_tf.settings.settled import Scale, SettledRecipe
from lymph_tf.slides.source import Extent, Source
from lymph_tf.store.weights import find_weights, transformer_shape
from lymph_tf.training.sampling import Sampling
from lymph_tf.training.splitting import Splitting

_TISSUE_SHARE = 0.5  # of a whole slide
_SMALL_IMAGE_TILES = 400  # an image with no more is taken to be all tissue
_AVX2_GFLOPS, _AVX512_GFLOPS = 70, 140  # on one core, as measured in `embed`
_PASSES_PER_STEP = 5  # a training step costs as much as this many forward passes
_ATTENTION_GFLOP = 0.005  # for each tile and epoch
# Seconds on one core, fitted to the trainings of `make bench`.
_START_SECONDS, _ENCODER_SECONDS = 6, 10  # the workers and the report; preparing an encoder
_ROW_SECONDS, _FIT_SECONDS, _FIT_SECONDS_PER_CASE = 0.006, 1.0, 0.001
_SLIDE_SECONDS, _TILE_SECONDS = 1.2, 0.001  # finding a slide's tissue; reading and filtering a tile
_START_BYTES = 5e8  # an exported encoder and the bundle
_JPEG_BYTES_PER_PIXEL = 0.8
_USUAL_FEATURES = 1500  # for each tile, with the early ones, from a convolutional backbone
_BASE_MEMORY_MB = 2000  # TensorFlow with a network and its input pipeline
_UNLISTED_GFLOP = 35  # a user's own .keras encoder is taken for a ViT-B
_TRAINING_COPIES = 5  # of the weights: their own, the gradient, Adam's two, and the best epoch's
_KEPT_PER_TOKEN = 24  # values of a transformer's width that each block keeps for its gradient


@dataclass(frozen=True)
class NetworkCosts:
    """What one tile asks of a backbone."""

    gflop: float = 0
    features: int = 0
    training_mb: float = 0  # 0 if it is not known
    weight_bytes: float = 0  # of a transformer; the others' are too small to matter


@dataclass(frozen=True)
class Costs:
    tiles: int
    seconds: float
    disk_bytes: float
    network: NetworkCosts

    def __str__(self) -> str:
        minutes = math.ceil(self.seconds / 60)
        time = f"{minutes} min" if minutes < 120 else f"{minutes / 60:.0f} h"
        if minutes <= 2:
            time = f"{round(self.seconds, -1):.0f} s"
        return f"about {time} on {cores()} CPU cores, and {self.disk_bytes / 1e9:.1f} GB of disk"


def estimate(
    recipe: SettledRecipe,
    cases: Sequence[Case],
    headers: Mapping[Source, Header],
    splitting: Splitting,
    sampling: Sampling,
) -> Costs:
    """Estimate what a training will take on this machine's CPU."""
    scale, settings, splits = recipe.tile.scale, recipe.train, splitting.splits
    from_pixels = read = 0
    for case in cases:
        own = [headers[source] for source in case.sources]
        tiles = sum(_likely_tiles(header, scale) for header in own if isinstance(header, Extent))
        from_pixels += tiles
        read += min(tiles, sampling.likely_size) if case.id in sampling.cases else tiles
    given = sum(header.tiles for header in headers.values() if isinstance(header, FeatureHeader))
    network = _network_costs(recipe) if from_pixels else NetworkCosts()
    passes = 1.0 + settings.views if recipe.model.frozen else len(splits)
    disk = _START_BYTES + 4 * network.weight_bytes + read * passes * 4 * network.features
    if not recipe.model.frozen:
        share = len(splits[0].train) / sum(map(len, splits[0].sets().values()))
        passes += _PASSES_PER_STEP * len(splits) * share * settings.epochs
        disk += read * scale.size**2 * _JPEG_BYTES_PER_PIXEL
    gflop, fits = read * passes * network.gflop, len(splits) + len(splitting.patient_splits)
    if not recipe.model.classifies_tiles:
        epochs = min(settings.epochs, 3 * (settings.patience or math.inf))
        gflop += fits * epochs * _ATTENTION_GFLOP * (read + given)
    work = gflop / _gflop_per_second() + _reading_seconds(list(headers.values()), read, scale)
    work += (fits + 1) * (_FIT_SECONDS + len(cases) * _FIT_SECONDS_PER_CASE)
    start = _START_SECONDS + (_ENCODER_SECONDS if from_pixels else 0)
    return Costs(from_pixels + given, start + work / cores(), disk, network)


def _reading_seconds(headers: Sequence[Header], tiles: int, scale: Scale) -> float:
    slides = sum(isinstance(own, Extent) and _is_whole_slide(own, scale) for own in headers)
    return len(headers) * _ROW_SECONDS + slides * _SLIDE_SECONDS + tiles * _TILE_SECONDS


def _is_whole_slide(extent: Extent, scale: Scale) -> bool:
    return extent.grid_tiles(scale) > _SMALL_IMAGE_TILES * extent.files


def _likely_tiles(extent: Extent, scale: Scale) -> int:
    tiles = extent.grid_tiles(scale)
    return int(tiles * _TISSUE_SHARE) if _is_whole_slide(extent, scale) else tiles


def _gflop_per_second() -> float:
    """Return what one core makes of a network. It is not timed, so that a plan can be repeated."""
    listing = Path("/proc/cpuinfo")
    return _AVX512_GFLOPS if listing.exists() and "avx512f" in listing.read_text() else _AVX2_GFLOPS


def _network_costs(recipe: SettledRecipe) -> NetworkCosts:
    model = recipe.model
    if known := BACKBONES.get(model.backbone):
        side = model.input_size
        if side == "auto":
            side = known.input_size or recipe.tile.size
        area = (side / 224) ** 2
        return NetworkCosts(known.gflop * area, _USUAL_FEATURES, known.training_mb * area)
    if not is_transformer(model.backbone):
        return NetworkCosts(_UNLISTED_GFLOP, _USUAL_FEATURES)
    shape = transformer_shape(model, find_weights(model))
    tokens = shape.prefix + shape.grid**2
    kept = shape.depth * tokens * (_KEPT_PER_TOKEN * shape.width + 2 * shape.heads * tokens)
    early = 2 * shape.width
    return NetworkCosts(shape.gflop, shape.features + early, 4 * kept / 2**20, shape.weight_bytes)


def require_memory(recipe: SettledRecipe, costs: Costs) -> None:
    """Refuse a network or a batch that would get the process killed an hour into the run."""
    network, backbone = costs.network, recipe.model.backbone
    if network.weight_bytes and not (recipe.model.frozen and is_exported(recipe)):
        require_room_to_export(backbone, network.weight_bytes)
    if recipe.model.frozen or not network.training_mb:
        return
    available = free_memory() / 2**20
    base = _BASE_MEMORY_MB + _TRAINING_COPIES * network.weight_bytes / 2**20
    largest = max(2, int((available - base) / network.training_mb))
    if (batch := min(recipe.batch_size, costs.tiles)) > largest:
        raise InputError(
            f"A batch of {batch} tiles for {backbone} needs about "
            f"{(base + batch * network.training_mb) / 1024:.0f} GB of memory, and "
            f"{available / 1024:.0f} GB are free. Add "
            f"--set train.batch_size={2 ** int(math.log2(largest))}, or use a GPU."
        )
