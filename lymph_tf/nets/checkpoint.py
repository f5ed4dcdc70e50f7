"""Loads weights: timm checkpoints, by the layer names that the families share, and Keras files."""

from pathlib import Path

import keras
from safetensors import SafetensorError
from safetensors.numpy import load_file

import lymph_tf.nets.attention  # noqa: F401  (registers our layers with Keras)
from lymph_tf.errors import InputError

_TORCH_NAMES = {"kernel": "weight", "moving_mean": "running_mean", "moving_variance": "running_var"}
_BATCH_NORM_NAMES = _TORCH_NAMES | {"gamma": "weight", "beta": "bias"}
_CLASSIFIERS = ("fc.", "classifier.", "head.")
_BUFFERS = ("num_batches_tracked", "relative_position_index", "attn_mask", "mask_token")


def load_timm(model: keras.Model, path: Path) -> None:
    """Fill every weight. A tensor that is missing, left over or misshapen is an error."""
    try:
        tensors = load_file(path)
        for layer in model.layers:
            is_norm = isinstance(layer, keras.layers.BatchNormalization)
            names = _BATCH_NORM_NAMES if is_norm else _TORCH_NAMES
            # A leading underscore marks a layer whose tensors timm keeps at the top level.
            prefix = "" if layer.name.startswith("_") else f"{layer.name}."
            for weight in layer.weights:
                value = tensors.pop(prefix + names.get(weight.name, weight.name))
                if isinstance(layer, keras.layers.DepthwiseConv2D) and value.ndim == 4:
                    value = value.transpose(2, 3, 0, 1)
                elif weight.name == "kernel":
                    value = value.transpose(*range(2, value.ndim), 1, 0)
                weight.assign(value.astype("float32"))
        unused = [n for n in tensors if not n.startswith(_CLASSIFIERS) and not n.endswith(_BUFFERS)]
        if unused:
            raise ValueError(f"the network has no place for {unused[0]}")
    except (KeyError, ValueError, TypeError, SafetensorError) as error:
        raise InputError(
            f"{path}: these are not weights of {model.name} ({error!r}). "
            "Give timm's model.safetensors for that backbone."
        ) from error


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


def copy_weights(model: keras.Model, path: Path, scaling: bool) -> None:
    """Start from an earlier bundle's encoder, with its `scaling` of pixels too if asked."""
    earlier = open_keras(path)
    try:
        if earlier.name != model.name:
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
