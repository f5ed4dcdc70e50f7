"""Downloads a recipe's weights ahead, for machines without internet."""

import importlib.util
from pathlib import Path

from lymph_tf.errors import InputError
from lymph_tf.jobs.pool import Jobs
from lymph_tf.jobs.progress import log
from lymph_tf.settings.loading import Overrides, RecipeLike, load_recipe
from lymph_tf.store.weights import find_weights


def fetch(recipe: RecipeLike = "default", *, set: Overrides = None) -> Path | None:
    """Download a recipe's weights into `HF_HOME`, and return their file; None for random ones.

    If StarDist is installed, its H&E model is downloaded too, into `KERAS_HOME`.

    Args:
        recipe: A shipped recipe's name, a YAML file, or a loaded recipe.
        set: Recipe keys to override, as in `{"model.backbone": "resnet18"}`.
    """
    weights = find_weights(load_recipe(recipe, set).model)
    if importlib.util.find_spec("stardist"):
        _fetch_stardist()
    return weights


def _fetch_stardist() -> None:
    from lymph_tf.explanation.nuclei import Segmenter, try_loading

    try:
        Jobs(device="cpu").all(try_loading, [Segmenter.at(None)], "Fetching StarDist's model")
    except InputError as error:  # it comes from another host, and only `nuclei` needs it
        log.warning(
            "StarDist's model was not fetched, so `nuclei` will not work offline. %s", error
        )
