"""Linear heads, and a bundle's networks as Keras models."""

import os
from collections.abc import Callable

import keras
import numpy as np
from keras import layers

from lymph_tf.arrays import Array
from lymph_tf.model.bundle import Bundle
from lymph_tf.nets.attention import AttentionMIL
from lymph_tf.nets.checkpoint import open_keras
from lymph_tf.nets.encoder import build_encoder
from lymph_tf.nets.layers import Tensor


def linear_head(width: int, classes: int, dropout: float = 0.0) -> keras.Model:
    """Build a linear head with weights of zero, for the caller to fill in."""
    features = keras.Input((width,), name="features")
    dense = layers.Dense(classes, kernel_initializer="zeros", dtype="float32", name="logits")
    return keras.Model(features, dense(layers.Dropout(dropout)(features)), name="linear_head")


def solved_head(kernel: Array, bias: Array) -> keras.Model:
    """Put a linear classifier that was solved without Keras into a Keras head."""
    head = linear_head(*kernel.shape)
    head.set_weights([kernel.astype(np.float32), bias.astype(np.float32)])
    return head


def per_tile(head: keras.Model) -> Callable[[Tensor], Tensor]:
    """Give the function from tiles' features to the head's outputs for each tile."""
    if isinstance(head, AttentionMIL):
        return head.per_tile
    return lambda features: head(features)


def load_keras(model: str | os.PathLike[str]) -> tuple[keras.Model | None, keras.Model]:
    """Load a trained model's networks into Keras.

    Args:
        model: A bundle, or a run that holds one.

    Returns:
        The encoder and the head. A model that was trained on feature files has no encoder.
    """
    bundle = Bundle.load(model)
    head = open_keras(bundle.head.keras)
    if bundle.encoder is None:
        return None, head
    left_out = bundle.encoder.left_out
    if left_out and not bundle.encoder.keras.exists():
        settings, weights = left_out.find()
        return build_encoder(settings, left_out.tile_size, weights), head
    return open_keras(bundle.encoder.keras), head
