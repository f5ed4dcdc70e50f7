"""Loads weights: timm checkpoints, by the layer names that the families share, and Keras files."""

from pathlib import Path

import keras

import lymph_tf.nets.attention  # noqa: F401  (registers our layers with Keras)
from lymph_tf.errors import InputError
from lymph_tf.store.tensors import Tensors

_TORCH_NAMES = {"kernel": "weight", "moving_mean": "running_mean", "moving_variance": "running_var"}
_BATCH_NORM_NAMES = _TORCH_NAMES | {"gamma": "weight", "beta": "bias"}


def load_timm(model: keras.Model, tensors: Tensors) -> None:
    """Fill every weight from a checkpoint whose tensors are known to fit the model."""
    for layer in model.layers:
        is_norm = isinstance(layer, keras.layers.BatchNormalization)
        names = _BATCH_NORM_NAMES if is_norm else _TORCH_NAMES
        # A leading underscore marks a layer whose tensors timm keeps at the top level.
        prefix = "" if layer.name.startswith("_") else f"{layer.name}."
        for weight in layer.weights:
            value = tensors.read(prefix + names.get(weight.name, weight.name))
            if isinstance(layer, keras.layers.DepthwiseConv2D) and value.ndim == 4:
                value = value.transpose(2, 3, 0, 1)
            elif weight.name == "kernel":
                value = value.transpose(*range(2, value.ndim), 1, 0)
            weight.assign(value)


def open_keras(path: Path) -> keras.Model:
    """Load a `.keras` file without running code from it: Lambda and foreign layers are refused."""
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except Exception as error:  # the zip, JSON and HDF5 readers each raise their own
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(
            f"{path}: not a Keras model that loads safely ({cause}). Save it again as .keras, "
            "without Lambda or unregistered layers."
        ) from error


def _scalings(model: keras.Model) -> list[keras.Layer]:
    return [layer for layer in model.layers if isinstance(layer, keras.layers.Rescaling)]


def _starts_from(backbone: str, earlier: str) -> bool:
    """Say whether `earlier` is this backbone, or the network that it was cut from."""
    return backbone == earlier or (backbone, earlier) == ("convnext_short", "convnext_tiny")


def copy_weights(model: keras.Model, path: Path, scaling: bool) -> None:
    """Start from an earlier bundle's encoder, with its `scaling` of pixels too if asked."""
    earlier = open_keras(path)
    try:
        if not _starts_from(model.name, earlier.name):
            raise ValueError
        for layer in (layer for layer in model.layers if layer.weights):
            layer.set_weights(earlier.get_layer(layer.name).get_weights())
        if scaling:
            for new, old in zip(_scalings(model), _scalings(earlier), strict=False):
                new.scale, new.offset = old.scale, old.offset
    except ValueError as error:
        raise InputError(
            f"{path}: holds {earlier.name}, not {model.name}. Set model.backbone to match it."
        ) from error
