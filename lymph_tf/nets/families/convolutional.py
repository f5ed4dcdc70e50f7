"""ResNet, RegNetY, EfficientNet and ConvNeXt."""

import math
from typing import NamedTuple

from keras import layers

from lymph_tf.nets.families.blocks import Built, average, batch_norm, conv, mlp, squeeze_excite
from lymph_tf.nets.layers import LayerNorm, LayerScale, Tensor
from lymph_tf.settings.backbones import ConvNextShape, EfficientNetShape, RegNetShape, ResNetShape


class _Block(NamedTuple):
    """One of EfficientNet's inverted residual blocks."""

    kernel: int
    stride: int
    expansion: int
    width: int


# The first block of each stage of EfficientNet-B0, and the number of blocks in that stage.
_EFFICIENTNET_STAGES = (
    (_Block(3, 1, 1, 16), 1),
    (_Block(3, 2, 6, 24), 2),
    (_Block(5, 2, 6, 40), 2),
    (_Block(3, 2, 6, 80), 3),
    (_Block(5, 1, 6, 112), 3),
    (_Block(5, 2, 6, 192), 4),
    (_Block(3, 1, 6, 320), 1),
)
_STOCHASTIC_DEPTH = 0.2  # the chance that training skips the last block (Tan and Le 2019)


def resnet(x: Tensor, shape: ResNetShape) -> Built:
    """Build a ResNet on `x`."""
    x = batch_norm(conv(x, "conv1", 64, 7, 2), "bn1", "relu")
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    stages = []
    for stage, depth in enumerate(shape.depths):
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            x = _residual(x, f"layer{stage + 1}.{block}", 64 * 2**stage, stride, shape.bottleneck)
        stages.append(x)
    return Built(stages, average(x))


def _residual(x: Tensor, name: str, width: int, stride: int, bottleneck: bool) -> Tensor:
    # The width, kernel size and stride of each convolution.
    if bottleneck:
        steps = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
    else:
        steps = [(width, 3, stride), (width, 3, 1)]
    y = x
    for number, step in enumerate(steps, 1):
        y = conv(y, f"{name}.conv{number}", *step)
        y = batch_norm(y, f"{name}.bn{number}", "relu" if number < len(steps) else None)
    if y.shape != x.shape:
        x = conv(x, f"{name}.downsample.0", y.shape[-1], 1, stride)
        x = batch_norm(x, f"{name}.downsample.1", None)
    return layers.ReLU()(layers.Add()([x, y]))


def regnety(x: Tensor, shape: RegNetShape) -> Built:
    """Build a RegNetY on `x`."""

    def unit(x: Tensor, name: str, activation: str | None, *convolution: int) -> Tensor:
        return batch_norm(conv(x, f"{name}.conv", *convolution), f"{name}.bn", activation)

    x = unit(x, "stem", "relu", 32, 3, 2)
    stages = []
    for stage, (width, depth) in enumerate(zip(shape.widths, shape.depths, strict=True), 1):
        for block in range(depth):
            name = f"s{stage}.b{block + 1}"
            stride = 2 if block == 0 else 1
            y = unit(x, f"{name}.conv1", "relu", width, 1)
            y = unit(y, f"{name}.conv2", "relu", width, 3, stride, width // shape.group_width)
            gates = (f"{name}.se.fc1", f"{name}.se.fc2")
            y = squeeze_excite(y, gates, round(x.shape[-1] / 4), "relu")
            y = unit(y, f"{name}.conv3", None, width, 1)
            if block == 0:
                x = unit(x, f"{name}.downsample", None, width, 1, stride)
            x = layers.ReLU()(layers.Add()([x, y]))
        stages.append(x)
    return Built(stages, average(x))


def efficientnet(x: Tensor, shape: EfficientNetShape) -> Built:
    """Build an EfficientNet on `x`."""
    stem = _widened(32, shape.widen)
    x = layers.Conv2D(stem, 3, 2, "same", use_bias=False, name="conv_stem")(x)
    x = _efficientnet_norm(x, "bn1")
    blocks = _efficientnet_blocks(shape)
    stages = []
    for number, (name, block) in enumerate(blocks.items()):
        y = _inverted_residual(x, name, block)
        if y.shape == x.shape:
            skipped = _STOCHASTIC_DEPTH * number / len(blocks)
            y = layers.Dropout(skipped, noise_shape=(None, 1, 1, 1))(y)
            y = layers.Add()([x, y])
        elif y.shape[1] < x.shape[1]:
            stages.append(x)
        x = y
    x = _efficientnet_norm(conv(x, "conv_head", _widened(1280, shape.widen), 1), "bn2")
    return Built([*stages[1:], x], average(x))


def _efficientnet_blocks(shape: EfficientNetShape) -> dict[str, _Block]:
    blocks = {}
    for stage, (first, depth) in enumerate(_EFFICIENTNET_STAGES):
        block = first._replace(width=_widened(first.width, shape.widen))
        for number in range(math.ceil(depth * shape.deepen)):
            blocks[f"blocks.{stage}.{number}"] = block
            block = block._replace(stride=1)
    return blocks


def _widened(width: int, factor: float) -> int:
    """Scale a width to the nearest multiple of 8, rounding down by no more than a tenth."""
    rounded = max(8, int(width * factor + 4) // 8 * 8)
    if rounded < 0.9 * width * factor:
        return rounded + 8
    return rounded


def _efficientnet_norm(x: Tensor, name: str, activation: str | None = "silu") -> Tensor:
    return batch_norm(x, name, activation, epsilon=1e-3)


def _inverted_residual(x: Tensor, name: str, block: _Block) -> Tensor:
    entering = x.shape[-1]
    norm_names = (f"{name}.bn{number}" for number in (1, 2, 3))
    projection_name = f"{name}.conv_pw"
    if block.expansion > 1:
        x = conv(x, f"{name}.conv_pw", entering * block.expansion, 1)
        x = _efficientnet_norm(x, next(norm_names))
        projection_name = f"{name}.conv_pwl"
    x = layers.DepthwiseConv2D(
        block.kernel, block.stride, "same", use_bias=False, name=f"{name}.conv_dw"
    )(x)
    x = _efficientnet_norm(x, next(norm_names))
    gates = (f"{name}.se.conv_reduce", f"{name}.se.conv_expand")
    x = squeeze_excite(x, gates, entering // 4, "silu")
    return _efficientnet_norm(conv(x, projection_name, block.width, 1), next(norm_names), None)


def convnext(x: Tensor, shape: ConvNextShape) -> Built:
    """Build a ConvNeXt on `x`."""
    x = LayerNorm(name="stem.1")(layers.Conv2D(shape.widths[0], 4, 4, name="stem.0")(x))
    stages = []
    for stage, (width, depth) in enumerate(zip(shape.widths, shape.depths, strict=True)):
        if stage > 0:
            x = LayerNorm(name=f"stages.{stage}.downsample.0")(x)
            x = layers.Conv2D(width, 2, 2, name=f"stages.{stage}.downsample.1")(x)
        for block in range(depth):
            name = f"stages.{stage}.blocks.{block}"
            y = layers.DepthwiseConv2D(7, padding="same", name=f"{name}.conv_dw")(x)
            y = mlp(LayerNorm(name=f"{name}.norm")(y), f"{name}.mlp", 4 * width)
            x = layers.Add()([x, LayerScale(name=name)(y)])
        stages.append(x)
    if not shape.whole:
        return Built(stages, average(x))
    return Built(stages, LayerNorm(name="head.norm")(average(x)))
