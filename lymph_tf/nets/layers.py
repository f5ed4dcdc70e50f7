"""Serialisable layers that the backbones need and Keras lacks."""

from statistics import NormalDist
from typing import Any

import keras
import numpy as np
from keras import ops

Tensor = Any
Shape = tuple[Any, ...]
serialisable = keras.saving.register_keras_serializable(package="lymph_tf")
_QUANTILES = np.array([NormalDist().cdf(z) for z in np.linspace(-2.5, 2.5, 17)], np.float32)
_SAMPLED_SIDE = 52  # about 2,700 pixels, which leave 17 beyond each outermost quantile
_BIN = 2  # grey levels in a bin of the histogram
_LEVELS = np.arange(-130, 131, _BIN, dtype=np.float32)  # about mid-grey, where rounding is least


@serialisable
class LayerNorm(keras.layers.Layer):
    """Layer normalisation over channels, in the form that OpenVINO fuses into one kernel."""

    def __init__(self, epsilon: float = 1e-6, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.epsilon = epsilon

    def build(self, shape: Shape) -> None:
        self.weight = self.add_weight(shape=shape[-1:], initializer="ones", name="weight")
        self.bias = self.add_weight(shape=shape[-1:], initializer="zeros", name="bias")

    def call(self, x: Tensor) -> Tensor:
        unit = _standardise(ops.cast(x, "float32"), [len(x.shape) - 1], self.epsilon)
        return ops.cast(unit, self.compute_dtype) * self.weight + self.bias


def _standardise(x: Tensor, axes: list[int], epsilon: float) -> Tensor:
    centred = x - ops.mean(x, axes, keepdims=True)
    return centred / ops.sqrt(ops.mean(ops.square(centred), axes, keepdims=True) + epsilon)


def _quantiles(grey: Tensor) -> Tensor:
    """Read quantiles off the cumulative histogram, since OpenVINO's sort is quadratic."""
    below = ops.mean(ops.clip((_LEVELS - grey) / _BIN + 0.5, 0, 1), [1, 2], keepdims=True)
    start, end = below[..., :-1, None], below[..., 1:, None]
    passed = ops.clip((_QUANTILES - start) / (end - start + 1e-4), 0, 1)
    return _LEVELS[0] + _BIN * ops.sum(passed, axis=3)


@serialisable
class Grey(keras.layers.Layer):
    """Each tile's red channel, with its histogram matched to a normal distribution.

    Haematoxylin absorbs red and eosin barely does, so this is the picture of the nuclei. Only the
    order of the pixels is kept, which neither the stain's strength nor a scanner's gamma changes.
    """

    def call(self, pixels: Tensor) -> Tensor:
        # JPEG and rounding noise would betray how strong the stain was.
        red = ops.average_pool(pixels[..., :1] - 128, 3, 1, "same")
        stride = max(1, red.shape[1] // _SAMPLED_SIDE)
        knots = _quantiles(ops.stop_gradient(red[:, ::stride, ::stride]))
        low, high = knots[..., :-1], knots[..., 1:]
        # The added grey level keeps flat areas, such as glass, from being stretched into noise.
        steps = (ops.minimum(ops.maximum(red, low), high) - low) / (high - low + 1)
        matched = _standardise(ops.sum(steps, axis=3, keepdims=True), [1, 2], 0.01)
        return ops.concatenate([matched] * 3, axis=-1)


@serialisable
class Negative(Grey):
    """`Grey` as a negative: an ImageNet network describes nuclei better as bright shapes."""

    def call(self, pixels: Tensor) -> Tensor:
        return -super().call(pixels)


@serialisable
class WithSpread(keras.layers.Layer):
    """A feature map, followed by a map whose mean is each channel's standard deviation.

    A mean says how much of a pattern a tile holds, and a deviation how unevenly it lies. As a map,
    the deviation keeps its place in the tile, so that Grad-CAM can show it.
    """

    def call(self, x: Tensor) -> Tensor:
        squares = ops.square(x - ops.mean(x, [1, 2], keepdims=True))
        # The added constant keeps the result and its gradient finite on a flat tile.
        deviation = ops.sqrt(ops.mean(squares, [1, 2], keepdims=True) + 1e-6)
        return ops.concatenate([x, squares / deviation], axis=-1)


@serialisable
class Features(keras.layers.Layer):
    """An encoder's output. It names the earlier layers by which familiarity is judged.

    A network's last features describe the classes, and can look ordinary on another organ.
    """

    def __init__(self, early: list[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.early = early

    def call(self, features: Tensor) -> Tensor:
        return ops.cast(features, "float32")


def with_early_features(encoder: keras.Model) -> keras.Model:
    """Extend an encoder's features with the means of the earlier layers that it names."""
    last = encoder.layers[-1]
    if not isinstance(last, Features) or not last.early:
        return encoder
    maps = [encoder.get_layer(name).output for name in last.early]
    # Automatic names start again in each process, and would clash with a loaded encoder's.
    pooled = [keras.layers.GlobalAveragePooling2D(name=f"early_{n}")(x) for n, x in enumerate(maps)]
    joined = keras.layers.Concatenate(name="with_early")([encoder.output, *pooled])
    return keras.Model(encoder.input, joined)


@serialisable
class LayerScale(keras.layers.Layer):
    """A learned factor per channel."""

    def build(self, shape: Shape) -> None:
        small = keras.initializers.Constant(1e-6)
        self.gamma = self.add_weight(shape=shape[-1:], initializer=small, name="gamma")

    def call(self, x: Tensor) -> Tensor:
        return x * self.gamma


@serialisable
class Tokens(keras.layers.Layer):
    """Adds positions, a class token and register tokens to a sequence of patches."""

    def __init__(self, classes: int, registers: int, positions: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.counts = {"cls_token": classes, "reg_token": registers, "pos_embed": positions}

    def build(self, shape: Shape) -> None:
        *self.prefix, self.positions = [
            self.add_weight(shape=(1, count, shape[-1]), initializer="random_normal", name=name)
            for name, count in self.counts.items()
            if count
        ]

    def call(self, x: Tensor) -> Tensor:
        per_image = ops.zeros_like(x[:, :1])
        prefix = [per_image + token for token in self.prefix]
        if self.positions.shape[1] == x.shape[1]:
            return ops.concatenate([*prefix, x + self.positions], axis=1)
        return ops.concatenate([*prefix, x], axis=1) + self.positions


def _attend(qkv: Tensor, heads: int, bias: Tensor | None = None) -> Tensor:
    """Multi-head attention. `bias` is (windows, heads, tokens, tokens), repeated per image."""
    tokens, width = qkv.shape[1], qkv.shape[2] // 3
    query, key, value = (
        ops.transpose(ops.reshape(part, (-1, tokens, heads, width // heads)), (0, 2, 1, 3))
        for part in ops.split(qkv, 3, axis=-1)
    )
    scores = ops.matmul(query * (width // heads) ** -0.5, ops.transpose(key, (0, 1, 3, 2)))
    if bias is not None:
        scores = ops.reshape(scores, (-1, *bias.shape)) + bias
        scores = ops.reshape(scores, (-1, heads, tokens, tokens))
    mixed = ops.matmul(ops.softmax(scores), value)
    return ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (-1, tokens, width))


@serialisable
class SelfAttention(keras.layers.Layer):
    """Attention among all tokens, given their concatenated queries, keys and values."""

    def __init__(self, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads = heads

    def call(self, qkv: Tensor) -> Tensor:
        return _attend(qkv, self.heads)


@serialisable
class WindowAttention(keras.layers.Layer):
    """Swin's attention within square windows of a feature map, shifted or not."""

    def __init__(self, heads: int, window: int, shift: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads, self.window, self.shift = heads, window, shift

    def build(self, shape: Shape) -> None:
        side, window, span = shape[1], self.window, 2 * self.window - 1
        self.table = self.add_weight(
            shape=(span**2, self.heads), initializer="zeros", name="relative_position_bias_table"
        )
        row, column = np.divmod(np.arange(window**2), window)
        self.offsets = (row[:, None] - row + window - 1) * span + column[:, None] - column
        self.offsets += window - 1
        # Shifting and cutting into windows is one fixed permutation of the pixels.
        pixels = np.roll(np.arange(side**2).reshape(side, side), -self.shift, axis=(0, 1))
        windows = pixels.reshape(side // window, window, -1, window).swapaxes(1, 2)
        self.order = windows.reshape(-1, window**2)
        wrapped = 2 * (self.order // side < self.shift) + (self.order % side < self.shift)
        # Pixels that only the wrapping made neighbours must not attend to each other.
        self.apart = np.where(wrapped[:, None, :, None] != wrapped[:, None, None, :], -100.0, 0.0)

    def call(self, qkv: Tensor) -> Tensor:
        side, width = qkv.shape[1], qkv.shape[3]
        pixels = ops.take(ops.reshape(qkv, (-1, side**2, width)), self.order.ravel(), axis=1)
        bias = ops.transpose(ops.take(self.table, self.offsets, axis=0), (2, 0, 1))
        bias = bias + ops.cast(self.apart, self.compute_dtype)
        mixed = _attend(ops.reshape(pixels, (-1, self.window**2, width)), self.heads, bias)
        mixed = ops.reshape(mixed, (-1, side**2, width // 3))
        restored = ops.take(mixed, np.argsort(self.order.ravel()), axis=1)
        return ops.reshape(restored, (-1, side, side, width // 3))
