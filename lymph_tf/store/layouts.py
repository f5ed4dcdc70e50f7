"""How timm and `transformers` each store a Vision Transformer."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from lymph_tf.settings.backbones import Normalisation
from lymph_tf.settings.vit import Output, TensorShapes

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
# timm's configs often leave out the number of heads, which no tensor shows.
_HEADS_BY_WIDTH = {192: 3, 384: 6, 768: 12, 1024: 16, 1152: 16, 1280: 16, 1408: 16, 1536: 24}
_UNSUPPORTED = ("quickgelu", "siglip", "rope")
_TIMM_OUTPUTS: dict[str, Output] = {"token": "class", "avg": "mean", "": "class_and_mean"}
_TRANSFORMERS_TYPES = ("vit", "dinov2", "dinov2_with_registers")
_CLASS_TOKEN = "embeddings.cls_token"
# Parts of timm's names, and what `transformers` has in their place.
_RENAMED = {
    "^cls_token": _CLASS_TOKEN,
    "^reg_token": "embeddings.register_tokens",
    "^pos_embed": "embeddings.position_embeddings",
    "^patch_embed.proj": "embeddings.patch_embeddings.projection",
    r"^norm\.": "layernorm.",
    "^blocks": "encoder.layer",
    "attn.proj": "attention.output.dense",
    r"ls(\d).gamma": r"layer_scale\1.lambda1",
}
_RENAMED_IN_VIT = {
    "norm1": "layernorm_before",
    "norm2": "layernorm_after",
    "mlp.fc1": "intermediate.dense",
    "mlp.fc2": "output.dense",
}
_RENAMED_IN_SWIGLU = {"mlp.fc1": "mlp.weights_in", "mlp.fc2": "mlp.weights_out"}


@dataclass(frozen=True)
class Stated:
    """What a checkpoint's configs say, where the tensors cannot. None: they do not say."""

    heads: int | None
    epsilon: float
    output: Output
    activation: str
    normalisation: Normalisation | None


class Layout(Protocol):
    def stored_as(self, name: str) -> list[str]:
        """Name the tensors of the file that, joined, make the tensor that timm calls `name`."""

    def is_spare(self, stored_name: str) -> bool:
        """Say whether a tensor of the file has no part in the features."""

    def stated(self, folder: Path, width: int) -> Stated:
        """Read the configs in `folder`, if there are any."""

    @property
    def antialiases(self) -> bool:
        """Whether the library smooths positions as it resamples them."""

    @property
    def positions_skip_registers(self) -> bool:
        """Whether the class token has a position, although the registers have none."""


def layout_of(shapes: TensorShapes) -> Layout:
    """Tell timm's layout from that of `transformers`, by the tensors' names."""
    for name in shapes:
        if name.endswith(_CLASS_TOKEN):
            return _Transformers(name.removesuffix(_CLASS_TOKEN), shapes)
    return _Timm()


def read_config(path: Path) -> dict[str, Any]:
    """Read a JSON config, or give an empty one if there is no such file."""
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def preprocessor_normalisation(folder: Path) -> Normalisation | None:
    """Read the mean and deviation that a `transformers` checkpoint states, if it does."""
    preprocessor = read_config(folder / PREPROCESSOR)
    if not preprocessor.get("do_normalize", True):
        return Normalisation((0, 0, 0), (1, 1, 1))
    return _normalisation(preprocessor.get("image_mean"), preprocessor.get("image_std"))


def _normalisation(mean: Any, std: Any) -> Normalisation | None:
    if mean is None or std is None:
        return None
    found = Normalisation(tuple(map(float, mean)), tuple(map(float, std)))
    if len(found.mean) != 3 or len(found.std) != 3 or not min(found.std) > 0:
        raise ValueError(f"its mean {mean} and SD {std} are not those of three colours")
    return found


class _Timm:
    antialiases = True
    positions_skip_registers = False

    def stored_as(self, name: str) -> list[str]:
        return [name]

    def is_spare(self, stored_name: str) -> bool:
        return stored_name.startswith("head.") or stored_name == "mask_token"

    def stated(self, folder: Path, width: int) -> Stated:
        config = read_config(folder / CONFIG)
        architecture, arguments = config.get("architecture", ""), config.get("model_args", {})
        pooling = arguments.get("global_pool", config.get("global_pool", "token"))
        if pooling not in _TIMM_OUTPUTS or any(word in architecture for word in _UNSUPPORTED):
            raise ValueError(f"{architecture} with {pooling!r} pooling is not supported")
        pretrained = config.get("pretrained_cfg", config)
        own = _normalisation(pretrained.get("mean"), pretrained.get("std"))
        return Stated(
            heads=arguments.get("num_heads") or _HEADS_BY_WIDTH.get(width),
            epsilon=1e-5 if "clip" in architecture else 1e-6,
            output=_TIMM_OUTPUTS[pooling],
            activation=arguments.get("act_layer") or "gelu",
            normalisation=preprocessor_normalisation(folder) or own,
        )


class _Transformers:
    positions_skip_registers = True

    def __init__(self, prefix: str, shapes: TensorShapes) -> None:
        self._prefix = prefix  # such as "vit.", where the network was saved inside a classifier
        self._is_vit = any("layernorm_before" in name for name in shapes)
        self._renamed = dict(_RENAMED)
        if self._is_vit:
            self._renamed |= _RENAMED_IN_VIT
        if any("weights_in" in name for name in shapes):
            self._renamed |= _RENAMED_IN_SWIGLU
        # Of its classes, only DINOv2 with registers does.
        self.antialiases = self.stored_as("reg_token")[0] in shapes

    def stored_as(self, name: str) -> list[str]:
        for pattern, replacement in self._renamed.items():
            name = re.sub(pattern, replacement, name)
        name = self._prefix + name
        if "attn.qkv" not in name:
            return [name]
        parts = ("query", "key", "value")
        return [name.replace("attn.qkv", f"attention.attention.{part}") for part in parts]

    def is_spare(self, stored_name: str) -> bool:
        name = stored_name.removeprefix(self._prefix)
        return name.startswith(("classifier.", "pooler.", "embeddings.mask_token"))

    def stated(self, folder: Path, width: int) -> Stated:
        config = read_config(folder / CONFIG)
        if config.get("model_type", "vit") not in _TRANSFORMERS_TYPES:
            raise ValueError(f"the model type {config['model_type']} is not supported")
        return Stated(
            heads=config.get("num_attention_heads") or _HEADS_BY_WIDTH.get(width),
            epsilon=float(config.get("layer_norm_eps", 1e-12 if self._is_vit else 1e-6)),
            output="class",
            activation=config.get("hidden_act", "gelu"),
            normalisation=preprocessor_normalisation(folder),
        )
