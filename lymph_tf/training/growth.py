"""Fits each fold, on a sample that grows while the fold's own inner folds still improve."""

from collections.abc import Sequence

from lymph_tf.cohort.splits import Split
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.store import keys
from lymph_tf.training.cohort import ExtractedCohort
from lymph_tf.training.fit import Fit, run_fits, training_precision

_WORTH_DOUBLING = 0.01  # in held-out log loss; a smaller gain moves the AUC by a few thousandths


def fit_while_growing(
    cohort: ExtractedCohort, splits: Sequence[Split], space: Workspace
) -> list[tuple[ExtractedCohort, Fit]]:
    """Return each split's fit, with the cohort as that fit saw it.

    Each fold stops by itself, since a shared size would give its test cases a say.
    """
    growing, fits = splits, plan_fits(cohort, space, splits)
    run_fits(fits, space)
    latest = {split: (cohort, fit) for split, fit in zip(growing, fits, strict=True)}
    if len(cohort.plan.sampling.sizes) < 2:
        return [latest[split] for split in splits]
    losses = {split: _held_out_loss(fit) for split, (_, fit) in latest.items()}
    for size in cohort.plan.sampling.sizes[1:]:
        case_ids = {case_id for split in growing for case_id in split.train + split.validation}
        cohort = cohort.grown(case_ids, size, space)
        fits = plan_fits(cohort, space, growing)
        run_fits(fits, space)
        latest |= {split: (cohort, fit) for split, fit in zip(growing, fits, strict=True)}
        before, losses = losses, dict(zip(growing, map(_held_out_loss, fits), strict=True))
        growing = [split for split in losses if losses[split] < before[split] - _WORTH_DOUBLING]
        if not growing:
            break
    return [latest[split] for split in splits]


def _held_out_loss(fit: Fit) -> float:
    return fit.record().loss


def plan_fits(cohort: ExtractedCohort, space: Workspace, splits: Sequence[Split] = ()) -> list[Fit]:
    """Describe the fit of each split, by default the plan's, without running any."""
    plan = cohort.plan
    start, precision = plan.start_key(space.cache), training_precision(plan.recipe, space)

    def described(case_ids: Sequence[str]) -> list[tuple[str, str, list[str]]]:
        return [
            (
                plan.case(c).label,
                plan.case(c).site,
                [cohort.slides[s].folder.name for s in cohort.usable(c)],
            )
            for c in case_ids
        ]

    fits = []
    for split in splits or plan.fitted_splits:
        cases = described(split.train), described(split.validation)
        sources = [s for c in split.train + split.validation for s in cohort.usable(c)]
        fits.append(
            Fit(
                recipe=plan.recipe,
                rule=plan.rule,
                train=cohort.examples(split.train, with_views=True),
                validation=cohort.examples(split.validation),
                weights=plan.weights,
                precision=precision,
                given={s: cohort.slides[s].fingerprint for s in sources if s.is_features},
                folder=space.cache.entry(
                    "fits", keys.fit(plan.portable_recipe, cases, start, precision)
                ),
            )
        )
    return fits
