"""Runs an encoder through Keras, which is the fast path on a GPU."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from lymph_tf.arrays import Array
from lymph_tf.errors import InputError
from lymph_tf.nets.checkpoint import open_keras
from lymph_tf.nets.layers import with_early_features

_BATCH = 64  # tiles; enough to fill a GPU, and halved for as long as they do not fit
_TOO_LARGE = (
    "The encoder does not fit in the GPU's memory, even with one tile. Stop whatever else is "
    "using the GPU, choose a smaller model.backbone, or use --device cpu."
)


def has_gpu() -> bool:
    """Whether TensorFlow can use a GPU."""
    return bool(tf.config.list_physical_devices("GPU"))


def gpu_name() -> str:
    """Return the first GPU's model name."""
    details = tf.config.experimental.get_device_details(tf.config.list_physical_devices("GPU")[0])
    return str(details.get("device_name", "GPU"))


def use_whole_float32() -> None:
    """Turn off recent GPUs' TensorFloat-32, whose ten bits cannot match a CPU within 1e-4."""
    tf.config.experimental.enable_tensor_float_32_execution(False)


class KerasEncoder:
    """An encoder's `.keras` file, run on whatever device TensorFlow has."""

    def __init__(self, path: Path, batch: int = _BATCH) -> None:
        use_whole_float32()
        model, self._batch = with_early_features(open_keras(path)), batch
        self._forward = tf.function(
            lambda tiles: model(tf.cast(tiles, tf.float32), training=False),
            [tf.TensorSpec(model.input_shape, tf.uint8)],
        )

    def stream(self, tiles: Iterable[Array]) -> Iterator[Array]:
        remaining = iter(tiles)
        while batch := list(itertools.islice(remaining, self._batch)):
            yield from self._within_memory(np.stack(batch))

    def _within_memory(self, tiles: Array) -> Iterator[Array]:
        while len(tiles):
            part = tiles[: self._batch]
            try:
                features = self._forward(part).numpy()
            except tf.errors.ResourceExhaustedError as error:
                if len(part) == 1:
                    raise InputError(_TOO_LARGE) from error
                self._batch = len(part) // 2
            else:
                yield features
                tiles = tiles[len(part) :]
