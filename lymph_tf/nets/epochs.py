"""The epoch loop that fine-tuning and attention share: resuming, early stopping, the best model."""

import importlib.util
import json
import math
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from lymph_tf.errors import InputError
from lymph_tf.jobs.worker import tell
from lymph_tf.settings.schema import Recipe, TrainSettings
from lymph_tf.store.atomic import writing

Scores = dict[str, float]  # loss, accuracy, validation_loss and validation_accuracy
TENSORBOARD = "tensorboard"  # the folder of the logs, beside the checkpoint
_WARM_UP = 0.1  # of all steps: Adam's first ones are large, and would undo the pretraining


def make_optimizer(model: keras.Model, recipe: Recipe, steps_per_epoch: int) -> keras.Optimizer:
    """Build the recipe's optimiser. For SGD and Adam, put its L2 penalty on the model's kernels."""
    settings, rate = recipe.train, recipe.learning_rate
    if settings.schedule == "cosine":
        steps = settings.epochs * steps_per_epoch
        warm_up = int(_WARM_UP * steps)
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, steps - warm_up, warmup_target=rate, warmup_steps=warm_up
        )
    if settings.optimizer == "adamw":
        return keras.optimizers.AdamW(rate, settings.weight_decay, beta_1=settings.momentum)
    for weight in model.trainable_weights:
        if settings.weight_decay and weight.name == "kernel":
            weight.regularizer = keras.regularizers.L2(settings.weight_decay / 2)
    if settings.optimizer == "adam":
        return keras.optimizers.Adam(rate, beta_1=settings.momentum)
    return keras.optimizers.SGD(rate, settings.momentum)


def require_finite(loss: float, epoch: int) -> None:
    """Stop a training whose loss has overflowed."""
    if not math.isfinite(loss):
        raise InputError(
            f"The loss is not finite in epoch {epoch + 1}, so training stopped. "
            "Lower train.learning_rate."
        )


def best_epoch(history: list[Scores], settings: TrainSettings) -> int:
    """Find the epoch, counted from 0, that did best on the validation cases."""

    def merit(epoch: int) -> tuple[float, ...]:
        scores = history[epoch]
        if settings.keep == "best_accuracy":
            return scores["validation_accuracy"], -scores["validation_loss"]
        return (-scores["validation_loss"],)

    return max(range(len(history)), key=merit)


def kept_epoch(history: list[Scores], settings: TrainSettings) -> int:
    """Find the epoch, counted from 0, whose weights the model ends with."""
    if settings.keep == "last":
        return len(history) - 1
    return best_epoch(history, settings)


def _out_of_patience(history: list[Scores], settings: TrainSettings) -> bool:
    if not history or settings.patience is None:
        return False
    return len(history) - best_epoch(history, settings) > settings.patience


def _log_to_tensorboard(folder: Path, epoch: int, scores: Scores) -> None:
    """Write an epoch's scores as Keras's own callback names them, if TensorBoard is installed."""
    if not importlib.util.find_spec("tensorboard"):
        return
    for part, prefix in (("train", ""), ("validation", "validation_")):
        with tempfile.TemporaryDirectory() as scratch:
            writer = tf.summary.create_file_writer(scratch)
            with writer.as_default(step=epoch + 1):
                for name in ("loss", "accuracy"):
                    tf.summary.scalar(f"epoch_{name}", scores[prefix + name])
            writer.close()
            # TensorFlow's own name for the file would put this machine's name into the run.
            (folder / part).mkdir(parents=True, exist_ok=True)
            (events,) = Path(scratch).iterdir()
            shutil.copyfile(events, folder / part / f"events.out.tfevents.epoch-{epoch + 1:05}")


def run_epochs(
    model: keras.Model,
    optimizer: keras.Optimizer,
    one_epoch: Callable[[int], Scores],
    settings: TrainSettings,
    checkpoint: Path,
) -> list[Scores]:
    """Train from `checkpoint` on, and leave the kept epoch's weights in `model`.

    The optimiser must be built, so that its state can be restored.
    """
    state = [*model.variables, *optimizer.variables]
    history: list[Scores] = []
    kept = model.get_weights()
    if checkpoint.exists():
        with np.load(checkpoint) as saved:
            history = json.loads(str(saved["history"]))
            arrays = [saved[f"arr_{number}"] for number in range(len(state) + len(kept))]
        for variable, value in zip(state, arrays, strict=False):
            variable.assign(value)
        kept = arrays[len(state) :]
    for epoch in range(len(history), settings.epochs):
        if _out_of_patience(history, settings):
            break
        scores = one_epoch(epoch)
        history.append(scores)
        require_finite(scores["loss"] + scores["validation_loss"], epoch)
        if kept_epoch(history, settings) == epoch:
            kept = model.get_weights()
        _log_to_tensorboard(checkpoint.with_name(TENSORBOARD), epoch, scores)
        with writing(checkpoint) as partial, partial.open("wb") as file:
            np.savez(file, *(v.numpy() for v in state), *kept, history=json.dumps(history))
        tell((epoch + 1) / settings.epochs, f"epoch {epoch + 1}, loss {scores['loss']:.3f}")
    model.set_weights(kept)
    return history
