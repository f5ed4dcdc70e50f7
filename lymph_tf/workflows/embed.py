"""From slides to one HDF5 file of features each."""

from lymph_tf.cohort.cases import Inputs
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.settings.loading import Overrides, RecipeLike, load_recipe
from lymph_tf.store.paths import PathLike
from lymph_tf.workflows.results import Results
from lymph_tf.workflows.tile import extract


def embed(
    inputs: Inputs,
    out: PathLike,
    *,
    recipe: RecipeLike = "default",
    set: Overrides = None,
    mpp: float | None = None,
    overwrite: bool = False,
    cache: PathLike | None = None,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
) -> Results:
    """Run the recipe's pretrained backbone over each slide's tiles."""
    space = Workspace.of(cache, workers, device, scheduler)
    return extract("embed", inputs, out, load_recipe(recipe, set), mpp, overwrite, space)
