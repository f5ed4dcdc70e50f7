"""The shape of a Vision Transformer, with the tensors and the cost that follow from it."""

import math
from dataclasses import dataclass
from typing import Literal

from lymph_tf.settings.backbones import IMAGENET, Normalisation

Mlp = Literal["gelu", "swiglu", "packed_swiglu"]  # packed: one first matrix, the gate first
Output = Literal["class", "mean", "class_and_mean"]  # the class token, the patches' mean, or both
TensorShapes = dict[str, tuple[int, ...]]
USUAL_SIZE = 224  # pixels a side, at which every pathology foundation model is meant to be run


@dataclass(frozen=True)
class VitShape:
    """All that decides a transformer's output, apart from its weights."""

    width: int
    depth: int
    heads: int
    patch: int
    hidden: int
    mlp: Mlp = "gelu"
    class_tokens: int = 1
    registers: int = 0
    prefix_positions: bool = True  # whether the class and register tokens get positions too
    layer_scale: bool = False
    qkv_bias: bool = True
    patch_bias: bool = True
    pre_norm: bool = False
    norm_after_pooling: bool = False
    epsilon: float = 1e-6
    output: Output = "class"
    normalisation: Normalisation = IMAGENET
    input_size: int = USUAL_SIZE
    margin: int = 0  # pixels cut from each side of a tile that was resized to be that much larger

    @property
    def prefix(self) -> int:
        """The number of tokens that come before the patches."""
        return self.class_tokens + self.registers

    @property
    def grid(self) -> int:
        """The number of patches along a side."""
        return self.input_size // self.patch

    @property
    def positions(self) -> int:
        if self.prefix_positions:
            return self.prefix + self.grid**2
        return self.grid**2

    @property
    def features(self) -> int:
        """The length of a tile's feature vector."""
        return 2 * self.width if self.output == "class_and_mean" else self.width

    @property
    def parameters(self) -> int:
        return sum(math.prod(shape) for shape in self.tensors().values())

    @property
    def weight_bytes(self) -> int:
        return 4 * self.parameters

    @property
    def gflop(self) -> float:
        """The arithmetic for one tile: every token meets every weight, and every other token."""
        tokens = self.prefix + self.grid**2
        return (2 * self.parameters * tokens + 4 * tokens**2 * self.width * self.depth) / 1e9

    def tensors(self) -> TensorShapes:
        """List every tensor of the network, named and shaped as in timm."""
        width = self.width
        found: TensorShapes = {
            "patch_embed.proj.weight": (width, 3, self.patch, self.patch),
            "pos_embed": (1, self.positions, width),
        }
        if self.patch_bias:
            found["patch_embed.proj.bias"] = (width,)
        if self.class_tokens:
            found["cls_token"] = (1, self.class_tokens, width)
        if self.registers:
            found["reg_token"] = (1, self.registers, width)
        if self.pre_norm:
            found |= _layer("norm_pre", width)
        block = self._block_tensors()
        for number in range(self.depth):
            found |= {f"blocks.{number}.{name}": shape for name, shape in block.items()}
        return found | _layer("fc_norm" if self.norm_after_pooling else "norm", width)

    def _block_tensors(self) -> TensorShapes:
        width, hidden = self.width, self.hidden
        found = _layer("norm1", width) | _layer("attn.qkv", 3 * width, width)
        if not self.qkv_bias:
            del found["attn.qkv.bias"]
        found |= _layer("attn.proj", width, width) | _layer("norm2", width)
        match self.mlp:
            case "gelu":
                found |= _layer("mlp.fc1", hidden, width)
            case "packed_swiglu":
                found |= _layer("mlp.fc1", 2 * hidden, width)
            case "swiglu":
                found |= _layer("mlp.fc1_g", hidden, width) | _layer("mlp.fc1_x", hidden, width)
        if self.layer_scale:
            found |= {"ls1.gamma": (width,), "ls2.gamma": (width,)}
        return found | _layer("mlp.fc2", width, hidden)


def _layer(name: str, outputs: int, *inputs: int) -> TensorShapes:
    return {f"{name}.weight": (outputs, *inputs), f"{name}.bias": (outputs,)}
