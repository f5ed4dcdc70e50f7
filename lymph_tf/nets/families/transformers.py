"""Swin, and the Vision Transformer that pathology foundation models use."""

from keras import layers, ops

from lymph_tf.nets.families.blocks import Built, average, mlp
from lymph_tf.nets.layers import (
    LayerNorm,
    LayerScale,
    SelfAttention,
    Tensor,
    Tokens,
    WindowAttention,
)
from lymph_tf.settings.backbones import SwinShape
from lymph_tf.settings.vit import VitShape

_WINDOW = 7  # patches a side


def swin(x: Tensor, shape: SwinShape) -> Built:
    """Build a Swin Transformer on `x`."""

    def norm(x: Tensor, name: str) -> Tensor:
        return LayerNorm(1e-5, name=name)(x)

    width = shape.width
    x = norm(layers.Conv2D(width, 4, 4, name="patch_embed.proj")(x), "patch_embed.norm")
    stages = []
    for stage, depth in enumerate(shape.depths):
        if stage > 0:  # each 2 x 2 block of patches is merged into one
            half = x.shape[1] // 2
            x = layers.Permute((1, 3, 4, 2, 5))(layers.Reshape((half, 2, half, 2, width))(x))
            x = norm(layers.Reshape((half, half, 4 * width))(x), f"layers.{stage}.downsample.norm")
            width *= 2
            x = layers.Dense(width, use_bias=False, name=f"layers.{stage}.downsample.reduction")(x)
        for block in range(depth):
            name = f"layers.{stage}.blocks.{block}"
            shifted = block % 2 == 1 and x.shape[1] > _WINDOW
            shift = _WINDOW // 2 if shifted else 0
            y = layers.Dense(3 * width, name=f"{name}.attn.qkv")(norm(x, f"{name}.norm1"))
            y = WindowAttention(width // 32, _WINDOW, shift, name=f"{name}.attn")(y)
            x = layers.Add()([x, layers.Dense(width, name=f"{name}.attn.proj")(y)])
            x = layers.Add()([x, mlp(norm(x, f"{name}.norm2"), f"{name}.mlp", 4 * width)])
        stages.append(x)
    x = norm(x, "norm")
    return Built([*stages[:-1], x], average(x))


def vit(x: Tensor, shape: VitShape) -> Built:
    """Build a Vision Transformer on `x`."""

    def norm(x: Tensor, name: str) -> Tensor:
        return LayerNorm(shape.epsilon, name=name)(x)

    def add(x: Tensor, y: Tensor, name: str) -> Tensor:
        return layers.Add()([x, LayerScale(name=name)(y) if shape.layer_scale else y])

    prefix = shape.prefix
    x = layers.Conv2D(
        shape.width, shape.patch, shape.patch, use_bias=shape.patch_bias, name="patch_embed.proj"
    )(x)
    grid = x.shape[1:]
    x = layers.Reshape((-1, shape.width))(x)
    x = Tokens(shape.class_tokens, shape.registers, shape.positions, name="_tokens")(x)
    if shape.pre_norm:
        x = norm(x, "norm_pre")
    stages = []
    for block in range(shape.depth):
        name = f"blocks.{block}"
        # Taken before the last block: after it, patches no longer reach the class token.
        if (shape.depth - 1 - block) % max(1, shape.depth // 4) == 0:
            stages.append(layers.Reshape(grid)(x[:, prefix:]))
            patches = layers.Reshape((-1, shape.width))(stages[-1])
            x = layers.Concatenate(axis=1)([x[:, :prefix], patches]) if prefix else patches
        y = norm(x, f"{name}.norm1")
        y = layers.Dense(3 * shape.width, use_bias=shape.qkv_bias, name=f"{name}.attn.qkv")(y)
        y = layers.Dense(shape.width, name=f"{name}.attn.proj")(SelfAttention(shape.heads)(y))
        x = add(x, y, f"{name}.ls1")
        x = add(x, _feed_forward(norm(x, f"{name}.norm2"), f"{name}.mlp", shape), f"{name}.ls2")
    if not shape.norm_after_pooling:
        x = norm(x, "norm")
    pooled = _pooled(x, shape)
    if shape.norm_after_pooling:
        pooled = norm(pooled, "fc_norm")
    return Built(stages, pooled)


def _pooled(tokens: Tensor, shape: VitShape) -> Tensor:
    if shape.output == "class":
        return tokens[:, 0]
    mean = layers.GlobalAveragePooling1D()(tokens[:, shape.prefix :])
    if shape.output == "mean":
        return mean
    return layers.Concatenate()([tokens[:, 0], mean])


def _feed_forward(x: Tensor, name: str, shape: VitShape) -> Tensor:
    if shape.mlp == "gelu":
        return mlp(x, name, shape.hidden)
    if shape.mlp == "packed_swiglu":
        gate, value = ops.split(layers.Dense(2 * shape.hidden, name=f"{name}.fc1")(x), 2, axis=-1)
    else:
        gate, value = (layers.Dense(shape.hidden, name=f"{name}.fc1_{part}")(x) for part in "gx")
    gated = layers.Multiply()([layers.Activation("silu")(gate), value])
    return layers.Dense(shape.width, name=f"{name}.fc2")(gated)
