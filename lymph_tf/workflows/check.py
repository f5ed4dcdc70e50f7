"""Every problem of a training sheet at once, with the plan."""

from typing import Unpack

from lymph_tf.cohort.cases import read_labelled
from lymph_tf.cohort.layout import Layout
from lymph_tf.settings.loading import Overrides, RecipeLike, load_recipe
from lymph_tf.store.paths import PathLike
from lymph_tf.training.plan import Plan, make_plan
from lymph_tf.workflows.batch import open_workspace, tell_notes, tell_notices
from lymph_tf.workflows.options import TrainingOptions, verb


@verb
def check(
    sheet: PathLike,
    *,
    recipe: RecipeLike = "default",
    set: Overrides = None,
    **options: Unpack[TrainingOptions],
) -> Plan:
    """Return what `train` would do with the same arguments. It reads headers, and trains nothing.

    Args:
        sheet: A CSV, TSV or xlsx file with `case_id`, `path` and `label`; a clinical table, with
            `slides`; or a folder with a subfolder for each class.
        recipe: A shipped recipe's name, a YAML file, or a loaded recipe.
        set: Recipe keys to override, as in `{"split.folds": 3}`.
    """
    chosen, space = load_recipe(recipe, set), open_workspace(options)
    problems: list[str] = []
    cohort = read_labelled(sheet, Layout.of(options), problems)
    tell_notices(cohort.notices)
    plan = make_plan(sheet, cohort, problems, chosen, space)
    tell_notes(plan.notes)
    return plan
