"""The one registry of named backbones, for tile classifiers and frozen encoders alike."""

from dataclasses import dataclass
from typing import Any

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Backbone:
    """`gflop` and `training_mb` are per image of 224 px, and grow with its area.

    Memory was measured for ResNet-18 and EfficientNet-B0 and B3, and is scaled for the others.
    """

    family: str
    arguments: dict[str, Any]
    hub_id: str
    gflop: float
    training_mb: int
    input_size: int | None = None  # None: the network takes tiles of any size as they are
    dropout: float = 0.0


def _resnet(name: str, gflop: float, training_mb: int, **arguments: Any) -> Backbone:
    return Backbone("resnet", arguments, f"timm/{name}.a1_in1k", gflop, training_mb)


def _efficientnet(number: int, widen: float, deepen: float, size: int, dropout: float) -> Backbone:
    return Backbone(
        "efficientnet",
        {"widen": widen, "deepen": deepen},
        f"timm/tf_efficientnet_b{number}.ns_jft_in1k",
        0.8 * widen**2 * deepen,
        round(145 * widen * (deepen + (number > 0))),
        size,
        dropout,
    )


BACKBONES = {
    "resnet18": _resnet("resnet18", 3.6, 40, depths=(2, 2, 2, 2)),
    "resnet34": _resnet("resnet34", 7.3, 60, depths=(3, 4, 6, 3)),
    "resnet50": _resnet("resnet50", 8.2, 170, depths=(3, 4, 6, 3), bottleneck=True),
    "regnety_032": Backbone(
        "regnety",
        {"widths": (72, 216, 576, 1512), "depths": (2, 5, 13, 1), "group": 24},
        "timm/regnety_032.ra_in1k",
        6.4,
        220,
    ),
    "convnext_tiny": Backbone(
        "convnext",
        {"widths": (96, 192, 384, 768), "depths": (3, 3, 9, 3)},
        "timm/convnext_tiny.fb_in1k",
        8.9,
        330,
    ),
    "swin_tiny": Backbone(
        "swin",
        {"width": 96, "depths": (2, 2, 6, 2)},
        "timm/swin_tiny_patch4_window7_224.ms_in1k",
        9.0,
        350,
        input_size=224,
    ),
    "efficientnet_b0": _efficientnet(0, 1.0, 1.0, 224, 0.2),
    "efficientnet_b1": _efficientnet(1, 1.0, 1.1, 240, 0.2),
    "efficientnet_b2": _efficientnet(2, 1.1, 1.2, 260, 0.3),
    "efficientnet_b3": _efficientnet(3, 1.2, 1.4, 300, 0.3),
    "efficientnet_b4": _efficientnet(4, 1.4, 1.8, 380, 0.4),
    "efficientnet_b5": _efficientnet(5, 1.6, 2.2, 456, 0.4),
    "efficientnet_b6": _efficientnet(6, 1.8, 2.6, 528, 0.5),
    "efficientnet_b7": _efficientnet(7, 2.0, 3.1, 600, 0.5),
}
