"""Saves a Keras model with its OpenVINO graph, and keeps neither unless the two agree."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import openvino as ov
import tensorflow as tf

from lymph_tf.arrays import Array
from lymph_tf.errors import InputError
from lymph_tf.nets.classifier import per_tile
from lymph_tf.nets.inference import use_whole_float32
from lymph_tf.nets.layers import with_early_features
from lymph_tf.runtime.graph import TOLERANCE, Graph, disagreement, probe_tiles


def export_encoder(model: keras.Model, stem: Path) -> dict[str, int]:
    """Save an encoder, and return the `width` of its features and of the `early` ones."""
    use_whole_float32()
    size, whole = model.input_shape[1], with_early_features(model)
    tiles = probe_tiles(size, 2)
    graph = _convert(
        lambda tile: whole(tf.cast(tile, tf.float32), training=False),
        tf.TensorSpec((1, size, size, 3), tf.uint8),
    )
    exported = np.concatenate(list(Graph(graph).stream(tiles)))
    reference = whole(tiles.astype(np.float32), training=False).numpy()
    width = model.output_shape[1]
    # Each part on its own, so that large early values cannot excuse an error in the features.
    _require_equal(model, exported[:, :width], reference[:, :width])
    _keep(model, graph, stem, exported, reference)
    return {"width": width, "early": reference.shape[1] - width}


def export_head(model: keras.Model, stem: Path, sample: Array) -> None:
    """Save a head. Its graph works tile by tile, so a bag of any size can stream through it."""
    use_whole_float32()
    outputs_of = per_tile(model)
    graph = _convert(outputs_of, tf.TensorSpec((None, sample.shape[1]), tf.float32))
    _keep(model, graph, stem, Graph(graph)(sample), outputs_of(sample).numpy())


def _convert(function: Any, signature: tf.TensorSpec) -> ov.Model:
    traced = tf.function(lambda x: function(x), autograph=False).get_concrete_function(signature)
    try:
        converted = ov.convert_model(traced)
    except Exception as error:  # the converter has several unrelated error classes
        raise InputError(
            f"OpenVINO cannot convert this network ({str(error).strip()[-300:]}). "
            "Build the encoder from standard Keras layers."
        ) from error
    # The converter also exposes intermediate values, which would block its own fusions.
    return ov.Model(converted.get_results()[:1], converted.get_parameters())


def _require_equal(model: keras.Model, ours: Array, reference: Array) -> None:
    if not (gap := disagreement(ours, reference)) <= TOLERANCE:
        raise InputError(
            f"The export of {model.name} differs from Keras by {gap:.1e}, over the limit of "
            f"{TOLERANCE:g}, and was not kept. Train with a lower train.learning_rate, or choose "
            "another model.backbone."
        )


def _keep(model: keras.Model, graph: ov.Model, stem: Path, ours: Array, reference: Array) -> None:
    _require_equal(model, ours, reference)
    model.save(stem.with_suffix(".keras"))
    try:
        ov.save_model(graph, stem.with_suffix(".xml"), compress_to_fp16=False)
    except RuntimeError as error:
        raise OSError(0, "the exported graph cannot be written", str(stem.parent)) from error
