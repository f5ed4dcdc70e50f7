"""Pieces that several families share."""

from typing import NamedTuple

from keras import layers

from lymph_tf.nets.layers import Tensor


class Built(NamedTuple):
    """What a family makes of normalised pixels."""

    stages: list[Tensor]  # the feature map at the end of each stage
    features: Tensor  # one vector for each image


def conv(x: Tensor, name: str, width: int, size: int, stride: int = 1, groups: int = 1) -> Tensor:
    """A convolution padded as PyTorch pads: equally on both sides, whatever the stride."""
    if stride > 1 and size > 1:
        x = layers.ZeroPadding2D(size // 2)(x)
    return layers.Conv2D(
        width,
        size,
        stride,
        padding="same" if stride == 1 else "valid",
        groups=groups,
        use_bias=False,
        kernel_initializer="he_normal",
        name=name,
    )(x)


def batch_norm(x: Tensor, name: str, activation: str | None, epsilon: float = 1e-5) -> Tensor:
    """Add batch normalisation, and the activation if one is named."""
    x = layers.BatchNormalization(momentum=0.9, epsilon=epsilon, name=name)(x)
    if activation is None:
        return x
    return layers.Activation(activation)(x)


def squeeze_excite(x: Tensor, names: tuple[str, str], width: int, activation: str) -> Tensor:
    """Weigh each channel by a gate that sees all channels' means."""
    gate = layers.GlobalAveragePooling2D(keepdims=True)(x)
    gate = layers.Conv2D(width, 1, activation=activation, name=names[0])(gate)
    gate = layers.Conv2D(x.shape[-1], 1, activation="sigmoid", name=names[1])(gate)
    return layers.Multiply()([x, gate])


def mlp(x: Tensor, name: str, hidden: int) -> Tensor:
    """Add two dense layers with GELU between them."""
    wide = layers.Dense(hidden, activation="gelu", name=f"{name}.fc1")(x)
    return layers.Dense(x.shape[-1], name=f"{name}.fc2")(wide)


def average(x: Tensor) -> Tensor:
    """Average a feature map over its pixels."""
    return layers.GlobalAveragePooling2D()(x)
