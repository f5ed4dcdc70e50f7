"""What a backbone brings with it, where a recipe says `auto`."""

from lymph_tf.settings.backbones import BACKBONES
from lymph_tf.settings.schema import ModelSettings


def is_transformer(backbone: str) -> bool:
    """Say whether a backbone is a foundation model, or another hub id or folder."""
    return backbone not in BACKBONES and not backbone.endswith(".keras")


def with_own_input(model: ModelSettings) -> ModelSettings:
    """Decide `model.input` and `model.features`.

    An ImageNet network does best on H&E without colour, and with its early stages. A transformer
    gets the input that it was trained on, and gives the output that its makers use.
    """
    as_published = is_transformer(model.backbone)
    if model.input == "auto":
        model = model.changed(input="pretrained" if as_published else "grey")
    if model.features == "auto":
        model = model.changed(features="last" if as_published else "stages")
    return model
