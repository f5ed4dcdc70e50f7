"""Downloads a recipe's weights ahead, for machines without internet."""

from pathlib import Path

from lymph_tf.settings.loading import Overrides, RecipeLike, load_recipe
from lymph_tf.store.weights import find_weights


def fetch(recipe: RecipeLike = "default", *, set: Overrides = None) -> Path | None:
    """Download a recipe's weights into `HF_HOME`, and return their file; None for random ones.

    Args:
        recipe: A shipped recipe's name, a YAML file, or a loaded recipe.
        set: Recipe keys to override, as in `{"model.backbone": "resnet18"}`.
    """
    return find_weights(load_recipe(recipe, set).model)
