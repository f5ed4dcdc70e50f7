"""Linear heads, and a bundle's networks as Keras models."""

import os

import keras
import numpy as np
from keras import layers

from lymph_tf.arrays import Array
from lymph_tf.model.bundle import Bundle
from lymph_tf.nets.checkpoint import open_keras


def linear_head(width: int, classes: int, dropout: float = 0.0) -> keras.Model:
    """It starts at zero, since at the studies' learning rates random weights outlast a run."""
    features = keras.Input((width,), name="features")
    dense = layers.Dense(classes, kernel_initializer="zeros", dtype="float32", name="logits")
    return keras.Model(features, dense(layers.Dropout(dropout)(features)), name="linear_head")


def solved_head(kernel: Array, bias: Array) -> keras.Model:
    head = linear_head(*kernel.shape)
    head.set_weights([kernel.astype(np.float32), bias.astype(np.float32)])
    return head


def load_keras(model: str | os.PathLike[str]) -> tuple[keras.Model | None, keras.Model]:
    """A bundle's encoder and head. A model that was trained on feature files has no encoder."""
    bundle = Bundle.load(model)
    return bundle.encoder and open_keras(bundle.encoder.keras), open_keras(bundle.head.keras)
