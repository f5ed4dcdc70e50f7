"""Gives a worker a running encoder, and exports a frozen one once for all later runs."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.errors import InputError
from lymph_tf.jobs.gpus import may_have_gpu
from lymph_tf.jobs.limits import free_memory
from lymph_tf.jobs.pool import Jobs
from lymph_tf.jobs.process import stop_idle
from lymph_tf.jobs.worker import threads
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Net
from lymph_tf.settings.encoders import is_transformer
from lymph_tf.settings.memory import exporting_memory, running_memory
from lymph_tf.settings.schema import ModelSettings
from lymph_tf.settings.settled import ScaledRecipe
from lymph_tf.slides.features import FeatureKind
from lymph_tf.store import keys
from lymph_tf.store.atomic import building
from lymph_tf.store.cache import Cache, key_of
from lymph_tf.store.layouts import CONFIG, PREPROCESSOR
from lymph_tf.store.weights import find_weights, transformer_shape

_Item = TypeVar("_Item")
_WORTH_TUNING = 200  # tiles; for fewer, trying a graph's rewrite takes longer than it saves
_LARGE_BYTES = 300e6  # of weights: more than any convolutional backbone's


class Encoder(Protocol):
    def stream(self, tiles: Iterable[Array]) -> Iterator[Array]:
        """Yield the tiles' features in order, a few rows at a time."""


def uses_gpu() -> bool:
    """Whether this process has a GPU. TensorFlow is loaded only if there may be one."""
    if not may_have_gpu():
        return False
    from lymph_tf.nets.inference import has_gpu

    return has_gpu()


def worker_memory(*nets: Net | None) -> int:
    """Have these encoders ready, and return the bytes that a worker needs; 0 if there is none."""
    sizes = [_weight_bytes(restored(net)) for net in nets if net]
    return running_memory(sum(sizes)) if sizes else 0


def restored(net: Net) -> Net:
    """Export an encoder again from its published weights, if its bundle leaves them out."""
    if net.left_out and not net.stem.parent.exists():
        settings, weights = net.left_out.find()
        task = _Export(settings, net.left_out.tile_size, weights, 0, net.stem.parent)
        _run_export(task, Jobs(device="cpu"))
    return net


def _weight_bytes(net: Net) -> int:
    return net.stem.with_suffix(".bin").stat().st_size


def _is_large(net: Net) -> bool:
    return _weight_bytes(net) > _LARGE_BYTES


def run_encoder(net: Net, tiles: int = 0) -> Encoder:
    """Start Keras on a GPU, and the export otherwise. `tiles` says about how many will come."""
    return _encoder(restored(net), threads(), tiles >= _WORTH_TUNING and not _is_large(net))


@lru_cache(maxsize=3)  # a model's own encoder, plain and tuned, and its tile filter's
def _encoder(net: Net, streams: int, tuned: bool) -> Encoder:
    if _is_large(net):
        _encoder.cache_clear()  # the workers were counted for one copy each
    if uses_gpu():
        from lymph_tf.nets.inference import KerasEncoder

        return KerasEncoder(net.keras)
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
    """Hash a checkpoint, with a transformer's configs beside it."""
    files = [weights, *map(weights.with_name, (CONFIG, PREPROCESSOR))] if weights else []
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
    task = _frozen_export(recipe)
    if not task.folder.exists():
        _run_export(task, space.jobs.here())
    net = Net(task.folder / "encoder", task.folder.name)
    return net, kind_of(net, recipe, json.loads((task.folder / "widths.json").read_text()))


def is_exported(recipe: ScaledRecipe) -> bool:
    """Say whether an earlier run has exported the recipe's frozen encoder."""
    return _frozen_export(recipe).folder.exists()


def _frozen_export(recipe: ScaledRecipe) -> _Export:
    # Without training there are no cohort statistics to scale the pixels by.
    settings = recipe.model.changed(input=recipe.model.input.replace("cohort", "pretrained"))
    weights, size, shared = find_weights(recipe.model), recipe.tile.size, Cache.at()
    start = weights_key(weights, shared) if weights else recipe.seed
    if is_transformer(settings.backbone):
        start = key_of(start, asdict(transformer_shape(settings, weights)))
    folder = shared.entry("encoders", keys.encoder(settings, size, start))
    return _Export(settings, size, weights, recipe.seed, folder)


def require_room_to_export(backbone: str, weight_bytes: float) -> None:
    """Refuse an export that would get its process killed."""
    needed, free = exporting_memory(weight_bytes), free_memory()
    if needed > free:
        raise InputError(
            f"Preparing {backbone} needs about {needed / 1e9:.1f} GB of memory, once, and "
            f"{free / 1e9:.1f} GB are free. Ask for more, or choose a smaller model.backbone."
        )


def _run_export(task: _Export, jobs: Jobs) -> None:
    weight_bytes = 0
    if is_transformer(task.settings.backbone):
        weight_bytes = transformer_shape(task.settings, task.weights).weight_bytes
    if weight_bytes > _LARGE_BYTES:
        stop_idle()
        require_room_to_export(task.settings.backbone, weight_bytes)
    jobs.all(_export, [task], "Exporting the encoder")
    if weight_bytes > _LARGE_BYTES:
        stop_idle()  # that worker would keep the memory that the next ones need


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
