"""Encoders: Keras models from RGB tiles of 0 to 255 to one feature vector each."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers

from lymph_tf.errors import InputError
from lymph_tf.nets.checkpoint import copy_weights, load_timm, open_keras
from lymph_tf.nets.families import convolutional, transformers
from lymph_tf.nets.families.blocks import average
from lymph_tf.nets.layers import Features, Grey, Tensor
from lymph_tf.settings.backbones import BACKBONES, IMAGENET_MEAN, IMAGENET_STD
from lymph_tf.settings.loading import load_recipe
from lymph_tf.settings.schema import ModelSettings
from lymph_tf.settings.vit import read_shape
from lymph_tf.store.weights import find_weights

PixelStatistics = tuple[Sequence[float], Sequence[float]]  # mean and SD per channel, of 0 to 1


def backbone(name: str, size: int = 224, weights: str = "imagenet") -> keras.Model:
    """A pretrained network for your own model: `size` px tiles of 0 to 255 in, features out."""
    chosen = {"backbone": name, "weights": weights, "input": "pretrained", "features": "last"}
    settings = load_recipe(set={"model": chosen}).model
    return build_encoder(settings, size, find_weights(settings))


def seeded_encoder(
    settings: ModelSettings, size: int, weights: Path | None, seed: int
) -> keras.Model:
    keras.utils.set_random_seed(seed)
    return build_encoder(settings, size, weights)


def build_encoder(
    settings: ModelSettings, size: int, weights: Path | None, cohort: PixelStatistics | None = None
) -> keras.Model:
    pixels = keras.Input((size, size, 3), name="pixels")
    if settings.backbone.endswith(".keras"):
        return _wrap(pixels, Path(settings.backbone), settings)
    family: Any
    if known := BACKBONES.get(settings.backbone):
        family = getattr(convolutional, known.family, transformers.swin)
        arguments, own_size = known.arguments, known.input_size
        statistics: PixelStatistics = IMAGENET_MEAN, IMAGENET_STD
    else:
        assert weights
        shape = read_shape(weights)
        family, arguments = transformers.vit, {"shape": shape}
        own_size, statistics = shape.input_size, (shape.mean, shape.std)
    side = (own_size or size) if settings.input_size == "auto" else settings.input_size
    if family in (transformers.swin, transformers.vit) and side != own_size:
        raise InputError(
            f"{settings.backbone} takes {own_size} px. Leave model.input_size at auto."
        )
    x = _resized(pixels, side)
    if settings.input == "grey":
        x = Grey(dtype="float32")(x)
    else:
        mean, deviation = np.array(cohort or statistics)
        scale, offset = (1 / 255 / deviation).tolist(), (-mean / deviation).tolist()
        x = layers.Rescaling(scale, offset, dtype="float32")(x)
    stages, features = family(x, **arguments)
    if settings.features == "stages":
        features = layers.Concatenate()([*map(average, stages[:-1]), features])
    middle = {id(stage) for stage in stages[1:-1] if settings.features == "last"}
    early = [x.name for x in keras.Model(pixels, features).layers if id(x.output) in middle]
    features = Features(early, name="features", dtype="float32")(features)
    model = keras.Model(pixels, features, name=settings.backbone if known else "vit")
    if weights and weights.suffix == ".keras":
        copy_weights(model, weights, scaling=cohort is None)
    elif weights:
        load_timm(model, weights)
    return model


def _resized(pixels: Tensor, side: int) -> Tensor:
    return (
        pixels if pixels.shape[1] == side else layers.Resizing(side, side, dtype="float32")(pixels)
    )


def _wrap(pixels: Tensor, path: Path, settings: ModelSettings) -> keras.Model:
    """A user's own encoder, which does its own scaling of 0 to 255."""
    own = open_keras(path)
    try:
        wanted = pixels.shape[1] if settings.input_size == "auto" else settings.input_size
        x = _resized(pixels, own.input_shape[1] or wanted)
        # Calling the layers rather than the model keeps the graph flat, which Grad-CAM needs.
        features = own.call(x) if hasattr(own, "layers") else own(x)
        features = average(features) if len(features.shape) == 4 else features
        if len(features.shape) != 2:
            raise ValueError(f"its output has the shape {features.shape}")
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path}: cannot serve as an encoder ({error}). It must take one batch of square RGB "
            "images and give one batch of vectors or feature maps."
        ) from error
    return keras.Model(pixels, features, name="own_encoder")
