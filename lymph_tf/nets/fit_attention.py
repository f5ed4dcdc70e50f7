"""Trains attention pooling, one bag at a time."""

from collections.abc import Callable, Sequence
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

_HELD_BYTES = 512 * 2**20  # of bags held between epochs; the rest are read again
_SAMPLE_TILES = 20_000  # give each feature's mean within 1% of its spread

Step = Callable[[Array, int, float], Tensor]  # a bag, its label and its weight: loss and accuracy


def fit_attention(
    recipe: SettledRecipe,
    classes: int,
    train: Sequence[Example],
    validation: Sequence[Example],
    checkpoint: Path,
) -> tuple[AttentionMIL, list[Scores]]:
    """Train an attention head on feature files, and return it with the training curves."""
    keras.utils.set_random_seed(recipe.seed)
    model = _untrained(recipe, classes, train)
    optimizer = make_optimizer(model, recipe, len(train))
    optimizer.build(model.trainable_variables)
    learn, validate = _steps(model, optimizer, recipe.model.attention.instance_loss)
    bags = _Bags(recipe)

    def run(step: Step, order: list[Example], files: list[tuple[Path, ...]]) -> list[float]:
        weights = class_weights(order, recipe.train)
        read = in_threads(bags.read, list(zip(order, files, strict=True)), ahead=1)
        results = [
            step(bag, example.label, weights[example.label]).numpy()
            for example, bag in zip(order, read, strict=True)
        ]
        return [float(mean) for mean in np.mean(results, axis=0)]

    def one_epoch(epoch: int) -> Scores:
        random = np.random.default_rng((recipe.seed, epoch))
        order = [train[number] for number in random.permutation(len(train))]
        loss, accuracy = run(learn, order, [_any_view(example, random) for example in order])
        order = [validation[number] for number in random.permutation(len(validation))]
        validation_loss, validation_accuracy = run(validate, order, [e.files for e in order])
        return {
            "loss": loss,
            "accuracy": accuracy,
            "validation_loss": validation_loss,
            "validation_accuracy": validation_accuracy,
        }

    return model, run_epochs(model, optimizer, one_epoch, recipe.train, checkpoint)


def _untrained(recipe: SettledRecipe, classes: int, train: Sequence[Example]) -> AttentionMIL:
    """Build the head, with its input standardised by a sample of the training tiles."""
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
    model.instance.trainable = settings.instance_loss > 0
    centre, spread = standardiser(sample)
    model.centre.assign(centre)
    model.spread.assign(spread)
    # Branches that start apart race, and the loser may never find the telling tiles.
    branches = model.attention.score.kernel
    branches.assign(tf.broadcast_to(branches[:, :1], branches.shape))
    model.classify.kernel.assign(tf.zeros_like(model.classify.kernel))
    return model


def _steps(
    model: AttentionMIL, optimizer: keras.Optimizer, instance_share: float
) -> tuple[Step, Step]:
    """Compile the step that learns from a bag, and the one that only scores it."""

    def loss_and_accuracy(logits: Tensor, label: Tensor, weight: Tensor) -> Tensor:
        loss = -tf.nn.log_softmax(logits)[label]
        right = tf.cast(tf.argmax(logits, output_type=tf.int32) == label, tf.float32)
        return weight * tf.stack([loss, right])

    def learn(bag: Tensor, label: Tensor, weight: Tensor) -> Tensor:
        with tf.GradientTape() as tape:
            if instance_share > 0:
                logits, instance_loss = model.logits_and_instance_loss(bag, label)
            else:
                logits, instance_loss = model(bag[None], training=True)[0], 0.0
            result = loss_and_accuracy(logits, label, weight)
            loss = (1 - instance_share) * result[0] + instance_share * weight * instance_loss
            loss += sum(model.losses)
        variables = model.trainable_variables
        optimizer.apply(tape.gradient(loss, variables), variables)
        return result

    def validate(bag: Tensor, label: Tensor, weight: Tensor) -> Tensor:
        return loss_and_accuracy(model(bag[None])[0], label, weight)

    # One signature for every bag size, so nothing is traced twice.
    bag = tf.TensorSpec((None, model.centre.shape[0]))
    signature = [bag, tf.TensorSpec((), tf.int32), tf.TensorSpec(())]
    return tf.function(learn, signature, autograph=False), tf.function(validate, signature)


def _any_view(example: Example, random: np.random.Generator) -> tuple[Path, ...]:
    """Draw the files of the case as it is, or of one of its augmented views."""
    views = (example.files, *example.views)
    return views[int(random.integers(len(views)))]


class _Bags:
    """Reads bags, and holds as many as fit for the next epoch."""

    def __init__(self, recipe: SettledRecipe) -> None:
        self._recipe = recipe
        self._held: dict[tuple[Path, ...], Array] = {}
        self._room = _HELD_BYTES

    def read(self, choice: tuple[Example, tuple[Path, ...]]) -> Array:
        example, files = choice
        if files in self._held:
            return self._held[files]
        most = example.used(self._recipe.train.max_tiles_per_case)
        bag = read_bag(files, most, self._recipe.seed)
        if bag.nbytes < self._room:
            self._held[files] = bag
            self._room -= bag.nbytes
        return bag
