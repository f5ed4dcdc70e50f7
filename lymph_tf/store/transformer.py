"""A Vision Transformer's checkpoint: what network it holds, and its tensors under timm's names."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.errors import InputError
from lymph_tf.settings.foundation import FOUNDATION_MODELS, FoundationModel, foundation_model
from lymph_tf.settings.schema import ModelSettings
from lymph_tf.settings.vit import USUAL_SIZE, Mlp, TensorShapes, VitShape
from lymph_tf.store.layouts import (
    CONFIG,
    PREPROCESSOR,
    Layout,
    layout_of,
    preprocessor_normalisation,
)
from lymph_tf.store.tensors import Tensors, open_tensors

# Checkpoints stored for more were adapted to large photographs, and cost up to five times as much.
_LARGEST_KEPT_SIZE = 256
# What a named model's checkpoint must share with its entry, with the word for it in a message.
_COMPARED = {
    "width": "width",
    "depth": "depth",
    "patch": "patch size",
    "mlp": "MLP",
    "hidden": "MLP width",
    "class_tokens": "number of class tokens",
    "registers": "number of registers",
    "prefix_positions": "use of positions for the class and register tokens",
    "layer_scale": "use of layer scale",
    "qkv_bias": "use of an attention bias",
    "patch_bias": "use of a patch bias",
    "pre_norm": "use of a first norm",
    "norm_after_pooling": "use of a norm after pooling",
    "heads": "number of heads",
}


@dataclass(frozen=True)
class Transformer:
    """A checkpoint that has been checked, tensor for tensor, against its `shape`."""

    shape: VitShape  # at the size at which it is to be run
    known_as: tuple[FoundationModel, ...]  # the published models that it is, or may be
    _file: Tensors
    _layout: Layout

    @property
    def shapes(self) -> TensorShapes:
        return self.shape.tensors()

    def read(self, name: str) -> Array:
        tensor = np.concatenate([self._file.read(part) for part in self._layout.stored_as(name)])
        return self._positions(tensor) if name == "pos_embed" else tensor

    def _positions(self, stored: Array) -> Array:
        """Resample the patches' positions to our grid, and give registers that have none zeros."""
        shape = self.shape
        if not shape.prefix_positions:
            count = 0
        elif self._layout.positions_skip_registers:
            count = shape.class_tokens
        else:
            count = shape.prefix
        prefix, patches = stored[0, :count], stored[0, count:]
        side = math.isqrt(len(patches))
        if side != shape.grid:
            mix = _bicubic(side, shape.grid, self._layout.antialiases)
            square = patches.reshape(side, side, -1)
            patches = np.einsum("ia,jb,abw->ijw", mix, mix, square, optimize=True)
            patches = patches.reshape(shape.grid**2, -1)
        zeros = np.zeros((shape.positions - count - len(patches), shape.width), np.float32)
        return np.concatenate([prefix, zeros, patches])[None]


def _bicubic(old: int, new: int, antialias: bool) -> Array:
    """Give the (new, old) matrix by which PyTorch resizes a row: Pillow's, or else OpenCV's."""
    import cv2
    from PIL import Image

    identity = np.eye(old, dtype=np.float32)
    if antialias:
        return np.asarray(Image.fromarray(identity).resize((old, new), Image.Resampling.BICUBIC))
    return np.asarray(cv2.resize(identity, (old, new), interpolation=cv2.INTER_CUBIC))


def open_transformer(model: ModelSettings, path: Path) -> Transformer:
    """Check the checkpoint at `path` against `model.backbone`, from its headers and configs."""
    file, entry = open_tensors(path), foundation_model(model.backbone)
    layout = layout_of(file.shapes)
    try:
        found = _stored_shape(file.shapes, layout, path.parent, entry)
        _require_every_tensor(found, file.shapes, layout)
        shape = _as_entry(found, entry) if entry else found
    except (ValueError, TypeError, AttributeError, IndexError, RecursionError) as error:
        if entry:
            raise InputError(
                f"{path}: not the weights of {entry.name}, since {error}. Give the checkpoint "
                f"from {entry.hub_id}, or set model.backbone to the model that it holds."
            ) from error
        raise InputError(
            f"{path}: not a Vision Transformer that lymph-tf can build, since {error}. Give a "
            "ViT or DINOv2 as timm or transformers saves it; or name its model in "
            "model.backbone, and give this file as model.weights."
        ) from error
    known_as = (entry,) if entry else _lookalikes(found, path)
    if known_as and not entry:
        shape = replace(
            _as_entry(found, known_as[0]), normalisation=known_as[0].shape.normalisation
        )
    return Transformer(at_input_size(shape, model), known_as, file, layout)


def at_input_size(shape: VitShape, model: ModelSettings) -> VitShape:
    """Set the size at which a transformer is run: `model.input_size`, or else its usual one."""
    size = model.input_size
    if size == "auto":
        size = shape.input_size
        if size > _LARGEST_KEPT_SIZE:
            size = USUAL_SIZE // shape.patch * shape.patch
    elif size % shape.patch:
        raise InputError(
            f"model.input_size: {model.backbone} cuts a tile into patches of {shape.patch} px, "
            f"and {size} is no multiple of that. Leave it at auto."
        )
    return replace(shape, input_size=size)


