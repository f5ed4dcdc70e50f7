"""Downloads a recipe's weights ahead, for machines without internet."""

from pathlib import Path

from lymph_tf.settings.loading import Overrides, RecipeLike, load_recipe
from lymph_tf.store.weights import find_weights


def fetch(recipe: RecipeLike = "default", *, set: Overrides = None) -> Path | None:
    """The weights file, which lies under `HF_HOME`; None if the recipe starts from random ones."""
    return find_weights(load_recipe(recipe, set).model)
