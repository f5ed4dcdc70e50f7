"""From slides to one HDF5 file of features each."""

from typing import Unpack

from lymph_tf.cohort.cases import Inputs
from lymph_tf.settings.loading import Overrides, RecipeLike, load_recipe
from lymph_tf.store.paths import PathLike
from lymph_tf.workflows.extracting import extract
from lymph_tf.workflows.options import InputOptions, verb
from lymph_tf.workflows.results import Results


@verb
def embed(
    inputs: Inputs,
    out: PathLike,
    *,
    recipe: RecipeLike = "default",
    set: Overrides = None,
    overwrite: bool = False,
    **options: Unpack[InputOptions],
) -> Results:
    """Run the recipe's pretrained backbone over each slide's tiles.

    Args:
        inputs: Sheets, slides, images, or folders in which each file is a case.
        out: The folder for the feature files, the previews and the tables.
        recipe: A shipped recipe's name, a YAML file, or a loaded recipe.
        set: Recipe keys to override, as in `{"tile.mpp": 0.5}`.
        overwrite: Replace this verb's finished results in `out`.
    """
    return extract("embed", inputs, out, load_recipe(recipe, set), overwrite, options)
