"""The built-in ImageNet backbones, for tile classifiers and frozen encoders alike."""

from dataclasses import dataclass
from typing import NamedTuple


class Normalisation(NamedTuple):
    """The mean and standard deviation of red, green and blue, on a scale of 0 to 1."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


IMAGENET = Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@dataclass(frozen=True)
class ResNetShape:
    depths: tuple[int, ...]
    bottleneck: bool = False


@dataclass(frozen=True)
class RegNetShape:
    widths: tuple[int, ...]
    depths: tuple[int, ...]
    group_width: int


@dataclass(frozen=True)
class EfficientNetShape:
    """The factors by which EfficientNet-B0 is scaled."""

    widen: float
    deepen: float


@dataclass(frozen=True)
class ConvNextShape:
    widths: tuple[int, ...]
    depths: tuple[int, ...]
    whole: bool = True  # False: cut short of the checkpoint's last blocks and final norm


@dataclass(frozen=True)
class SwinShape:
    width: int
    depths: tuple[int, ...]


BuiltInShape = ResNetShape | RegNetShape | EfficientNetShape | ConvNextShape | SwinShape


@dataclass(frozen=True)
class Backbone:
    """A network's shape, where its weights are published, and what it costs.

    `gflop` and `training_mb` are per image of 224 px, and grow with its area. Memory was measured
    for ResNet-18 and EfficientNet-B0 and B3, and is scaled for the others.
    """

    shape: BuiltInShape
    hub_id: str
    gflop: float
    training_mb: int
    input_size: int | None = None  # None: the network takes tiles of any size as they are
    dropout: float = 0.0  # before the head, in fine-tuning


def _efficientnet(number: int, widen: float, deepen: float, size: int, dropout: float) -> Backbone:
    # Rounding each stage's depth up adds about a whole B0 to every deeper network.
    rounded_depth = deepen if deepen == 1 else deepen + 1
    return Backbone(
        EfficientNetShape(widen, deepen),
        f"timm/tf_efficientnet_b{number}.ns_jft_in1k",
        gflop=0.8 * widen**2 * deepen,
        training_mb=round(145 * widen * rounded_depth),
        input_size=size,
        dropout=dropout,
    )


BACKBONES = {
    "resnet18": Backbone(ResNetShape((2, 2, 2, 2)), "timm/resnet18.a1_in1k", 3.6, 40),
    "resnet34": Backbone(ResNetShape((3, 4, 6, 3)), "timm/resnet34.a1_in1k", 7.3, 60),
    "resnet50": Backbone(
        ResNetShape((3, 4, 6, 3), bottleneck=True), "timm/resnet50.a1_in1k", 8.2, 170
    ),
    "regnety_032": Backbone(
        RegNetShape(widths=(72, 216, 576, 1512), depths=(2, 5, 13, 1), group_width=24),
        "timm/regnety_032.ra_in1k",
        gflop=6.4,
        training_mb=220,
    ),
    "convnext_tiny": Backbone(
        ConvNextShape(widths=(96, 192, 384, 768), depths=(3, 3, 9, 3)),
        "timm/convnext_tiny.fb_in1k",
        gflop=8.9,
        training_mb=330,
    ),
    # ConvNeXt-Tiny's first seven blocks. The other eleven double the cost and add little on H&E.
    "convnext_short": Backbone(
        ConvNextShape(widths=(96, 192, 384), depths=(3, 3, 1), whole=False),
        "timm/convnext_tiny.fb_in1k",
        gflop=3.6,
        training_mb=220,
    ),
    "swin_tiny": Backbone(
        SwinShape(width=96, depths=(2, 2, 6, 2)),
        "timm/swin_tiny_patch4_window7_224.ms_in1k",
        gflop=9.0,
        training_mb=350,
        input_size=224,
    ),
    "efficientnet_b0": _efficientnet(0, widen=1.0, deepen=1.0, size=224, dropout=0.2),
    "efficientnet_b1": _efficientnet(1, widen=1.0, deepen=1.1, size=240, dropout=0.2),
    "efficientnet_b2": _efficientnet(2, widen=1.1, deepen=1.2, size=260, dropout=0.3),
    "efficientnet_b3": _efficientnet(3, widen=1.2, deepen=1.4, size=300, dropout=0.3),
    "efficientnet_b4": _efficientnet(4, widen=1.4, deepen=1.8, size=380, dropout=0.4),
    "efficientnet_b5": _efficientnet(5, widen=1.6, deepen=2.2, size=456, dropout=0.4),
    "efficientnet_b6": _efficientnet(6, widen=1.8, deepen=2.6, size=528, dropout=0.5),
    "efficientnet_b7": _efficientnet(7, widen=2.0, deepen=3.1, size=600, dropout=0.5),
}

# `store.weights.tensor_digest` of each network as timm builds it. With these, a checkpoint can be
# checked without loading TensorFlow.
TENSOR_DIGESTS = {
    "timm/resnet18.a1_in1k": "b6241865",
    "timm/resnet34.a1_in1k": "1251270d",
    "timm/resnet50.a1_in1k": "c44d0c94",
    "timm/regnety_032.ra_in1k": "822c46ac",
    "timm/convnext_tiny.fb_in1k": "58fdb50c",
    "timm/swin_tiny_patch4_window7_224.ms_in1k": "e7884dcb",
    "timm/tf_efficientnet_b0.ns_jft_in1k": "ccd266ad",
    "timm/tf_efficientnet_b1.ns_jft_in1k": "40eef08b",
    "timm/tf_efficientnet_b2.ns_jft_in1k": "1b2c8475",
    "timm/tf_efficientnet_b3.ns_jft_in1k": "12327b2b",
    "timm/tf_efficientnet_b4.ns_jft_in1k": "59de00f2",
    "timm/tf_efficientnet_b5.ns_jft_in1k": "4e310594",
    "timm/tf_efficientnet_b6.ns_jft_in1k": "e68953aa",
    "timm/tf_efficientnet_b7.ns_jft_in1k": "5e602c29",
}
