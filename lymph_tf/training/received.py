"""Plans the adaptation of a received model: its recipe, its classes, and the cases to use."""

from collections import Counter
from dataclasses import replace

from lymph_tf.cohort.cases import FEWEST_IN_A_CLASS, Cohort
from lymph_tf.cohort.notices import Notice
from lymph_tf.errors import InputError, refuse
from lymph_tf.evaluation.labels import match_labels
from lymph_tf.evaluation.wording import counted, listed
from lymph_tf.inference.tile_filter import embedding_of
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.model.seen_cases import SAME_ID
from lymph_tf.settings.backbones import BACKBONES
from lymph_tf.settings.loading import Overrides, load_recipe
from lymph_tf.settings.schema import DecisionSettings, ModelSettings, Recipe
from lymph_tf.store.paths import PathLike
from lymph_tf.training.plan import Plan, make_plan
from lymph_tf.training.splitting import recognise_cases


def local_recipe(received: Bundle, overrides: Overrides) -> Recipe:
    """Return the recipe of the linear classifier that is fitted to the local cases alone."""
    stored, rule = received.facts.recipe, received.facts.rule
    backbone = stored.model.backbone  # it serves only to estimate the time
    if backbone not in BACKBONES:
        backbone = "received.keras"
    pooling = rule.pooling if stored.model.classifies_tiles else "auto"
    # What the model is for carries over. What was fitted or set by hand for other cases does not.
    decision = DecisionSettings(
        max_error=stored.decision.max_error,
        min_tiles=stored.decision.min_tiles,
        triage_class=rule.triage_class,
        triage_sensitivity=stored.decision.triage_sensitivity,
    )
    base = Recipe(
        description=f"Adapted from {received.name}",
        tile=stored.tile.model_dump(),  # type: ignore[arg-type]
        model=ModelSettings(backbone=backbone, pooling=pooling),
        decision=decision,
    )
    recipe = load_recipe(base, overrides)
    fixed = (recipe.tile, recipe.model, recipe.train.views, recipe.decision.merge)
    if fixed != (base.tile, base.model, 0, {}):
        raise InputError(
            "--set: the received model fixes the tile and model keys, train.views and "
            "decision.merge. Leave them out, or make a new model with `lymph-tf train`."
        )
    return recipe


def with_model_classes(intake: Cohort, received: Bundle, label_map: dict[str, str]) -> Cohort:
    """Spell each label as the model does. One that matches none of its classes is a new class."""
    rule = received.facts.rule
    known = rule.reported_as | {name: name for name in rule.classes}
    matched = match_labels((case.label for case in intake.cases), known, label_map)
    _require_known_class(sorted(set(matched.values())), received)
    return replace(intake, cases=[replace(c, label=matched[c.label]) for c in intake.cases])


def _require_known_class(labels: list[str], received: Bundle) -> None:
    classes = received.facts.rule.classes
    if labels and not set(labels) & set(classes):
        raise InputError(
            f"The sheet has {listed(labels)}, and none of the model's classes: {listed(classes)}. "
            "If it spells them otherwise, add --label-map LABEL=CLASS. To add a class, give "
            f"{FEWEST_IN_A_CLASS} or more of your own cases of another class as well, or the model "
            "would learn your lab in place of the class."
        )


def plan_adaptation(
    sheet: PathLike,
    intake: Cohort,
    problems: list[str],
    recipe: Recipe,
    received: Bundle,
    space: Workspace,
) -> Plan:
    """Plan an adaptation. It raises one error that lists the sheet's `problems` and all others."""
    embedding = embedding_of(received)
    sources = [source for case in intake.cases for source in case.sources]
    refuse([*problems, *(f"{s.path}: {why}." for s in sources if (why := embedding.mismatch(s)))])
    # The received model's answers for its own cases are too good to weigh it by, or to bound it.
    signs = recognise_cases(intake.cases, received.seen_cases(), embedding.tiling.settings, space)
    seen = sorted(case_id for case_id, sign in signs.items() if sign != SAME_ID)
    if not seen:
        return _with_notes(make_plan(sheet, intake, [], recipe, space, received), received)
    unseen = [case for case in intake.cases if case.id not in seen]
    notice = Notice("Left out, as the received model was trained on them", tuple(seen))
    intake = replace(intake, cases=unseen, notices=[*intake.notices, notice])
    trained_on = f"The model was trained on {counted(len(seen), 'case')} of {sheet}"
    if not unseen:
        raise InputError(f"{trained_on}, which has no others. Give cases that it has not seen.")
    try:
        return _with_notes(make_plan(sheet, intake, [], recipe, space, received), received)
    except InputError as error:
        raise InputError(f"{trained_on}, which are left out.", *error.problems) from error


def _with_notes(plan: Plan, received: Bundle) -> Plan:
    """Check the plan's classes, and say which are new and which have no local case."""
    known, local = received.facts.rule.classes, plan.rule.classes
    _require_known_class(local, received)  # again, as seen cases may have been left out
    refits = [split for split in plan.fitted_splits if not split.test]
    for split in refits or plan.splits:  # any of which may be the saved model
        sizes = Counter(plan.case(case_id).label for case_id in split.train)
        refuse(
            f"Class {name!r} has {counted(sizes[name], 'case')} to fit on, so the model's summary "
            f"of it would come close to a patient's own. Give it {FEWEST_IN_A_CLASS} or more."
            for name in local
            if sizes[name] < FEWEST_IN_A_CLASS
        )
    notes = []
    if added := [name for name in local if name not in known]:
        notes.append(
            f"New to the model: {listed(added)}. If that is another name for one of "
            f"{listed(known)}, repeat with --label-map LABEL=CLASS"
        )
    if untested := [name for name in known if name not in local]:
        notes.append(f"The sheet has no case of {listed(untested)}, which is kept, but not tested")
    return replace(plan, notes=[*notes, *plan.notes])
