"""What a backbone brings with it, where a recipe says `auto`."""

import math

from lymph_tf.settings.backbones import BACKBONES
from lymph_tf.settings.foundation import FOUNDATION_MPP, foundation_model
from lymph_tf.settings.schema import ModelSettings
from lymph_tf.settings.settled import ScaledRecipe

_SAME_OBJECTIVE = 0.25  # scanners' 20x lies between 0.4 and 0.6 µm/px


def is_transformer(backbone: str) -> bool:
    """Say whether a backbone is a foundation model, or another hub id or folder."""
    return backbone not in BACKBONES and not backbone.endswith(".keras")


def with_own_input(model: ModelSettings) -> ModelSettings:
    """Decide `model.input` and `model.features`.

    The default backbone gets those that it was chosen with. Any other ImageNet network does best
    on H&E without colour, and with its early stages. A transformer gets the input that it was
    trained on, and gives the output that its makers use.
    """
    if model.backbone == "convnext_short":
        own_input, own_features = "negative", "spread"
    elif is_transformer(model.backbone):
        own_input, own_features = "pretrained", "last"
    else:
        own_input, own_features = "grey", "stages"
    if model.input == "auto":
        model = model.changed(input=own_input)
    if model.features == "auto":
        model = model.changed(features=own_features)
    return model


def departures(recipe: ScaledRecipe) -> list[str]:
    """Say where a foundation model is not given what it was trained on."""
    published, notes = foundation_model(recipe.model.backbone), []
    if is_transformer(recipe.model.backbone) and recipe.model.input != "pretrained":
        notes.append(
            f"model.input is {recipe.model.input}, which is not what {recipe.model.backbone} was "
            "trained on. Leave it at auto, unless that is meant"
        )
    if published and not math.isclose(recipe.tile.mpp, FOUNDATION_MPP, rel_tol=_SAME_OBJECTIVE):
        notes.append(
            f"{published.name} was trained at about {FOUNDATION_MPP} µm/px, and these tiles have "
            f"{recipe.tile.mpp:g}"
        )
    return notes
