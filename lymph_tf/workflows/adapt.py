"""Fits a received model to local cases, without the slides that it was trained on."""

from collections.abc import Iterable, Mapping
from typing import Unpack

from lymph_tf.cohort.cases import read_labelled
from lymph_tf.cohort.layout import Layout
from lymph_tf.errors import InputError
from lymph_tf.evaluation.labels import parse_label_map
from lymph_tf.model.bundle import Bundle
from lymph_tf.settings.loading import Overrides
from lymph_tf.store.paths import PathLike, absolute
from lymph_tf.training.received import local_recipe, plan_adaptation, with_model_classes
from lymph_tf.workflows.batch import open_workspace, tell_notes, tell_notices
from lymph_tf.workflows.options import TrainingOptions, verb
from lymph_tf.workflows.results import Run
from lymph_tf.workflows.train import run_output, run_plan


@verb
def adapt(
    model: PathLike,
    sheet: PathLike,
    out: PathLike,
    *,
    label_map: Mapping[str, str] | Iterable[str] | None = None,
    set: Overrides = None,
    overwrite: bool = False,
    **options: Unpack[TrainingOptions],
) -> Run:
    """Fit a received model to local cases, and test it before and after on those left out.

    A label that is none of the model's classes becomes a new class. The run's `metrics` hold the
    comparison under `adaptation`.

    Args:
        model: A bundle's folder, or the run that holds it. It is not changed.
        sheet: The local cases, as for `train`, or the sheet that `reviews` wrote.
        out: The folder for the new model, its scores and its report.
        label_map: The model's class for each label that the sheet spells otherwise, as in
            `{"FL grade 2": "FL"}` or `["FL grade 2=FL"]`.
        set: Keys of `split`, `decision` and the linear classifier to override, as in
            `{"decision.max_error": 0.05}`.
        overwrite: Replace a finished run in `out`.
    """
    space, received = open_workspace(options), Bundle.load(model)
    if absolute(out).resolve() in received.familiarity.resolve().parents[:2]:
        raise InputError(f"{out}: holds the model that is to be adapted. Give another folder.")
    output, recipe = run_output(out, overwrite), local_recipe(received, set)
    problems: list[str] = []
    cohort = read_labelled(sheet, Layout.of(options), problems)
    cohort = with_model_classes(cohort, received, parse_label_map(label_map))
    plan = plan_adaptation(sheet, cohort, problems, recipe, received, space)
    tell_notices(plan.intake.notices)
    tell_notes(plan.notes)
    return run_plan(plan, output, space)
