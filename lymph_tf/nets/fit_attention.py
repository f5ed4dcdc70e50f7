"""Trains attention pooling, one bag at a time."""

from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from lymph_tf.arrays import Array
from lymph_tf.cohort.examples import Example, class_weights
from lymph_tf.jobs.worker import in_threads
from lymph_tf.model.linear import standardiser
from lymph_tf.nets.attention import AttentionMIL
from lymph_tf.nets.epochs import Scores, make_optimizer, run_epochs
from lymph_tf.nets.layers import Tensor
from lymph_tf.settings.settled import SettledRecipe
from lymph_tf.slides.features import read_bag

_KEPT_BYTES = 512 * 2**20  # of bags held between epochs; the rest are read again
_SAMPLE_TILES = 20_000


def fit_attention(
    recipe: SettledRecipe,
    classes: int,
    train: Sequence[Example],
    validation: Sequence[Example],
    checkpoint: Path,
) -> tuple[AttentionMIL, list[Scores]]:
    keras.utils.set_random_seed(recipe.seed)
    settings = recipe.model.attention
    sample = np.concatenate([read_bag(e.files, 1 + _SAMPLE_TILES // len(train)) for e in train])
    model = AttentionMIL(
        classes,
        settings.projection,
        settings.width,
        settings.branches == "shared",
        settings.dropout,
    )
    model.build((None, None, sample.shape[1]))
    for variable, value in zip((model.centre, model.spread), standardiser(sample), strict=True):
        variable.assign(value)
    # Branches that start apart race, and the loser may never find the telling tiles.
    branches = model.attention.score.kernel
    branches.assign(tf.broadcast_to(branches[:, :1], branches.shape))
    model.classify.kernel.assign(0 * model.classify.kernel)
    optimizer = make_optimizer(model, recipe)
    optimizer.build(model.trainable_variables)
    # One signature for every bag size, so nothing is traced twice.
    signature = [
        tf.TensorSpec((None, sample.shape[1])),
        tf.TensorSpec((), tf.int32),
        tf.TensorSpec(()),
    ]

    def scores(logits: Tensor, label: Tensor, weight: Tensor) -> Tensor:
        loss = -tf.nn.log_softmax(logits)[label]
        right = tf.cast(tf.argmax(logits, output_type=tf.int32) == label, tf.float32)
        return weight * tf.stack([loss, right])

    def learn(bag: Tensor, label: Tensor, weight: Tensor) -> Tensor:
        with tf.GradientTape() as tape:
            if share := settings.instance_loss:
                logits, instance = model.logits_and_instance_loss(bag, label)
            else:
                logits, instance = model(bag[None], training=True)[0], 0.0
            result = scores(logits, label, weight)
            loss = (1 - share) * result[0] + share * weight * instance + sum(model.losses)
        variables = model.trainable_variables
        pairs = zip(tape.gradient(loss, variables), variables, strict=True)
        optimizer.apply_gradients([pair for pair in pairs if pair[0] is not None])
        return result

    steps = {
        "": tf.function(learn, signature, autograph=False),
        "validation_": tf.function(
            lambda bag, *rest: scores(model(bag[None])[0], *rest), signature
        ),
    }
    held: dict[tuple[Path, ...], Array] = {}
    room = _KEPT_BYTES

    def one_epoch(epoch: int) -> Scores:
        random = np.random.default_rng((recipe.seed, epoch))

        def read(choice: tuple[Example, int]) -> Array:
            nonlocal room
            example, view = choice
            files = (example.files, *example.views)[view]
            if files in held:
                return held[files]
            bag = read_bag(files, example.used(recipe.train.max_tiles_per_case), recipe.seed)
            if bag.nbytes < room:
                held[files], room = bag, room - bag.nbytes
            return bag

        result: Scores = {}
        for prefix, examples in (("", train), ("validation_", validation)):
            weights = class_weights(examples, recipe.train)
            order = [examples[number] for number in random.permutation(len(examples))]
            chosen = [(e, 0 if prefix else int(random.integers(1 + len(e.views)))) for e in order]
            loss, accuracy = np.mean(
                [
                    steps[prefix](bag, example.label, weights[example.label]).numpy()
                    for example, bag in zip(order, in_threads(read, chosen, ahead=1), strict=True)
                ],
                axis=0,
            )
            result |= {f"{prefix}loss": float(loss), f"{prefix}accuracy": float(accuracy)}
        return result

    return model, run_epochs(model, optimizer, one_epoch, recipe.train, checkpoint)
