"""Finds a backbone's pretrained weights, and checks that they are that backbone's."""

import hashlib
import re
from pathlib import Path

from lymph_tf.errors import InputError
from lymph_tf.settings.backbones import BACKBONES, TENSOR_DIGESTS, SwinShape
from lymph_tf.settings.foundation import FOUNDATION_MODELS, foundation_model, split_revision
from lymph_tf.settings.loading import suggestion
from lymph_tf.settings.schema import ModelSettings
from lymph_tf.settings.vit import TensorShapes, VitShape
from lymph_tf.store.hub import CHECKPOINTS, download
from lymph_tf.store.tensors import open_tensors
from lymph_tf.store.transformer import at_input_size, open_transformer

_BUNDLE_ENCODERS = ("encoder.keras", "model/encoder.keras")
_CLASSIFIERS = ("fc.", "classifier.", "head.fc.")
_BUFFERS = ("num_batches_tracked", "relative_position_index", "attn_mask")


def find_weights(model: ModelSettings) -> Path | None:
    """Return the file of a backbone's weights, downloaded if need be; None for random ones."""
    if model.backbone in BACKBONES:
        return _built_in_weights(model)
    if model.backbone.endswith(".keras"):
        return _own_encoder(model)
    path = _transformer_weights(model)
    transformer_shape(model, path)
    return path


def transformer_shape(model: ModelSettings, weights: Path | None) -> VitShape:
    """Return the shape of a backbone that is neither built in nor a `.keras` file."""
    if weights:
        return open_transformer(model, weights).shape
    if entry := foundation_model(model.backbone):
        return at_input_size(entry.shape, model)
    raise _unknown(model.backbone)


def is_used(tensor: str) -> bool:
    """Say whether a built-in backbone has a place for this tensor of its timm checkpoint."""
    return not tensor.startswith(_CLASSIFIERS) and not tensor.endswith(_BUFFERS)


def tensor_digest(shapes: TensorShapes) -> str:
    """Hash the names and shapes of the tensors that a built-in backbone uses."""
    listed = sorted((name, list(shape)) for name, shape in shapes.items() if is_used(name))
    return hashlib.sha256(repr(listed).encode()).hexdigest()[:8]


def _built_in_weights(model: ModelSettings) -> Path | None:
    known = BACKBONES[model.backbone]
    hub_id = known.hub_id
    if isinstance(known.shape, SwinShape) and model.input_size not in ("auto", known.input_size):
        raise InputError(
            f"{model.backbone} takes {known.input_size} px. Leave model.input_size at auto."
        )
    if model.weights == "random":
        return None
    if model.weights == "imagenet":
        path = download(hub_id, None, configs=False)
    else:
        path = _file_in(Path(model.weights), (*_BUNDLE_ENCODERS, *CHECKPOINTS), "model.weights")
    if path.suffix == ".keras":
        return path
    digest = tensor_digest(open_tensors(path).shapes)
    if digest != TENSOR_DIGESTS[hub_id]:
        holds = [
            name for name, known in BACKBONES.items() if TENSOR_DIGESTS[known.hub_id] == digest
        ]
        remedy = f"Set model.backbone={holds[0]}" if holds else f"Give a checkpoint like {hub_id}"
        raise InputError(
            f"{path}: these are not weights of {model.backbone}, since their tensors' names or "
            f"shapes differ from its own. {remedy}."
        )
    return path


def _own_encoder(model: ModelSettings) -> Path:
    path = Path(model.backbone)
    if not path.is_file():
        raise InputError(f"{path}: no such file. Correct model.backbone.")
    if model.weights != "imagenet":
        raise InputError(f"{path}: holds its own weights. Leave model.weights alone.")
    return path


def _transformer_weights(model: ModelSettings) -> Path | None:
    entry, local = foundation_model(model.backbone), Path(model.backbone)
    name, revision = split_revision(model.backbone)
    if not entry and local.exists():
        if model.weights != "imagenet":
            raise InputError(f"{local}: holds its own weights. Leave model.weights alone.")
        return _file_in(local, CHECKPOINTS, "model.backbone")
    if not entry and not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        raise _unknown(model.backbone)
    if model.weights == "random":
        return None
    if model.weights != "imagenet":
        return _file_in(Path(model.weights), CHECKPOINTS, "model.weights")
    if entry:
        return download(entry.hub_id, revision, configs=True, gated=entry.gated != "no")
    return download(name, revision, configs=True)


def _file_in(given: Path, names: tuple[str, ...], key: str) -> Path:
    """Return `given` if it is a file, or else the first of `names` in that folder."""
    for path in (given, *(given / name for name in names)):
        if path.is_file():
            return path
    raise InputError(
        f"{given}: no weights there. Set {key} to a checkpoint, or to a folder that holds "
        f"{' or '.join(names)}."
    )


def _unknown(backbone: str) -> InputError:
    names = [*BACKBONES, *FOUNDATION_MODELS]
    hint = suggestion(backbone.lower(), names)
    return InputError(
        f"model.backbone: {backbone} is not a built-in backbone.{hint} "
        f"Give one of {', '.join(names)}; or, with model.weights left alone, a .keras file or a "
        "transformer's hub id or folder."
    )
