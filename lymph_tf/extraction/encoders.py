"""Gives a worker a running network, and exports a frozen encoder once for all later runs."""

import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from lymph_tf.slides.features import FeatureKind, read_chunks
from lymph_tf.store.atomic import building
from lymph_tf.store.cache import Cache, key_of
from lymph_tf.store.weights import find_weights

_T = TypeVar("_T")
_VERSION = 1
_WORTH_TUNING = 200  # tiles


class Encoder(Protocol):
    def stream(self, tiles: Iterable[Array]) -> Iterator[Array]: ...


def run_encoder(net: Net, tiles: int = 0) -> Encoder:
    """Keras on a GPU, and the export otherwise. `tiles` says about how many will come."""
    return _encoder(net, threads(), tiles >= _WORTH_TUNING)


@lru_cache(maxsize=3)
def _encoder(net: Net, streams: int, tuned: bool) -> Encoder:
    if may_have_gpu():
        from lymph_tf.nets.inference import KerasEncoder, has_gpu

        if has_gpu():
            return KerasEncoder(net.keras)
    if os.environ.get(DEVICE_VARIABLE) == "gpu":
        raise InputError(f"--device gpu: {NO_GPU}")
    from lymph_tf.runtime.tuning import open_graph

    return open_graph(net.graph, streams, Cache.at().entry("tuning", net.key) if tuned else None)


@lru_cache(maxsize=8)
def run_head(net: Net) -> Callable[[Array], Array]:
    from lymph_tf.runtime.graph import Graph, core

    return Graph(core().read_model(net.graph))


def head_outputs(net: Net, files: Iterable[Path]) -> Array:
    return np.concatenate([run_head(net)(chunk) for path in files for chunk in read_chunks(path)])


def paired(
    items: Iterable[_T], tiles_of: Callable[[_T], Sequence[Array]], encoder: Encoder
) -> Iterator[tuple[_T, Array]]:
    """Each item with the features of its tiles, while later items keep the network busy."""
    waiting: deque[tuple[_T, int]] = deque()

    def feed() -> Iterator[Array]:
        for item in items:
            tiles = tiles_of(item)
            waiting.append((item, len(tiles)))
            yield from tiles

    rows: list[Array] = []
    for row in chain.from_iterable(encoder.stream(feed())):
        rows.append(row)
        if len(rows) == waiting[0][1]:
            yield waiting.popleft()[0], np.array(rows)
            rows = []


def weights_key(weights: Path | None, cache: Cache) -> str:
    """Covers a transformer's config too."""
    files = [weights, weights.with_name("config.json")] if weights else []
    return key_of([cache.digest(path) for path in files if path.is_file()])


def frozen_encoder(recipe: ScaledRecipe, space: Workspace) -> tuple[Net, FeatureKind]:
    """The recipe's backbone as it is before any training."""
    model = recipe.model
    weights, size = find_weights(model), recipe.tile.scale.size
    # Heads do not shape the features, and weights count by content wherever they are kept.
    settings = model.changed(
        input=model.input.replace("cohort", "pretrained"),
        frozen=True,
        pooling="vote",
        attention=ModelSettings().attention,
    )
    named = settings.changed(weights="", backbone=Path(model.backbone).name)
    start = weights_key(weights, Cache.at()) if weights else recipe.seed
    folder = Cache.at().entry("encoders", _VERSION, named, size, start)
    if not folder.exists():
        jobs = Jobs(variables=space.jobs.variables)
        jobs.all(_export, [(settings, size, weights, recipe.seed, folder)], "Exporting the encoder")
    net = Net(folder / "encoder", folder.name)
    return net, kind_of(net, recipe, json.loads((folder / "widths.json").read_text()))


def kind_of(net: Net, recipe: ScaledRecipe, widths: dict[str, int]) -> FeatureKind:
    tile = recipe.tile
    variant = key_of(net.key, tile.scale, tile.colour, tile.stain, tile.stain_target)[:8]
    return FeatureKind(widths["width"], Path(recipe.model.backbone).name, variant, widths["early"])


def _export(task: tuple[ModelSettings, int, Path | None, int, Path]) -> None:
    from lymph_tf.nets.encoder import seeded_encoder
    from lymph_tf.nets.export import export_encoder

    settings, size, weights, seed, folder = task
    model = seeded_encoder(settings, size, weights, seed)
    with building(folder) as partial:
        (partial / "widths.json").write_text(json.dumps(export_encoder(model, partial / "encoder")))
