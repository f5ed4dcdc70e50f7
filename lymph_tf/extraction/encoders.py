"""Gives a worker a running encoder, and exports a frozen one once for all later runs."""

import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.errors import InputError
from lymph_tf.jobs.pool import Jobs
from lymph_tf.jobs.worker import threads
from lymph_tf.jobs.workspace import DEVICE_VARIABLE, NO_GPU, Workspace, may_have_gpu
from lymph_tf.model.bundle import Net
from lymph_tf.settings.schema import ModelSettings
from lymph_tf.settings.settled import ScaledRecipe
from lymph_tf.slides.features import FeatureKind
from lymph_tf.store import keys
from lymph_tf.store.atomic import building
from lymph_tf.store.cache import Cache, key_of
from lymph_tf.store.weights import find_weights

_Item = TypeVar("_Item")
_WORTH_TUNING = 200  # tiles; for fewer, trying a graph's rewrite takes longer than it saves


class Encoder(Protocol):
    def stream(self, tiles: Iterable[Array]) -> Iterator[Array]:
        """Yield the tiles' features in order, a few rows at a time."""


def uses_gpu() -> bool:
    """Whether this process has a GPU. TensorFlow is loaded only if there may be one."""
    if not may_have_gpu():
        return False
    from lymph_tf.nets.inference import has_gpu

    return has_gpu()


def run_encoder(net: Net, tiles: int = 0) -> Encoder:
    """Start Keras on a GPU, and the export otherwise. `tiles` says about how many will come."""
    return _encoder(net, threads(), tiles >= _WORTH_TUNING)


@lru_cache(maxsize=3)  # a model's own encoder, plain and tuned, and its tile filter's
def _encoder(net: Net, streams: int, tuned: bool) -> Encoder:
    if uses_gpu():
        from lymph_tf.nets.inference import KerasEncoder

        return KerasEncoder(net.keras)
    if os.environ.get(DEVICE_VARIABLE) == "gpu":
        raise InputError(f"--device gpu: {NO_GPU}")
    from lymph_tf.runtime.tuning import open_graph

    memos = Cache.at().entry("tuning", keys.tuning(net.key)) if tuned else None
    return open_graph(net.graph, streams, memos)


def with_features(
    items: Iterable[_Item], tiles_of: Callable[[_Item], Sequence[Array]], encoder: Encoder
) -> Iterator[tuple[_Item, Array]]:
    """Yield each item with the features of its tiles, while later items keep the network busy."""
    waiting: deque[tuple[_Item, int]] = deque()

    def feed() -> Iterator[Array]:
        for item in items:
            tiles = tiles_of(item)
            waiting.append((item, len(tiles)))
            yield from tiles

    rows: list[Array] = []
    for row in chain.from_iterable(encoder.stream(feed())):
        rows.append(row)
        item, count = waiting[0]
        if len(rows) == count:
            waiting.popleft()
            yield item, np.array(rows)
            rows = []


def weights_key(weights: Path | None, cache: Cache) -> str:
    """Hash a checkpoint, with a transformer's config beside it."""
    files = [weights, weights.with_name("config.json")] if weights else []
    return key_of([cache.digest(path) for path in files if path.is_file()])


@dataclass(frozen=True)
class _Export:
    settings: ModelSettings
    tile_size: int
    weights: Path | None
    seed: int
    folder: Path


def frozen_encoder(recipe: ScaledRecipe, space: Workspace) -> tuple[Net, FeatureKind]:
    """Return the recipe's backbone as it is before any training, exporting it if need be."""
    # Without training there are no cohort statistics to scale the pixels by.
    settings = recipe.model.changed(input=recipe.model.input.replace("cohort", "pretrained"))
    weights, size, shared = find_weights(recipe.model), recipe.tile.size, Cache.at()
    start = weights_key(weights, shared) if weights else recipe.seed
    key = keys.encoder(settings, size, start)
    folder = shared.entry("encoders", key)
    if not folder.exists():
        task = _Export(settings, size, weights, recipe.seed, folder)
        Jobs(variables=space.jobs.variables).all(_export, [task], "Exporting the encoder")
    net = Net(folder / "encoder", key)
    return net, kind_of(net, recipe, json.loads((folder / "widths.json").read_text()))


def kind_of(net: Net, recipe: ScaledRecipe, widths: dict[str, int]) -> FeatureKind:
    """Describe the features that an exported encoder gives under a recipe."""
    variant = keys.feature_variant(net.key, recipe.tile)
    return FeatureKind(widths["width"], Path(recipe.model.backbone).name, variant, widths["early"])


def _export(task: _Export) -> None:
    from lymph_tf.nets.encoder import seeded_encoder
    from lymph_tf.nets.export import export_encoder

    model = seeded_encoder(task.settings, task.tile_size, task.weights, task.seed)
    with building(task.folder) as folder:
        (folder / "widths.json").write_text(json.dumps(export_encoder(model, folder / "encoder")))
