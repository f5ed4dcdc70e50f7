"""Write tests/fixtures/timm: PyTorch's outputs, which the tests hold our networks to.

It needs torch and timm, and not lymph-tf.
"""

from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch

FOLDER = Path(__file__).parents[2] / "tests/fixtures/timm"
PRETRAINED = {
    **{f"resnet{n}": (f"resnet{n}.a1_in1k", 224) for n in (18, 34, 50)},
    "regnety_032": ("regnety_032.ra_in1k", 224),
    "convnext_tiny": ("convnext_tiny.fb_in1k", 256),
    "swin_tiny": ("swin_tiny_patch4_window7_224.ms_in1k", 224),
    **{
        f"efficientnet_b{n}": (f"tf_efficientnet_b{n}.ns_jft_in1k", size)
        for n, size in ((0, 224), (1, 240), (3, 300))
    },
}
TINY = {
    "img_size": 32,
    "patch_size": 8,
    "embed_dim": 24,
    "depth": 2,
    "num_heads": 2,
    "num_classes": 0,
}
RANDOM: dict[str, tuple[str, dict[str, Any]]] = {
    "plain": ("vit_base_patch16_224", {}),
    "layer_scale": ("vit_large_patch16_224", {"init_values": 0.5}),
    "registers": ("vit_small_patch14_reg4_dinov2", {}),
    "swiglu": ("vit_giant_patch14_reg4_dinov2", {"mlp_ratio": 4}),
    "mean_pooling": ("vit_base_patch16_224", {"global_pool": "avg"}),
    "no_class_token": ("vit_base_patch16_224", {"global_pool": "avg", "class_token": False}),
}


def tile(size: int) -> Any:
    """Draw the same tile as tests/nets/references.py."""
    y, x, channel = np.ogrid[:size, :size, :3]
    waves = 127 + 60 * np.sin(x / (3 + channel)) + 60 * np.cos(x * y / 900 + channel)
    return waves.astype(np.uint8)


def features(model: Any, size: int) -> Any:
    scaled = (tile(size) / 255 - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    with torch.no_grad():
        return model.eval()(torch.tensor(scaled, dtype=torch.float32).permute(2, 0, 1)[None])[
            0
        ].numpy()


def main() -> None:
    torch.manual_seed(0)
    outputs = {
        name: features(timm.create_model(timm_name, pretrained=True, num_classes=0), size)
        for name, (timm_name, size) in PRETRAINED.items()
    }
    for name, (architecture, arguments) in RANDOM.items():
        model = timm.create_model(architecture, **TINY, **arguments)
        for parameter in model.parameters():  # timm's own start leaves some of them without effect
            torch.nn.init.normal_(parameter, 0, 0.3)
        timm.models.save_for_hf(
            model, FOLDER / name, model_args=TINY | arguments, safe_serialization=True
        )
        outputs[name] = features(model, 32)
    np.savez(FOLDER / "features.npz", **outputs)


if __name__ == "__main__":
    main()
