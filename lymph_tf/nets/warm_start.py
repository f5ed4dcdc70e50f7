"""Readies a pretrained network, so that fine-tuning learns from its first step."""

import keras
import numpy as np
import tensorflow as tf
from sklearn.linear_model import LogisticRegression

from lymph_tf.arrays import Array

_MOST_TILES = 2048  # a forward pass over them costs about as much as training on 600
# The penalty on each tile's loss, for features of unit variance. It is strong, since a head that
# had learnt its tiles by heart would leave the encoder no error to learn from.
_PENALTY = 0.1


def shrink_kernels(encoder: keras.Model) -> None:
    """Scale oversized kernels down to the size of new ones, without changing the output.

    BatchNorm hides the size of the kernel before it, but that size sets the pace of learning: a
    kernel six times as large turns six times slower under Adam, and 36 times slower under SGD.
    timm's ResNet weights are about that large, so usual learning rates would hardly move them.
    """
    convolutions = {
        id(layer.output): layer
        for layer in encoder.layers
        if isinstance(layer, keras.layers.Conv2D) and not layer.use_bias
    }
    for norm in encoder.layers:
        if isinstance(norm, keras.layers.BatchNormalization) and id(norm.input) in convolutions:
            kernel = convolutions[id(norm.input)].kernel
            values = kernel.numpy()
            # The squared weights of a new filter add up to 2 (He et al. 2015).
            size = np.sqrt(np.square(values).sum() / (2 * values.shape[-1]))
            if size > 1:
                kernel.assign(values / size)
                norm.moving_mean.assign(norm.moving_mean / size)
                variance = (norm.moving_variance.numpy() + norm.epsilon) / size**2 - norm.epsilon
                norm.moving_variance.assign(np.maximum(variance, 0))


def fit_head(encoder: keras.Model, head: keras.Model, tiles: tf.data.Dataset) -> None:
    """Set a linear head to the logistic regression on a sample of the training `tiles`.

    All that an encoder learns reaches it through the head's weights. A head of zeros passes nothing
    back and a random one passes noise, and at a small learning rate either lasts most of a run.
    """
    features, labels, weights = _sample(encoder, tiles)
    present = np.unique(labels)
    centre = features.mean(axis=0)
    # One spread for all, or a channel that hardly ever fires would get an enormous weight.
    spread = float(np.sqrt(features.var(axis=0).mean()))
    if len(present) < 2 or not 0 < spread < np.inf:
        return
    regression = LogisticRegression(C=1 / (_PENALTY * len(labels)), max_iter=500)
    regression.fit((features - centre) / spread, labels, sample_weight=weights)
    slopes, offsets = regression.coef_.T / spread, regression.intercept_
    if len(present) == 2:  # scikit-learn then gives only the difference of the two logits
        slopes, offsets = slopes * [-0.5, 0.5], offsets * [-0.5, 0.5]
    kernel, bias = head.get_weights()
    kernel[:, present] = slopes
    bias[:] = -np.log(len(labels))  # for a class too rare to be in the sample
    bias[present] = offsets - centre @ slopes
    head.set_weights([kernel, bias])


def _sample(encoder: keras.Model, tiles: tf.data.Dataset) -> tuple[Array, Array, Array]:
    """Give features as training will see them, with BatchNorm on each batch's own statistics."""
    forward = tf.function(lambda images: encoder(tf.cast(images, tf.float32), training=True))
    features, labels, weights = [], [], []
    for batch_images, batch_labels, batch_weights in tiles.as_numpy_iterator():
        features.append(forward(batch_images).numpy())
        labels.extend(batch_labels)
        weights.extend(batch_weights)
        if len(labels) >= _MOST_TILES:
            break
    return np.concatenate(features).astype(np.float64), np.array(labels), np.array(weights)
