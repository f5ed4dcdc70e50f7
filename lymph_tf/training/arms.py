"""Chooses among a sweep's arms, in each fold without that fold's test cases."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from lymph_tf.errors import InputError, refuse
from lymph_tf.extraction.fingerprints import Fingerprints
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.settings.schema import Recipe
from lymph_tf.training.cohort import ExtractedCohort, extract_cohort
from lymph_tf.training.fit import Fit, run_fits
from lymph_tf.training.folds import FoldModel, TrainedModels, fit_models, train_models
from lymph_tf.training.growth import plan_fits
from lymph_tf.training.plan import Plan

_BETTER_FIRST = {"validation_accuracy": False, "validation_loss": True}  # as `ascending`


@dataclass(frozen=True)
class Selection:
    """How the arms fared on cases that were held out within each fold."""

    cohorts: dict[str, ExtractedCohort]  # by arm
    ranking: pd.DataFrame  # a row for each arm, with its means over the folds; the best first
    chosen: list[str]  # each fold's own best arm
    history: pd.DataFrame  # a row for each arm, fold and epoch

    @property
    def winner(self) -> str:
        return str(self.ranking["arm"][0])

    def recipes(self) -> list[Recipe]:
        """Return the recipe that each fold chose."""
        return [self.cohorts[name].plan.recipe for name in self.chosen]

    def describe(self) -> str:
        """Say what was chosen, and what the test scores are then of."""
        text = (
            f"{self.winner} was the best of {len(self.ranking)} variants on held-out training cases"
        )
        if set(self.chosen) == {self.winner}:
            return f"{text}, and no test case had a say in the choice for its own fold"
        return (
            f"{text}. Each fold was tested with the variant that it chose without its test cases "
            f"({'; '.join(self.chosen)}), so the scores are those of the whole procedure"
        )


def require_comparable(plans: Mapping[str, Plan]) -> None:
    """Refuse arms whose folds cannot stand in for one another."""
    if not plans:
        raise InputError("A sweep needs arms. Give some, as in --vary model.backbone=A,B.")
    (first_name, first), *others = plans.items()
    for name, plan in others:
        if [split.test for split in plan.splits] != [split.test for split in first.splits]:
            raise InputError(
                f"The arms {first_name!r} and {name!r} have different test cases. Leave the seed "
                "and the split alike in every arm, and set split.folds to a number."
            )
        if plan.rule.classes != first.rule.classes:
            raise InputError(
                f"The arms {first_name!r} and {name!r} report different classes, so their scores "
                "cannot be compared. Give every arm the same decision.merge."
            )
        if len(plan.splits) > 1 and _columns(plan) != _columns(first):
            raise InputError(
                f"The arms {first_name!r} and {name!r} give different tables (by attention, a "
                "triage class or a nucleus count), so their folds cannot be joined. Set "
                "split.folds=1, or train each and use `lymph-tf compare`."
            )
    refuse(
        f"The rows are feature files, so the encoder of the arm {name!r} would never run. Train on "
        "each encoder's files, and give those runs to `lymph-tf compare`."
        for name, plan in others
        if plan.given and plan.recipe.model.backbone != first.recipe.model.backbone
    )


def _columns(plan: Plan) -> tuple[bool, str | None, bool]:
    """Return the settings that decide which columns a run's tables have."""
    recipe = plan.recipe
    return recipe.model.classifies_tiles, plan.rule.triage_class, recipe.tile.min_nuclei > 0


def select_arms(
    plans: Mapping[str, Plan], fingerprints: Fingerprints, space: Workspace
) -> Selection:
    """Fit every arm in every fold, and rank the arms without any test score."""
    cohorts = {name: extract_cohort(plan, fingerprints, space) for name, plan in plans.items()}
    fits = {name: plan_fits(own, space, own.plan.splits) for name, own in cohorts.items()}
    run_fits([fit for own in fits.values() for fit in own], space)  # at once, to fill a cluster
    by_epochs = not any(plan.recipe.linear_probe for plan in plans.values())
    scores = pd.DataFrame(
        {"arm": name, "fold": number, **own}
        for name, cohort in cohorts.items()
        for number, own in enumerate(
            [fit.record().kept for fit in fits[name]] if by_epochs else _case_scores(cohort, space)
        )
    )
    chosen = [str(_best_first(own)["arm"][0]) for _, own in scores.groupby("fold")]
    means = scores.drop(columns="fold").groupby("arm", sort=False, as_index=False).mean()
    if by_epochs:
        means["epoch"] = means["epoch"].round().astype(int)
    means["folds_won"] = [chosen.count(name) for name in means["arm"]]
    return Selection(cohorts, _best_first(means), chosen, _history(fits))


def chosen_models(selection: Selection, space: Workspace) -> TrainedModels:
    """Return the winner's saved model, with each fold's own choice to be tested."""
    winner = train_models(selection.cohorts[selection.winner], space)
    folds: list[FoldModel] = []
    for number, name in enumerate(selection.chosen):
        cohort = selection.cohorts[name]
        folds += fit_models(cohort, [cohort.plan.splits[number]], space)
    # Folds by patient had no choice of their own, so they would flatter the winner.
    return replace(winner, folds=folds, patient_folds=[])


def _case_scores(cohort: ExtractedCohort, space: Workspace) -> list[dict[str, float]]:
    """Score each fold's model on the cases that its thresholds were fitted to."""
    return [
        {"validation_accuracy": model.validation_accuracy, "validation_loss": model.validation_loss}
        for model in fit_models(cohort, cohort.plan.splits, space)
    ]


def _best_first(scores: pd.DataFrame) -> pd.DataFrame:
    columns, ascending = list(_BETTER_FIRST), list(_BETTER_FIRST.values())
    return scores.sort_values(columns, ascending=ascending, ignore_index=True)


def _history(fits: Mapping[str, list[Fit]]) -> pd.DataFrame:
    return pd.DataFrame(
        {"arm": name, "fold": fold, "epoch": number, **epoch}
        for name, own in fits.items()
        for fold, fit in enumerate(own)
        for number, epoch in enumerate(fit.record().history, 1)
    )
