"""Every problem of a training sheet at once, with the plan."""

from lymph_tf.jobs.workspace import Workspace
from lymph_tf.settings.loading import Overrides, RecipeLike, load_recipe
from lymph_tf.store.paths import PathLike
from lymph_tf.training.plan import Plan, make_plan
from lymph_tf.workflows.batch import tell_notes


def check(
    sheet: PathLike,
    *,
    recipe: RecipeLike = "default",
    set: Overrides = None,
    mpp: float | None = None,
    label_column: str | None = None,
    rows_are_patients: bool = False,
    cache: PathLike | None = None,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
) -> Plan:
    """What `train` would do with the same arguments. It reads headers, and trains nothing."""
    plan = make_plan(
        sheet,
        load_recipe(recipe, set),
        Workspace.of(cache, workers, device, scheduler),
        mpp=mpp,
        label_column=label_column,
        rows_are_patients=rows_are_patients,
    )
    tell_notes(plan.notes)
    return plan
