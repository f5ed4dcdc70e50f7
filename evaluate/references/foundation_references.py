"""Write tests/fixtures/foundation: a tiny random twin of each foundation model, and its output.

Each twin is built with the arguments of the model's card, saved in the files that the model is
published in, and run as the card says. Two real checkpoints are run too. This needs torch, timm and
transformers, and not lymph-tf.
"""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from timm_references import tile

FOLDER = Path(__file__).parents[2] / "tests/fixtures/foundation"
WIDTH, DEPTH, HEADS = 6, 2, 2
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HALF = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
HIBOU = (0.7068, 0.5755, 0.722), (0.195, 0.2316, 0.1816)
LUNIT = (0.70322989, 0.53606487, 0.66096631), (0.21716536, 0.26081574, 0.20723464)
SWIGLU = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}
AT_224 = {"img_size": 224, "init_values": 1e-5}


@dataclass
class Twin:
    architecture: str  # timm's name, or the model type in transformers
    statistics: Any
    arguments: dict[str, Any] = field(default_factory=dict)
    as_bin: bool = False
    with_patch_mean: bool = False
    cropped_from: int = 224


VIRCHOW = AT_224 | SWIGLU | {"global_pool": ""}
UNI2 = AT_224 | SWIGLU | {"reg_tokens": 8, "no_embed_class": True}
TIMM = {
    "uni": Twin("vit_large_patch16_224", IMAGENET, AT_224, as_bin=True),
    "uni2_h": Twin("vit_giant_patch14_224", IMAGENET, UNI2, as_bin=True),
    "virchow": Twin("vit_huge_patch14_224", IMAGENET, VIRCHOW, as_bin=True, with_patch_mean=True),
    "virchow2": Twin(
        "vit_huge_patch14_224", IMAGENET, VIRCHOW | {"reg_tokens": 4}, with_patch_mean=True
    ),
    "h_optimus_0": Twin("vit_giant_patch14_reg4_dinov2", OPTIMUS, AT_224, as_bin=True),
    "h_optimus_1": Twin("vit_giant_patch14_reg4_dinov2", OPTIMUS, AT_224, as_bin=True),
    "h0_mini": Twin("vit_base_patch14_reg4_dinov2", OPTIMUS, VIRCHOW),
    "prov_gigapath": Twin(
        "vit_giant_patch14_dinov2",
        IMAGENET,
        AT_224 | {"patch_size": 16},
        as_bin=True,
        cropped_from=256,
    ),
    "kaiko_s16": Twin("vit_small_patch16_224", HALF),
    "kaiko_s8": Twin("vit_small_patch8_224", HALF),
    "kaiko_b16": Twin("vit_base_patch16_224", HALF),
    "kaiko_b8": Twin("vit_base_patch8_224", HALF),
    "kaiko_l14": Twin("vit_large_patch14_reg4_dinov2", HALF),  # stored for 518 px
    "lunit_dino": Twin("vit_small_patch8_224", LUNIT),
}
# Hibou's own code is DINOv2 with registers, as transformers has since adopted it.
HIBOU_ARGUMENTS = {"patch_size": 14, "use_swiglu_ffn": True, "num_register_tokens": 4}
MIDNIGHT = {"patch_size": 14, "use_swiglu_ffn": True, "image_size": 518}
TRANSFORMERS = {
    "phikon": Twin("vit", IMAGENET, {"intermediate_size": 4 * WIDTH}),
    "phikon_v2": Twin("dinov2", IMAGENET, {"patch_size": 16}),
    "hibou_b": Twin("dinov2_with_registers", HIBOU, HIBOU_ARGUMENTS),
    "hibou_l": Twin("dinov2_with_registers", HIBOU, HIBOU_ARGUMENTS | {"image_size": 280}),
    "midnight": Twin("dinov2", HALF, MIDNIGHT, with_patch_mean=True),
}
REAL = {"facebook/dinov2-small": IMAGENET, "google/vit-base-patch16-224": HALF}


def pixels(statistics: Any, cropped_from: int = 224) -> Any:
    margin, (mean, deviation) = (cropped_from - 224) // 2, statistics
    middle = tile(cropped_from)[margin : margin + 224, margin : margin + 224]
    scaled = torch.tensor((middle / 255 - mean) / deviation, dtype=torch.float32)
    return scaled.permute(2, 0, 1)[None]


def randomise(model: Any) -> None:
    """The libraries' own starts leave some weights without effect."""
    for name, parameter in model.named_parameters():
        scales = parameter.ndim == 1 and "bias" not in name
        torch.nn.init.normal_(parameter, 1 if scales else 0, 0.05 if parameter.ndim == 4 else 0.4)


def pooled(tokens: Any, twin: Twin, prefix: int) -> Any:
    if twin.with_patch_mean:
        return torch.cat([tokens[0, 0], tokens[0, prefix:].mean(0)]).numpy()
    return tokens[0, 0].numpy()


def timm_twin(twin: Twin, folder: Path) -> Any:
    small = {"embed_dim": WIDTH, "depth": DEPTH, "num_heads": HEADS, "mlp_ratio": 4}
    arguments = small | twin.arguments | {"num_classes": 0}
    model = timm.create_model(twin.architecture, dynamic_img_size=True, **arguments).eval()
    randomise(model)
    model.pretrained_cfg["mean"], model.pretrained_cfg["std"] = twin.statistics
    # As in the published configs, the classes among the arguments are left to the user's code.
    in_config = arguments | dict.fromkeys(SWIGLU)
    timm.models.save_for_hf(model, folder, model_args=in_config, safe_serialization=not twin.as_bin)
    tokens = model.forward_features(pixels(twin.statistics, twin.cropped_from))
    return pooled(tokens, twin, model.num_prefix_tokens)


def transformers_twin(twin: Twin, folder: Path) -> Any:
    small = {"hidden_size": WIDTH, "num_hidden_layers": DEPTH, "num_attention_heads": HEADS}
    config = transformers.AutoConfig.for_model(twin.architecture, **small, **twin.arguments)
    model = transformers.AutoModel.from_config(config).eval()
    randomise(model)
    model.save_pretrained(folder)
    mean, deviation = twin.statistics
    preprocessor = {"do_normalize": True, "image_mean": mean, "image_std": deviation}
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    return pooled(model(pixels(twin.statistics)).last_hidden_state, twin, prefix=1)


def main() -> None:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    shutil.rmtree(FOLDER, ignore_errors=True)
    outputs = {name: timm_twin(twin, FOLDER / name) for name, twin in TIMM.items()}
    outputs |= {name: transformers_twin(twin, FOLDER / name) for name, twin in TRANSFORMERS.items()}
    for hub_id, statistics in REAL.items():
        model = transformers.AutoModel.from_pretrained(hub_id).eval()
        outputs[hub_id.split("/")[1]] = model(pixels(statistics)).last_hidden_state[0, 0].numpy()
    np.savez(FOLDER / "features.npz", **outputs)
    # Tensors as a pytorch_model.bin may hold them: in other types, and as views of one storage.
    numbers = torch.arange(12.0).reshape(3, 4)
    odd = {
        "half": numbers.half(),
        "bfloat": numbers.bfloat16(),
        "parameter": torch.nn.Parameter(numbers),
        "view": numbers[1:, 1:].T,
    }
    torch.save(odd, FOLDER / "odd.bin")


if __name__ == "__main__":
    main()