def _stored_shape(
    shapes: TensorShapes, layout: Layout, folder: Path, entry: FoundationModel | None
) -> VitShape:
    """Work out the network from a few telling tensors, and from its configs."""

    def has(name: str) -> bool:
        return layout.stored_as(name)[0] in shapes

    def shape_of(name: str) -> tuple[int, ...]:
        if not has(name):
            raise ValueError(f"it has no tensor {layout.stored_as(name)[0]}")
        return shapes[layout.stored_as(name)[0]]

    width, _, patch, _ = shape_of("patch_embed.proj.weight")
    hidden = shape_of("blocks.0.mlp.fc2.weight")[1]
    mlp: Mlp = "swiglu"
    if not has("blocks.0.mlp.fc1_g.weight"):
        mlp = "gelu" if shape_of("blocks.0.mlp.fc1.weight")[0] == hidden else "packed_swiglu"
    depth = 0
    while has(f"blocks.{depth}.attn.proj.weight"):
        depth += 1
    class_tokens = shape_of("cls_token")[1] if has("cls_token") else 0
    positions = shape_of("pos_embed")[1]
    grid = math.isqrt(positions)  # a few tokens before the patches never make up another row

    stated = layout.stated(folder, width)
    heads, normalisation = stated.heads, stated.normalisation
    if entry:
        heads = heads or entry.shape.heads
        if "normalisation" not in entry.unconfirmed:
            normalisation = entry.shape.normalisation
    if not heads or width % heads:
        raise ValueError(f"no {CONFIG} beside it gives the number of heads")
    if not normalisation:
        raise ValueError(f"no {CONFIG} or {PREPROCESSOR} beside it gives the pixels' mean and SD")
    if mlp == "gelu" and stated.activation != "gelu":
        raise ValueError(f"the activation {stated.activation} is not supported")
    return VitShape(
        width=width,
        depth=depth,
        heads=heads,
        patch=patch,
        hidden=hidden,
        mlp=mlp,
        class_tokens=class_tokens,
        registers=shape_of("reg_token")[1] if has("reg_token") else 0,
        prefix_positions=positions > grid**2,
        layer_scale=has("blocks.0.ls1.gamma"),
        qkv_bias=has("blocks.0.attn.qkv.bias"),
        patch_bias=has("patch_embed.proj.bias"),
        pre_norm=has("norm_pre.weight"),
        norm_after_pooling=has("fc_norm.weight"),
        epsilon=stated.epsilon,
        output=stated.output if class_tokens else "mean",
        normalisation=normalisation,
        input_size=grid * patch,
    )


def _require_every_tensor(shape: VitShape, stored: TensorShapes, layout: Layout) -> None:
    tensors = shape.tensors()
    if layout.positions_skip_registers:
        tensors["pos_embed"] = (1, shape.class_tokens + shape.grid**2, shape.width)
    expected: TensorShapes = {}
    for name, (rows, *rest) in tensors.items():
        parts = layout.stored_as(name)
        expected |= {part: (rows // len(parts), *rest) for part in parts}
    for name, wanted in expected.items():
        if name not in stored:
            raise ValueError(f"it has no tensor {name}")
        if stored[name] != wanted:
            raise ValueError(f"its {name} has the shape {stored[name]}, not {wanted}")
    for name in stored:
        if name not in expected and not layout.is_spare(name):
            raise ValueError(f"the network has no place for its {name}")


def _differences(found: VitShape, entry: FoundationModel) -> list[str]:
    ours, published = vars(found), vars(entry.shape)
    return [
        f"its {words} is {ours[field]}, not {published[field]}"
        for field, words in _COMPARED.items()
        if ours[field] != published[field] and field not in entry.unconfirmed
    ]


def _as_entry(found: VitShape, entry: FoundationModel) -> VitShape:
    """Require a published model's shape, and add how that model is meant to be run."""
    if differences := _differences(found, entry):
        raise ValueError(" and ".join(differences[:3]))
    usual = entry.shape
    return replace(found, output=usual.output, margin=usual.margin, input_size=usual.input_size)


def _lookalikes(found: VitShape, path: Path) -> tuple[FoundationModel, ...]:
    """Find the published models whose tensors an unnamed checkpoint has.

    Given weights from a file, timm's `save_for_hf` writes the bare architecture's normalisation.
    So where the config disagrees with the published model's, the user must say which is right.
    """
    alike = tuple(
        entry
        for entry in FOUNDATION_MODELS.values()
        if entry.distinctive
        and entry.shape.input_size == found.input_size
        and not _differences(found, entry)
    )
    if not alike or np.allclose(found.normalisation, alike[0].shape.normalisation, atol=1e-3):
        return alike
    if preprocessor_normalisation(path.parent):
        return ()
    name, right = alike[0].name, alike[0].shape.normalisation
    raise InputError(
        f"{path}: has the tensors of {' or '.join(entry.name for entry in alike)}, but its config "
        f"gives the pixels' mean as {found.normalisation.mean}, not {right.mean}. Set "
        f"model.backbone={name} and model.weights={path.parent}. If it is another model, state "
        f"its image_mean and image_std in a {PREPROCESSOR} beside it."
    )
