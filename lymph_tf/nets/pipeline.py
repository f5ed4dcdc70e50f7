"""The tf.data pipeline from TFRecord shards to batches."""

import heapq
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from lymph_tf.arrays import Array
from lymph_tf.nets.layers import Tensor
from lymph_tf.settings.schema import AugmentSettings
from lymph_tf.slides.colour.augment import augment as augment_tile
from lymph_tf.slides.tiles.shards import count_records

_LANES = 64  # files open at once
_SHUFFLE = 2048  # tiles held for shuffling, on top of the mixing of the lanes


def tile_dataset(
    shards: Sequence[str | os.PathLike[str]],
    labels: Sequence[int],
    batch_size: int = 32,
    *,
    weights: Sequence[float] | None = None,
    shares: Sequence[float] | None = None,
    augment: AugmentSettings | None = None,
    seed: int = 0,
    whole_batches: bool = True,
) -> tf.data.Dataset:
    """Read one shuffled epoch of tiles, mixing all shards in every batch.

    Args:
        shards: TFRecord files that `lymph-tf tile` wrote.
        labels: Each shard's class, as a number.
        batch_size: The number of tiles in a batch.
        weights: The weight of each shard's tiles in the loss; 1 by default.
        shares: The share of each shard's tiles to use; all by default.
        augment: How to vary the tiles; not at all by default.
        seed: Decides the order and the augmentation. Give another for each epoch.
        whole_batches: Whether to fill the last batch from the start. A batch of one would turn
            BatchNorm's weights to NaN.

    Returns:
        Batches of (uint8 RGB tiles, labels, weights).
    """
    random = np.random.default_rng(seed)
    paths = np.array([os.fspath(path) for path in shards])
    counts = np.array([count_records(path) for path in paths])
    used = counts if shares is None else np.ceil(counts * np.asarray(shares)).astype(int)
    steps = math.ceil(used.sum() / batch_size)
    if not used.sum():
        raise ValueError("the shards hold no tiles")
    lanes = _lanes(counts, random)
    # A lane's turns are spread over the whole epoch, so no class is left alone at its end.
    turns = random.permutation(np.repeat(np.arange(len(lanes)), [counts[n].sum() for n in lanes]))
    in_lane_order = np.concatenate(lanes)
    # For each turn, the place of its record among all the lanes' records laid end to end.
    place = np.argsort(np.argsort(turns, kind="stable"))
    shard = np.repeat(in_lane_order, counts[in_lane_order])[place]
    keep = np.concatenate([random.permutation(counts[n]) < used[n] for n in in_lane_order])[place]
    weight = np.ones(len(paths)) if weights is None else np.asarray(weights)
    facts = (keep, np.asarray(labels, np.int32)[shard], weight.astype(np.float32)[shard])
    records = tf.data.Dataset.choose_from_datasets(
        [tf.data.TFRecordDataset(paths[lane]) for lane in lanes],
        tf.data.Dataset.from_tensor_slices(turns),
    )
    tiles = tf.data.Dataset.zip(records, tf.data.Dataset.from_tensor_slices(facts))
    tiles = tiles.filter(lambda record, facts: facts[0]).shuffle(_SHUFFLE, seed)
    if whole_batches:
        tiles = tiles.repeat().take(steps * batch_size)

    def varied(number: Array, images: Array) -> Array:
        assert augment
        own = np.random.default_rng((seed, int(number)))
        return np.stack([augment_tile(image, augment, own) for image in images])

    def vary(number: Tensor, batch: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        images = tf.numpy_function(varied, [number, batch[0]], tf.uint8, stateful=False)
        return tf.ensure_shape(images, batch[0].shape), *batch[1:]

    batches = tiles.map(_decode, tf.data.AUTOTUNE).batch(batch_size, drop_remainder=whole_batches)
    if augment and augment != AugmentSettings():
        batches = batches.enumerate().map(vary, tf.data.AUTOTUNE)
    return batches.apply(tf.data.experimental.assert_cardinality(steps)).prefetch(2)


def _decode(record: Tensor, facts: tuple[Tensor, ...]) -> tuple[Any, ...]:
    jpeg = tf.io.parse_single_example(record, {"image": tf.io.FixedLenFeature([], tf.string)})
    return tf.io.decode_jpeg(jpeg["image"], 3, dct_method="INTEGER_ACCURATE"), *facts[1:]


def _lanes(counts: Array, random: np.random.Generator) -> list[list[int]]:
    """Shuffle the shards, and deal them into lanes of about the same length."""
    lanes: list[tuple[int, list[int]]] = [(0, []) for _ in range(_LANES)]
    for shard in random.permutation(np.flatnonzero(counts)):
        length, members = lanes[0]
        members.append(int(shard))
        heapq.heapreplace(lanes, (length + int(counts[shard]), members))
    return [members for _, members in lanes if members]
