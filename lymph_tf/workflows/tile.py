"""From slides to TFRecord shards, with previews of what was kept."""

from typing import Unpack

from lymph_tf.cohort.cases import Inputs
from lymph_tf.settings.loading import Overrides, RecipeLike, load_recipe
from lymph_tf.store.paths import PathLike
from lymph_tf.workflows.extracting import extract
from lymph_tf.workflows.options import InputOptions, verb
from lymph_tf.workflows.results import Results


@verb
def tile(
    inputs: Inputs,
    out: PathLike,
    *,
    recipe: RecipeLike = "default",
    set: Overrides = None,
    shards: bool = True,
    overwrite: bool = False,
    **options: Unpack[InputOptions],
) -> Results:
    """Write one shard and one preview for each slide, and the count of its tiles by reason.

    Args:
        inputs: Sheets, slides, images, or folders in which each file is a case.
        out: The folder for the shards, the previews and the tables.
        recipe: A shipped recipe's name, a YAML file, or a loaded recipe.
        set: Recipe keys to override, as in `{"tile.mpp": 0.5}`.
        shards: Write the shards, which can take gigabytes. False gives the previews and tables.
        overwrite: Replace this verb's finished results in `out`.
    """
    return extract("tile", inputs, out, load_recipe(recipe, set), overwrite, options, shards)
