"""Decides how a cohort is split: by site where it can be, and never testing on a seen case."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from lymph_tf.cohort.cases import Case
from lymph_tf.cohort.splits import Split, make_splits
from lymph_tf.errors import InputError, SlideError
from lymph_tf.extraction.fingerprints import take_fingerprints, whole_contents
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import MANIFEST, Bundle
from lymph_tf.model.seen_cases import SAME_ID, CaseMarks, SeenCases
from lymph_tf.settings.settled import SettledRecipe, SettledTiles
from lymph_tf.slides.features import survey_features
from lymph_tf.slides.tiles.tiler import Tiler
from lymph_tf.store.cache import key_of


@dataclass(frozen=True)
class Splitting:
    splits: list[Split]
    by: str  # `site`, `case`, or `sheet` if the sheet has a split of its own
    patient_splits: list[Split] = field(default_factory=list)  # to show beside splits by site
    notes: list[str] = field(default_factory=list)
    seen: frozenset[str] = frozenset()  # the cases that the starting weights may have seen


def inherited_cases(weights: Path | None) -> SeenCases:
    """Return the cases that shaped a bundle's encoder, if the weights are a bundle's."""
    if not weights or not weights.with_name(MANIFEST).is_file():
        return SeenCases()
    bundle = Bundle.load(weights.parent)
    if not bundle.facts.recipe.model.frozen:
        return bundle.seen_cases()
    # A frozen encoder learned nothing from the bundle's own cases, which are its last cohort.
    return SeenCases(bundle.seen_cases().cohorts[:-1])


def split_cohort(
    cases: Sequence[Case], recipe: SettledRecipe, inherited: SeenCases, space: Workspace
) -> Splitting:
    """Split the cases. Those that the starting weights have seen are only ever trained on."""
    signs = recognise_cases(cases, inherited, recipe.tile, space) if inherited.cohorts else {}
    if not signs:
        return _split(cases, recipe)
    with suppress(InputError):
        return _split_without(set(signs), cases, recipe)
    # Ids such as 1, 2 and 3 recur in every lab. If so many match, they are other patients'.
    certain = {case_id for case_id, sign in signs.items() if sign != SAME_ID}
    try:
        splitting = _split_without(certain, cases, recipe) if certain else _split(cases, recipe)
    except InputError as error:
        raise InputError(
            f"The earlier model was trained on {len(certain)} of these cases, which "
            f"therefore cannot be tested on. Among the others: {error.problems[0]}"
        ) from error
    note = (
        f"{len(signs) - len(certain)} cases share only their ids with those that trained "
        "the earlier model, and are taken for other patients. If they are the same, the scores "
        "are inflated"
    )
    return replace(splitting, notes=[*splitting.notes, note])


def _split(cases: Sequence[Case], recipe: SettledRecipe) -> Splitting:
    def splits_by(unit: str) -> list[Split]:
        return make_splits(cases, recipe.split.changed(by=unit), recipe.seed)

    if any(case.split for case in cases):
        return Splitting(splits_by(recipe.split.by), "sheet")
    has_sites = len({case.site for case in cases} - {""}) > 1
    if recipe.split.by == "case" or (recipe.split.by == "auto" and not has_sites):
        return Splitting(splits_by("case"), "case")
    try:
        splitting = Splitting(splits_by("site"), "site")
    except InputError as error:
        if recipe.split.by == "site":
            raise
        cause = error.problems[0].partition(". ")[0]
        note = f"The tests are by patient, as the sites cannot be kept apart. By site: {cause}"
        return Splitting(splits_by("auto"), "case", notes=[note])
    if recipe.model.frozen:  # fine-tuning everything twice is too dear for a comparison
        with suppress(InputError):
            return replace(splitting, patient_splits=splits_by("case"))
    return splitting


def _split_without(seen: set[str], cases: Sequence[Case], recipe: SettledRecipe) -> Splitting:
    splitting = _split([case for case in cases if case.id not in seen], recipe)
    sites = {case.id: case.site for case in cases}

    def with_seen(split: Split, by_site: bool) -> Split:
        closed = {sites[case_id] for case_id in split.test} if by_site else set()
        added = [case_id for case_id in seen if sites[case_id] not in closed]
        return replace(split, train=tuple(sorted([*split.train, *added])))

    note = (
        f"The earlier model may have seen {len(seen)} of these cases, such as {min(seen)!r}, "
        "so they are trained on and never tested"
    )
    return Splitting(
        [with_seen(split, splitting.by == "site") for split in splitting.splits],
        splitting.by,
        [with_seen(split, False) for split in splitting.patient_splits],
        [*splitting.notes, note],
        frozenset(seen),
    )


def recognise_cases(
    cases: Sequence[Case], inherited: SeenCases, settings: SettledTiles, space: Workspace
) -> dict[str, str]:
    """Return the strongest sign that it was seen, for each case that gives one."""
    fingerprints = take_fingerprints(cases, space)
    tasks = [
        (case, [content for source in case.sources for content in fingerprints[source].contents])
        for case in cases
    ]
    if inherited.needs_whole_hashes:
        tasks = [(case, own + whole_contents(case.sources, space.cache)) for case, own in tasks]
    signs = space.jobs.all(partial(_sign, inherited, settings), tasks, "Looking for seen cases")
    return {case.id: sign for case, sign in zip(cases, signs, strict=True) if sign}


def _sign(inherited: SeenCases, settings: SettledTiles, task: tuple[Case, list[str]]) -> str:
    (case, contents), thumbnails = task, []
    for source in case.sources:
        if source.is_features:  # saved again, it has other bytes but the same sketch
            with suppress(SlideError):
                contents.append(key_of(survey_features(source).sketch))
            continue
        with suppress(SlideError), Tiler(source, settings) as tiler:  # the plan reports the error
            if source.path.is_dir():  # a patch has no thumbnail until it is read
                list(tiler.read(tiler.candidates))
            thumbnails += list(tiler.survey().thumbnails)
    return inherited.recognise(CaseMarks(case.id, contents, thumbnails))
