"""Fine-tunes a tile classifier, on every visible GPU or on the CPU."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from lymph_tf.cohort.examples import Example, case_weights
from lymph_tf.errors import InputError
from lymph_tf.jobs.worker import tell
from lymph_tf.nets.classifier import linear_head
from lymph_tf.nets.encoder import build_encoder
from lymph_tf.nets.epochs import Scores, make_optimizer, require_finite, run_epochs
from lymph_tf.nets.pipeline import tile_dataset
from lymph_tf.nets.warm_start import fit_head, shrink_kernels
from lymph_tf.settings.backbones import BACKBONES, Normalisation
from lymph_tf.settings.settled import SettledRecipe

_STATISTICS_TILES = 8192  # enough to know a channel's mean within a grey level
_SETTLING_BATCHES = 20  # twice what BatchNorm's momentum of 0.9 remembers


class _Classifier(NamedTuple):
    encoder: keras.Model
    head: keras.Model
    whole: keras.Model


def fine_tune(
    recipe: SettledRecipe,
    classes: int,
    train: Sequence[Example],
    validation: Sequence[Example],
    weights: Path | None,
    checkpoint: Path,
    precision: str = "float32",
    strategy: tf.distribute.Strategy | None = None,
) -> tuple[keras.Model, keras.Model, list[Scores]]:
    """Train a backbone with a linear head, and return the two with the training curves.

    `precision` is a Keras dtype policy. The `strategy` is, by default, to use every GPU.
    """
    if strategy is None:
        several = len(tf.config.list_logical_devices("GPU")) > 1
        strategy = tf.distribute.MirroredStrategy() if several else tf.distribute.get_strategy()
    replicas = strategy.num_replicas_in_sync
    batch = batch_size(recipe.batch_size, sum(example.tiles for example in train), replicas)
    cohort = _pixel_statistics(recipe, train) if recipe.model.input == "cohort" else None
    build = partial(_build, recipe, classes, weights, cohort)
    # What is saved is float32, on one device. GPUs train a copy of it.
    saved = trained = build("float32")
    one_device_tiles = _dataset(recipe, train, batch // replicas, epoch=0)
    try:
        if not checkpoint.exists():
            if recipe.model.backbone in BACKBONES:
                shrink_kernels(saved.encoder)
            _settle_batch_norm(saved.encoder, one_device_tiles)
            fit_head(saved.encoder, saved.head, one_device_tiles)
        with strategy.scope():
            if precision != "float32" or replicas > 1:
                trained = build(precision)
                trained.whole.set_weights(saved.whole.get_weights())
            compile_classifier(trained.whole, recipe, math.ceil(len(one_device_tiles) / replicas))
        validation_tiles = _dataset(recipe, validation, batch // replicas, epoch=None)
        history = _train(trained.whole, recipe, train, batch, validation_tiles, checkpoint)
    except tf.errors.ResourceExhaustedError as error:
        raise InputError(
            f"A batch of {batch} does not fit in memory. Lower train.batch_size."
        ) from error
    saved.whole.set_weights(trained.whole.get_weights())
    if recipe.train.keep == "last":
        _settle_batch_norm(saved.encoder, one_device_tiles)
    return saved.encoder, saved.head, history


def _build(
    recipe: SettledRecipe,
    classes: int,
    weights: Path | None,
    cohort: Normalisation | None,
    policy: str,
) -> _Classifier:
    keras.utils.set_random_seed(recipe.seed)
    keras.config.set_dtype_policy(policy)
    try:
        encoder = build_encoder(recipe.model, recipe.tile.scale.size, weights, cohort)
        known = BACKBONES.get(recipe.model.backbone)
        head = linear_head(encoder.output_shape[1], classes, known.dropout if known else 0)
        # Built under the policy too: `compile` scales the loss only if this model is float16.
        return _Classifier(encoder, head, keras.Model(encoder.input, head(encoder.output)))
    finally:
        keras.config.set_dtype_policy("float32")


def _train(
    model: keras.Model,
    recipe: SettledRecipe,
    train: Sequence[Example],
    batch: int,
    validation_tiles: tf.data.Dataset,
    checkpoint: Path,
) -> list[Scores]:
    logits_of = tf.function(lambda tiles: model(tiles, training=False), reduce_retracing=True)

    def one_epoch(epoch: int) -> Scores:
        tiles = _dataset(recipe, train, batch, epoch)

        def after_step(step: int, logs: Scores) -> None:
            require_finite(logs["loss"], epoch)
            tell((epoch + (step + 1) / len(tiles)) / recipe.train.epochs)

        watch = keras.callbacks.LambdaCallback(on_train_batch_end=after_step)
        logs = model.fit(tiles, verbose=0, shuffle=False, callbacks=[watch]).history
        loss = right = total = 0.0
        for images, labels, weights in validation_tiles.as_numpy_iterator():
            logits = logits_of(tf.cast(images, tf.float32))
            loss += weights @ tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits).numpy()
            right += weights @ (logits.numpy().argmax(axis=1) == labels)
            total += weights.sum()
        return {
            "loss": logs["entropy"][0],
            "accuracy": logs["accuracy"][0],
            "validation_loss": float(loss / total),
            "validation_accuracy": float(right / total),
        }

    return run_epochs(model, model.optimizer, one_epoch, recipe.train, checkpoint)


def batch_size(wanted: int, tiles: int, replicas: int) -> int:
    """Round a batch so that every replica gets the same number of tiles, and never just one."""
    return max(2, min(wanted, tiles) // replicas) * replicas


def compile_classifier(model: keras.Model, recipe: SettledRecipe, steps_per_epoch: int) -> None:
    """Give a model the recipe's loss and optimiser, ready to be restored from a checkpoint."""
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    # Keras's own loss includes the L2 penalty, which would dwarf the curve.
    metrics = ["accuracy", keras.metrics.SparseCategoricalCrossentropy("entropy", from_logits=True)]
    optimizer = make_optimizer(model, recipe, steps_per_epoch)
    model.compile(optimizer, loss, weighted_metrics=metrics, jit_compile=False)
    model.optimizer.build(model.trainable_variables)


