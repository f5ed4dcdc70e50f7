"""The pathology foundation models that `model.backbone` takes by name.

The facts are from each model's card and from the loaders of TRIDENT and LazySlide.
"""

import re
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from lymph_tf.settings.backbones import Normalisation
from lymph_tf.settings.vit import VitShape

FOUNDATION_MPP = 0.5  # 20x, at which all of them were trained


class Licence(NamedTuple):
    name: str
    may_pass_on: bool  # to anyone, for any use


@dataclass(frozen=True)
class FoundationModel:
    """One published model. A checkpoint must have its shape, but for the `unconfirmed` fields."""

    name: str
    hub_id: str
    shape: VitShape
    licence: Licence
    gated: Literal["yes", "no", "perhaps"] = "yes"
    unconfirmed: tuple[str, ...] = ()  # fields of `shape` that are read from the checkpoint
    distinctive: bool = False  # no general-purpose network is published with the same tensors


_APACHE = Licence("Apache-2.0", may_pass_on=True)
_NO_DERIVATIVES = Licence("CC BY-NC-ND", may_pass_on=False)
_NON_COMMERCIAL = Licence("non-commercial", may_pass_on=False)

_HALF = Normalisation((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
_OPTIMUS = Normalisation((0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517))
_HIBOU = Normalisation((0.7068, 0.5755, 0.722), (0.195, 0.2316, 0.1816))
_LUNIT = Normalisation((0.70322989, 0.53606487, 0.66096631), (0.21716536, 0.26081574, 0.20723464))

_SMALL = VitShape(width=384, depth=12, heads=6, patch=16, hidden=1536)
_BASE = VitShape(width=768, depth=12, heads=12, patch=16, hidden=3072)
_LARGE = VitShape(width=1024, depth=24, heads=16, patch=16, hidden=4096, layer_scale=True)
_GATED_BASE = replace(_BASE, patch=14, hidden=2048, mlp="packed_swiglu", layer_scale=True)
_GATED_LARGE = replace(_LARGE, patch=14, hidden=2736, mlp="packed_swiglu")
_GIANT = replace(_GATED_LARGE, width=1536, depth=40, heads=24, hidden=4096)
_VIRCHOW = replace(_GATED_LARGE, width=1280, depth=32, hidden=3416, output="class_and_mean")
_H_OPTIMUS = replace(_GIANT, registers=4, prefix_positions=False, normalisation=_OPTIMUS)
_DETAILS = ("patch", "hidden", "mlp", "layer_scale", "registers", "prefix_positions")


def _kaiko(name: str, architecture: str, shape: VitShape, *unconfirmed: str) -> FoundationModel:
    hub_id = f"1aurent/{architecture}.kaiko_ai_towards_large_pathology_fms"
    shape = replace(shape, normalisation=_HALF)
    return FoundationModel(name, hub_id, shape, _NON_COMMERCIAL, "no", unconfirmed)


_MODELS = (
    FoundationModel("uni", "MahmoodLab/UNI", _LARGE, _NO_DERIVATIVES, distinctive=True),
    FoundationModel(
        "uni2_h",
        "MahmoodLab/UNI2-h",
        replace(_GIANT, depth=24, registers=8, prefix_positions=False),
        _NO_DERIVATIVES,
        distinctive=True,
    ),
    FoundationModel("virchow", "paige-ai/Virchow", _VIRCHOW, _APACHE, distinctive=True),
    FoundationModel(
        "virchow2",
        "paige-ai/Virchow2",
        replace(_VIRCHOW, registers=4),
        _NO_DERIVATIVES,
        distinctive=True,
    ),
    FoundationModel(
        "h_optimus_0", "bioptimus/H-optimus-0", _H_OPTIMUS, _APACHE, "perhaps", distinctive=True
    ),
    FoundationModel(
        "h_optimus_1", "bioptimus/H-optimus-1", _H_OPTIMUS, _NO_DERIVATIVES, distinctive=True
    ),
    FoundationModel(
        "h0_mini",
        "bioptimus/H0-mini",
        replace(_GATED_BASE, registers=4, prefix_positions=False, normalisation=_OPTIMUS),
        _NO_DERIVATIVES,
        unconfirmed=(*_DETAILS, "normalisation"),
    ),
    FoundationModel(
        "prov_gigapath",
        "prov-gigapath/prov-gigapath",
        replace(_GIANT, patch=16, margin=16),
        Licence("Apache-2.0 with conditions", may_pass_on=False),
        distinctive=True,
    ),
    FoundationModel("phikon", "owkin/phikon", _BASE, _NON_COMMERCIAL, "no", ("patch", "hidden")),
    FoundationModel("phikon_v2", "owkin/phikon-v2", _LARGE, _NON_COMMERCIAL, "no", _DETAILS),
    FoundationModel(
        "hibou_b",
        "histai/hibou-b",
        replace(_GATED_BASE, registers=4, normalisation=_HIBOU),
        _APACHE,
        unconfirmed=("patch", "hidden"),
    ),
    FoundationModel(
        "hibou_l",
        "histai/hibou-L",
        replace(_GATED_LARGE, registers=4, normalisation=_HIBOU),
        _APACHE,
        unconfirmed=("patch", "hidden"),
    ),
    FoundationModel(
        "midnight",
        "kaiko-ai/midnight",
        replace(_GIANT, output="class_and_mean", normalisation=_HALF),
        Licence("MIT", may_pass_on=True),
        "perhaps",
        ("patch", "hidden", "mlp", "layer_scale"),
    ),
    _kaiko("kaiko_s16", "vit_small_patch16_224", _SMALL),
    _kaiko("kaiko_s8", "vit_small_patch8_224", replace(_SMALL, patch=8)),
    _kaiko("kaiko_b16", "vit_base_patch16_224", _BASE),
    _kaiko("kaiko_b8", "vit_base_patch8_224", replace(_BASE, patch=8)),
    _kaiko(
        "kaiko_l14",
        "vit_large_patch14_reg4_dinov2",
        replace(_LARGE, patch=14, registers=4, prefix_positions=False),
        "prefix_positions",
    ),
    FoundationModel(
        "lunit_dino",
        "1aurent/vit_small_patch8_224.lunit_dino",
        replace(_SMALL, patch=8, normalisation=_LUNIT),
        _NON_COMMERCIAL,
        "no",
    ),
)
FOUNDATION_MODELS = {model.name: model for model in _MODELS}


def split_revision(backbone: str) -> tuple[str, str | None]:
    """Part `name@revision`, leaving off the `hf-hub:` that timm puts before a hub id."""
    name, _, revision = re.sub(r"^hf[-_]hub:", "", backbone.strip()).partition("@")
    return name, revision or None


def foundation_model(backbone: str) -> FoundationModel | None:
    """Find the model that a name or a hub id means, in any case and with any punctuation."""
    name, _ = split_revision(backbone)
    for model in FOUNDATION_MODELS.values():
        if _plain(name) == _plain(model.name) or name.lower() == model.hub_id.lower():
            return model
    return None


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())
