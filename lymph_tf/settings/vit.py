"""The shape of a Vision Transformer, read from a timm checkpoint and its config."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from safetensors import SafetensorError, safe_open

from lymph_tf.errors import InputError

# The number of heads is the one thing that the tensors do not show.
_HEADS = {"tiny": 3, "small": 6, "base": 12, "large": 16, "huge": 16, "so400m": 16, "giant": 16}
_UNSUPPORTED = ("quickgelu", "siglip", "rope")


@dataclass(frozen=True)
class VitShape:
    input_size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    patch: int
    width: int
    depth: int
    heads: int
    hidden: int
    mlp: Literal["gelu", "swiglu", "packed_swiglu"]
    class_tokens: int
    registers: int
    positions: int
    layer_scale: bool
    qkv_bias: bool
    patch_bias: bool
    pre_norm: bool
    mean_pooling: bool
    norm_after_pooling: bool
    epsilon: float


def read_shape(weights: Path) -> VitShape:
    """`weights` is a `model.safetensors` with timm's `config.json` beside it."""
    try:
        return _read(weights)
    except (OSError, KeyError, ValueError, TypeError, SafetensorError) as error:
        raise InputError(
            f"{weights.parent}: not a timm Vision Transformer that lymph-tf can build ({error!r}). "
            "Save it with timm.models.save_for_hf(model, folder, model_args=..., "
            "safe_serialization=True), with num_heads among the model_args."
        ) from error


def _read(weights: Path) -> VitShape:
    config = json.loads(weights.with_name("config.json").read_bytes())
    with safe_open(weights, "numpy") as file:
        shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    name, arguments = config["architecture"], config.get("model_args", {})
    pretrained = config.get("pretrained_cfg", config)
    pooling = arguments.get("global_pool", config.get("global_pool", "token"))
    if pooling not in ("token", "avg", "") or any(word in name for word in _UNSUPPORTED):
        raise ValueError(f"{name} with {pooling!r} pooling is not supported")
    width, _, patch, _ = shapes["patch_embed.proj.weight"]
    hidden = shapes["blocks.0.mlp.fc2.weight"][1]
    mlp: Literal["gelu", "swiglu", "packed_swiglu"] = "swiglu"
    if "blocks.0.mlp.fc1.weight" in shapes:
        mlp = "gelu" if shapes["blocks.0.mlp.fc1.weight"][0] == hidden else "packed_swiglu"
    if mlp == "gelu" and arguments.get("act_layer", "gelu") != "gelu":
        raise ValueError(f"the activation {arguments['act_layer']} is not supported")
    classes, registers = (shapes.get(key, (0, 0))[1] for key in ("cls_token", "reg_token"))
    positions = shapes["pos_embed"][1]
    return VitShape(
        input_size=math.isqrt(
            positions if _is_square(positions) else positions - classes - registers
        )
        * patch,
        mean=tuple(pretrained["mean"]),
        std=tuple(pretrained["std"]),
        patch=patch,
        width=width,
        depth=sum(key.endswith("attn.qkv.weight") for key in shapes),
        heads=arguments.get("num_heads") or (24 if width == 1536 else _HEADS[name.split("_")[1]]),
        hidden=hidden,
        mlp=mlp,
        class_tokens=classes,
        registers=registers,
        positions=positions,
        layer_scale="blocks.0.ls1.gamma" in shapes,
        qkv_bias="blocks.0.attn.qkv.bias" in shapes,
        patch_bias="patch_embed.proj.bias" in shapes,
        pre_norm="norm_pre.weight" in shapes,
        mean_pooling=pooling == "avg" or not classes,
        norm_after_pooling="fc_norm.weight" in shapes,
        epsilon=1e-5 if "clip" in name else 1e-6,
    )


def _is_square(number: int) -> bool:
    return math.isqrt(number) ** 2 == number