def _dataset(
    recipe: SettledRecipe, examples: Sequence[Example], batch: int, epoch: int | None
) -> tf.data.Dataset:
    """`epoch` is None for validation, which sees each tile once and unchanged."""
    cap = recipe.train.max_tiles_per_case
    shards = [
        (path, example.label, weight, example.used(cap) / example.tiles)
        for example, weight in zip(examples, case_weights(examples, recipe.train), strict=True)
        for path in example.files
    ]
    paths, labels, weights, shares = zip(*shards, strict=True)
    return tile_dataset(
        paths,
        labels,
        batch,
        weights=weights,
        shares=shares,
        augment=None if epoch is None else recipe.train.augment,
        seed=recipe.seed * 1_000_003 + (epoch or 0),
        whole_batches=epoch is not None,
    )


def _pixel_statistics(recipe: SettledRecipe, train: Sequence[Example]) -> Normalisation:
    sums = np.zeros((3, 3))
    for images, _, _ in _dataset(recipe, train, 64, None).take(_STATISTICS_TILES // 64):
        pixels = images.numpy()[:, ::2, ::2].reshape(-1, 3) / 255
        sums += [[len(pixels)] * 3, pixels.sum(axis=0), np.square(pixels).sum(axis=0)]
    mean, square = sums[1:] / sums[0]
    deviation = np.sqrt(np.maximum(square - mean**2, 1e-4))
    return Normalisation(tuple(mean.tolist()), tuple(deviation.tolist()))


def _settle_batch_norm(encoder: keras.Model, tiles: tf.data.Dataset) -> None:
    """Measure the moving averages afresh: they take tens of steps to forget what came before."""
    norms = [
        layer
        for layer in encoder.layers
        if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable
    ]
    if not norms:
        return
    averages = [(n.momentum, v) for n in norms for v in (n.moving_mean, n.moving_variance)]
    for _, variable in averages:
        variable.assign(tf.zeros_like(variable))
    forward = tf.function(lambda images: encoder(tf.cast(images, tf.float32), training=True))
    steps = 0
    for images, _, _ in tiles.take(_SETTLING_BATCHES):
        forward(images)
        steps += 1
    for momentum, variable in averages:
        variable.assign(variable / (1 - momentum**steps))
