"""Finds pretrained weights: in a local file or folder, or on huggingface.co."""

import re
from pathlib import Path

from lymph_tf.errors import InputError
from lymph_tf.settings.backbones import BACKBONES
from lymph_tf.settings.loading import suggestion
from lymph_tf.settings.schema import ModelSettings

_CHECKPOINT = "model.safetensors"


def find_weights(model: ModelSettings) -> Path | None:
    """A `.safetensors` or `.keras` file, downloaded if need be; None for random weights."""
    if model.weights not in ("imagenet", "random"):
        given = Path(model.weights)
        inside = ("encoder.keras", "model/encoder.keras", _CHECKPOINT)
        for path in (given, *(given / name for name in inside)):
            if path.is_file():
                _require_known(model.backbone)
                return path
        raise InputError(
            f"{given}: no weights there. Set model.weights to imagenet, a timm .safetensors "
            "file, or an earlier bundle."
        )
    if model.backbone in BACKBONES or model.weights == "random":
        _require_known(model.backbone)
        hub_id = BACKBONES[model.backbone].hub_id
        return None if model.weights == "random" else _download(hub_id, _CHECKPOINT)
    local = Path(model.backbone)
    if local.is_dir():
        return _local_checkpoint(local)
    if local.suffix == ".keras":
        if not local.is_file():
            raise InputError(f"{local}: no such file. Correct model.backbone.")
        return local
    hub_id = re.sub(r"^hf[-_]hub:", "", model.backbone)
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", hub_id):
        _require_known(model.backbone)
    _download(hub_id, "config.json")
    return _download(hub_id, _CHECKPOINT)


def _require_known(backbone: str) -> None:
    if backbone not in BACKBONES:
        raise InputError(
            f"model.backbone: {backbone} is not a built-in backbone."
            f"{suggestion(backbone, BACKBONES)} Give one of {', '.join(BACKBONES)}; or, with "
            "model.weights left alone, a .keras file or a timm transformer's hub id or folder."
        )


def _local_checkpoint(folder: Path) -> Path:
    if not (folder / _CHECKPOINT).is_file():
        raise InputError(
            f"{folder}: holds no {_CHECKPOINT}. Save the model there with "
            "timm.models.save_for_hf(model, folder, safe_serialization=True)."
        )
    return folder / _CHECKPOINT


def _download(hub_id: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(hub_id, name)
        return Path(cached if isinstance(cached, str) else hf_hub_download(hub_id, name))
    except Exception as error:  # the hub client raises its HTTP library's errors too
        raise InputError(
            f"{hub_id}: {name} cannot be downloaded from huggingface.co "
            f"({type(error).__name__}). Run `lymph-tf fetch` on a machine with internet and "
            f"share its HF_HOME, or give a local copy with --set model.weights=FILE "
            "(for a transformer, model.backbone=FOLDER)."
        ) from error
