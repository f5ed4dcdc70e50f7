"""ResNet, RegNetY, EfficientNet and ConvNeXt."""

import math

from keras import layers

from lymph_tf.nets.families.blocks import Built, average, batch_norm, conv, mlp, squeeze_excite
from lymph_tf.nets.layers import LayerNorm, LayerScale, Tensor

# Kernel, stride, expansion, width and depth of each EfficientNet-B0 stage.
_EFFICIENTNET = (
    (3, 1, 1, 16, 1),
    (3, 2, 6, 24, 2),
    (5, 2, 6, 40, 2),
    (3, 2, 6, 80, 3),
    (5, 1, 6, 112, 3),
    (5, 2, 6, 192, 4),
    (3, 1, 6, 320, 1),
)


def resnet(x: Tensor, depths: tuple[int, ...], bottleneck: bool = False) -> Built:
    x = batch_norm(conv(x, "conv1", 64, 7, 2), "bn1", "relu")
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    stages = []
    for stage, depth in enumerate(depths):
        width = 64 * 2**stage
        for block in range(depth):
            name, stride = f"layer{stage + 1}.{block}", 2 if stage and not block else 1
            steps = [(width, 3, stride), (width, 3, 1)]
            if bottleneck:
                steps = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            y = x
            for number, step in enumerate(steps, 1):
                y = conv(y, f"{name}.conv{number}", *step)
                y = batch_norm(y, f"{name}.bn{number}", "relu" if number < len(steps) else None)
            if y.shape != x.shape:
                x = conv(x, f"{name}.downsample.0", y.shape[-1], 1, stride)
                x = batch_norm(x, f"{name}.downsample.1", None)
            x = layers.ReLU()(layers.Add()([x, y]))
        stages.append(x)
    return stages, average(x)


def regnety(x: Tensor, widths: tuple[int, ...], depths: tuple[int, ...], group: int) -> Built:
    def unit(x: Tensor, name: str, activation: str | None, *shape: int) -> Tensor:
        return batch_norm(conv(x, f"{name}.conv", *shape), f"{name}.bn", activation)

    x = unit(x, "stem", "relu", 32, 3, 2)
    stages = []
    for stage, (width, depth) in enumerate(zip(widths, depths, strict=True), 1):
        for block in range(depth):
            name, stride = f"s{stage}.b{block + 1}", 1 if block else 2
            y = unit(x, f"{name}.conv1", "relu", width, 1)
            y = unit(y, f"{name}.conv2", "relu", width, 3, stride, width // group)
            gates = (f"{name}.se.fc1", f"{name}.se.fc2")
            y = squeeze_excite(y, gates, round(x.shape[-1] / 4), "relu")
            y = unit(y, f"{name}.conv3", None, width, 1)
            if not block:
                x = unit(x, f"{name}.downsample", None, width, 1, stride)
            x = layers.ReLU()(layers.Add()([x, y]))
        stages.append(x)
    return stages, average(x)


def efficientnet(x: Tensor, widen: float, deepen: float) -> Built:
    def scaled(width: int) -> int:
        rounded = max(8, int(width * widen + 4) // 8 * 8)
        return rounded + 8 * (rounded < 0.9 * width * widen)

    def norm(x: Tensor, name: str, activation: str | None = "silu") -> Tensor:
        return batch_norm(x, name, activation, epsilon=1e-3)

    def inverted(x: Tensor, name: str, size: int, stride: int, expand: int, width: int) -> Tensor:
        entering, norms = x.shape[-1], (f"{name}.bn{number}" for number in (1, 2, 3))
        if expand > 1:
            x = norm(conv(x, f"{name}.conv_pw", entering * expand, 1), next(norms))
        x = layers.DepthwiseConv2D(size, stride, "same", use_bias=False, name=f"{name}.conv_dw")(x)
        gates = (f"{name}.se.conv_reduce", f"{name}.se.conv_expand")
        x = squeeze_excite(norm(x, next(norms)), gates, entering // 4, "silu")
        x = conv(x, f"{name}.conv_pwl" if expand > 1 else f"{name}.conv_pw", width, 1)
        return norm(x, next(norms), None)

    x = norm(layers.Conv2D(scaled(32), 3, 2, "same", use_bias=False, name="conv_stem")(x), "bn1")
    blocks = [
        (f"blocks.{stage}.{block}", size, 1 if block else stride, expand, scaled(width))
        for stage, (size, stride, expand, width, depth) in enumerate(_EFFICIENTNET)
        for block in range(math.ceil(depth * deepen))
    ]
    stages = []
    for number, block in enumerate(blocks):
        y = inverted(x, *block)
        if y.shape == x.shape:
            y = layers.Dropout(0.2 * number / len(blocks), noise_shape=(None, 1, 1, 1))(y)
            y = layers.Add()([x, y])
        elif y.shape[1] < x.shape[1]:
            stages.append(x)
        x = y
    x = norm(conv(x, "conv_head", scaled(1280), 1), "bn2")
    return [*stages[1:], x], average(x)


def convnext(x: Tensor, widths: tuple[int, ...], depths: tuple[int, ...]) -> Built:
    x = LayerNorm(name="stem.1")(layers.Conv2D(widths[0], 4, 4, name="stem.0")(x))
    stages = []
    for stage, (width, depth) in enumerate(zip(widths, depths, strict=True)):
        if stage:
            x = LayerNorm(name=f"stages.{stage}.downsample.0")(x)
            x = layers.Conv2D(width, 2, 2, name=f"stages.{stage}.downsample.1")(x)
        for block in range(depth):
            name = f"stages.{stage}.blocks.{block}"
            y = layers.DepthwiseConv2D(7, padding="same", name=f"{name}.conv_dw")(x)
            y = mlp(LayerNorm(name=f"{name}.norm")(y), f"{name}.mlp", 4 * width)
            x = layers.Add()([x, LayerScale(name=name)(y)])
        stages.append(x)
    return stages, LayerNorm(name="head.norm")(average(x))
