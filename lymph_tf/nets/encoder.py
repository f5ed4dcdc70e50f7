"""Encoders: Keras models from RGB tiles of 0 to 255 to one feature vector each."""

from pathlib import Path
from typing import assert_never

import keras
import numpy as np
from keras import layers

from lymph_tf.errors import InputError
from lymph_tf.nets.checkpoint import copy_weights, load_timm, open_keras
from lymph_tf.nets.families import convolutional, transformers
from lymph_tf.nets.families.blocks import Built, average
from lymph_tf.nets.layers import Features, Grey, Negative, Tensor, WithSpread
from lymph_tf.settings.backbones import (
    BACKBONES,
    IMAGENET,
    BuiltInShape,
    ConvNextShape,
    EfficientNetShape,
    Normalisation,
    RegNetShape,
    ResNetShape,
    SwinShape,
)
from lymph_tf.settings.encoders import is_transformer, with_own_input
from lymph_tf.settings.loading import load_recipe
from lymph_tf.settings.schema import ModelSettings
from lymph_tf.store.tensors import open_tensors
from lymph_tf.store.transformer import open_transformer
from lymph_tf.store.weights import find_weights, transformer_shape


def backbone(name: str, size: int = 224, weights: str = "imagenet") -> keras.Model:
    """Build a pretrained network for use in your own Keras model.

    Args:
        name: Anything that `model.backbone` takes.
        size: The side of a tile in pixels. The network resizes tiles if it needs another.
        weights: Anything that `model.weights` takes.

    Returns:
        A model from RGB tiles of 0 to 255 to one feature vector each.
    """
    chosen = {"backbone": name, "weights": weights, "input": "pretrained", "features": "last"}
    settings = load_recipe(set={"model": chosen}).model
    return build_encoder(settings, size, find_weights(settings))


def seeded_encoder(
    settings: ModelSettings, size: int, weights: Path | None, seed: int
) -> keras.Model:
    """Build an encoder whose random weights, if it has any, depend only on `seed`."""
    keras.utils.set_random_seed(seed)
    return build_encoder(settings, size, weights)


def build_encoder(
    settings: ModelSettings, size: int, weights: Path | None, cohort: Normalisation | None = None
) -> keras.Model:
    """Build the encoder for tiles of `size` px. `cohort` replaces the backbone's normalisation."""
    settings = with_own_input(settings)
    pixels = keras.Input((size, size, 3), name="pixels")
    if settings.backbone in BACKBONES:
        return _built_in(pixels, settings, weights, cohort)
    if is_transformer(settings.backbone):
        return _transformer(pixels, settings, weights, cohort)
    return _wrap(pixels, Path(settings.backbone), settings)


def _built_in(
    pixels: Tensor, settings: ModelSettings, weights: Path | None, cohort: Normalisation | None
) -> keras.Model:
    known, side = BACKBONES[settings.backbone], settings.input_size
    if side == "auto":
        side = known.input_size or pixels.shape[1]
    x = _normalised(_resized(pixels, side), settings, cohort or IMAGENET)
    features = _output(pixels, _network(x, known.shape), settings)
    model = keras.Model(pixels, features, name=settings.backbone)
    if weights and weights.suffix == ".keras":
        copy_weights(model, weights, scaling=cohort is None)
    elif weights:
        load_timm(model, open_tensors(weights))
    return model


def _transformer(
    pixels: Tensor, settings: ModelSettings, weights: Path | None, cohort: Normalisation | None
) -> keras.Model:
    shape = transformer_shape(settings, weights)
    x = _resized(pixels, shape.input_size + 2 * shape.margin)
    if shape.margin:
        x = layers.Cropping2D(shape.margin, dtype="float32")(x)
    built = transformers.vit(_normalised(x, settings, cohort or shape.normalisation), shape)
    model = keras.Model(pixels, _output(pixels, built, settings), name="vit")
    if weights:
        load_timm(model, open_transformer(settings, weights))
    return model


def _resized(pixels: Tensor, side: int) -> Tensor:
    if pixels.shape[1] == side:
        return pixels
    return layers.Resizing(side, side, dtype="float32")(pixels)


def _normalised(pixels: Tensor, settings: ModelSettings, statistics: Normalisation) -> Tensor:
    if settings.input == "grey":
        return Grey(dtype="float32")(pixels)
    if settings.input == "negative":
        return Negative(dtype="float32")(pixels)
    mean, deviation = np.array(statistics)
    scale, offset = (1 / 255 / deviation).tolist(), (-mean / deviation).tolist()
    return layers.Rescaling(scale, offset, dtype="float32")(pixels)


def _network(x: Tensor, shape: BuiltInShape) -> Built:
    match shape:
        case ResNetShape():
            return convolutional.resnet(x, shape)
        case RegNetShape():
            return convolutional.regnety(x, shape)
        case EfficientNetShape():
            return convolutional.efficientnet(x, shape)
        case ConvNextShape():
            return convolutional.convnext(x, shape)
        case SwinShape():
            return transformers.swin(x, shape)
        case _:
            assert_never(shape)


def _output(pixels: Tensor, built: Built, settings: ModelSettings) -> Tensor:
    """Make the last layer. The middle stages either join the features or are named as early."""
    early: list[str] = []
    if settings.features == "spread":
        maps = [WithSpread(dtype="float32")(stage) for stage in built.stages]
        features = layers.Concatenate()([average(x) for x in maps])
    elif settings.features == "stages":
        features = layers.Concatenate()([*map(average, built.stages[:-1]), built.features])
    else:
        features = built.features
        middle = {id(stage) for stage in built.stages[1:-1]}
        every_layer = keras.Model(pixels, features).layers
        early = [layer.name for layer in every_layer if id(layer.output) in middle]
    return Features(early, name="features", dtype="float32")(features)


def _wrap(pixels: Tensor, path: Path, settings: ModelSettings) -> keras.Model:
    """Fit a user's own encoder, which does its own scaling of 0 to 255, to our tiles."""
    own = open_keras(path)
    try:
        wanted = pixels.shape[1] if settings.input_size == "auto" else settings.input_size
        side = own.input_shape[1] or wanted
        # The new layers take names that the file's own cannot have had from Keras or from us.
        x = pixels
        if side != pixels.shape[1]:
            x = layers.Resizing(side, side, dtype="float32", name=_unused_name("resized", own))(x)
        # Calling the layers rather than the model keeps the graph flat, which Grad-CAM needs.
        features = own.call(x)
        if len(features.shape) == 4:
            features = layers.GlobalAveragePooling2D(name=_unused_name("pooled", own))(features)
        if len(features.shape) != 2:
            raise ValueError(f"its output has the shape {features.shape}")
        return keras.Model(pixels, features, name="own_encoder")
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path}: cannot serve as an encoder ({error}). It must take one batch of square RGB "
            "images and give one batch of vectors or feature maps."
        ) from error


def _unused_name(name: str, model: keras.Model) -> str:
    taken = {layer.name for layer in model.layers}
    while name in taken:
        name += "_again"
    return name
