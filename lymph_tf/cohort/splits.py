"""Stratified, seeded splits in which no case sits on two sides, and no site if that can be had."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.cohort.cases import FEWEST_IN_A_CLASS, Case
from lymph_tf.cohort.examples import Example
from lymph_tf.errors import InputError, refuse
from lymph_tf.settings.settled import SettledSplit

SETS = ("train", "validation", "test")
_INNER_FOLDS = 10  # with five, each inner model lacks so many sites that the bound is too gloomy


@dataclass(frozen=True)
class Split:
    train: tuple[str, ...]
    validation: tuple[str, ...]
    test: tuple[str, ...]

    def __post_init__(self) -> None:
        uses = Counter(self.train + self.validation + self.test)
        if shared := [case_id for case_id, count in uses.items() if count > 1]:
            raise ValueError(f"case {shared[0]!r} is in two sets")

    def sets(self) -> dict[str, tuple[str, ...]]:
        return {"train": self.train, "validation": self.validation, "test": self.test}


def make_splits(cases: Sequence[Case], settings: SettledSplit, seed: int) -> list[Split]:
    """Split the cases. The sheet's own split outranks the settings.

    A `settings.validation` of `auto` sets no cases aside, for a model that has inner folds.
    """
    cases = sorted(cases, key=lambda case: case.id)  # the order of the sheet changes nothing
    sizes, random = Counter(case.label for case in cases), np.random.default_rng(seed)
    if len(sizes) < 2:
        raise InputError(
            f"The sheet has one class only ({', '.join(sizes)}). Add cases of another."
        )
    if any(case.split for case in cases):
        tests = [_tests_from_sheet(cases)]
    elif settings.by == "site":
        tests = _tests_by_site(cases, settings, seed)
    else:
        tests = _tests_by_case(cases, settings, random)
    splits = []
    for test in tests:
        rest = [case for case in cases if case.id not in test]
        validation = {case.id for case in rest if case.split == "validation"}
        if settings.validation != "auto" and not validation:
            if settings.by != "case":
                share = settings.validation * len(cases) / max(1, len(rest))
                validation = _validation_by_site(rest, share, seed)
            validation = validation or _draw(rest, sizes, settings.validation, 1, random)
        train = [case for case in rest if case.id not in validation]
        counts = Counter(case.label for case in train)
        refuse(
            f"Class {label!r} has too few cases left to train and validate on in one of the folds. "
            "Add cases of it, or split differently."
            for label in sizes
            if counts[label] < (1 if validation else 2)
        )
        splits.append(
            Split(tuple(c.id for c in train), tuple(sorted(validation)), tuple(sorted(test)))
        )
    return splits


def deal(cases: Sequence[Case], folds: int, random: np.random.Generator) -> list[set[str]]:
    """Return stratified folds: the cases are dealt out like cards, one class after another."""
    ordered = [case.id for own in _shuffled_classes(cases, random) for case in own]
    return [set(ordered[fold::folds]) for fold in range(folds)]


def _tests_from_sheet(cases: Sequence[Case]) -> set[str]:
    problems = [
        f"Case {case.id!r} has no split. Fill the sheet's split column on every row, or delete it."
        for case in cases
        if not case.split
    ]
    test = {case.id for case in cases if case.split == "test"}
    if not test:
        problems.append("The sheet's split column has no test case. Mark some as test.")
    refuse(problems)
    return test


def _tests_by_case(
    cases: Sequence[Case], settings: SettledSplit, random: np.random.Generator
) -> list[set[str]]:
    sizes = Counter(case.label for case in cases)
    refuse(
        f"Class {label!r} has {count} {'case' if count == 1 else 'cases'}, too few to train, "
        f"validate and test on. Give it at least {FEWEST_IN_A_CLASS} cases, or remove the class."
        for label, count in sizes.items()
        if count < FEWEST_IN_A_CLASS
    )
    if settings.folds == 1 or settings.method == "holdout":
        return [_draw(cases, sizes, settings.test, 2, random) for _ in range(settings.folds)]
    if settings.folds > len(cases):
        raise InputError(
            f"{len(cases)} cases cannot fill {settings.folds} folds. Lower split.folds."
        )
    return deal(cases, settings.folds, random)


def _shuffled_classes(cases: Sequence[Case], random: np.random.Generator) -> list[list[Case]]:
    classes = defaultdict(list)
    for case in cases:
        classes[case.label].append(case)
    return [[own[i] for i in random.permutation(len(own))] for _, own in sorted(classes.items())]


def _draw(
    cases: Sequence[Case],
    sizes: Counter[str],
    share: float,
    spare: int,
    random: np.random.Generator,
) -> set[str]:
    """Draw `share` of each whole class, but at least one case, while `spare` cases remain."""
    drawn = set()
    for own in _shuffled_classes(cases, random):
        wanted = max(1, int(share * sizes[own[0].label] + 0.5))
        drawn |= {case.id for case in own[: max(0, min(wanted, len(own) - spare))]}
    return drawn


def _tests_by_site(cases: Sequence[Case], settings: SettledSplit, seed: int) -> list[set[str]]:
    if len({case.site for case in cases} - {""}) < 2:
        raise InputError("split.by=site needs two sites or more. Fill in the sheet's site column.")
    if settings.folds > 1 and settings.method == "kfold":
        return _site_parts(cases, settings.folds, seed)
    tests = _sound_site_parts(cases, settings.test, seed)[: settings.folds]
    if not tests:
        raise InputError(
            "No group of sites has every class while the other sites do too. Use split.by=case, or "
            "several folds."
        )
    return tests


def _validation_by_site(cases: Sequence[Case], share: float, seed: int) -> set[str]:
    """Return whole sites to validate on; none if that would cost training too much."""
    if len({case.site for case in cases}) < 2:
        return set()
    parts = _sound_site_parts(cases, share, seed)
    return next((part for part in parts if len(part) <= len(cases) / 2), set())


def _sound_site_parts(cases: Sequence[Case], share: float, seed: int) -> list[set[str]]:
    """Return groups of sites that have every class and leave every class, nearest `share` first."""
    labels = {case.label for case in cases}

    def is_sound(part: set[str]) -> bool:
        sides = {(case.id in part, case.label) for case in cases}
        return len(sides) == 2 * len(labels)

    parts = filter(is_sound, _site_parts(cases, round(1 / share), seed))
    return sorted(parts, key=lambda part: abs(len(part) - share * len(cases)))


def _site_parts(cases: Sequence[Case], count: int, seed: int) -> list[set[str]]:
    """Divide the cases into up to `count` parts. Those without a site count as one site."""
    folds = _group_folds([case.label for case in cases], [case.site for case in cases], count, seed)
    return [
        {cases[n].id for n in np.flatnonzero(folds == fold).tolist()} for fold in np.unique(folds)
    ]


def _group_folds(labels: Sequence[object], groups: Sequence[str], count: int, seed: int) -> Array:
    """Number each case's fold, keeping each group whole and the classes as even as that allows."""
    folds = np.zeros(len(labels), int)
    count = min(max(2, count), len(set(groups)), max(Counter(labels).values()))
    if count < 2:
        return folds
    from sklearn.model_selection import StratifiedGroupKFold  # which takes a second to import

    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # of a class with fewer cases than folds
        for fold, (_, members) in enumerate(splitter.split(labels, labels, groups)):
            folds[members] = fold
    return np.asarray(np.unique(folds, return_inverse=True)[1])


@dataclass(frozen=True)
class InnerFolds:
    folds: Array  # the fold of each case, numbered from 0 without a gap
    across_sites: bool  # whether every site lies within one fold


def inner_folds(examples: Sequence[Example], seed: int) -> InnerFolds:
    """Divide training cases by site. A class that would lie in one fold alone is dealt by case."""
    labels = np.array([example.label for example in examples])
    folds = _group_folds(
        labels.tolist(), [example.site for example in examples], _INNER_FOLDS, seed
    )
    stuck = np.isin(labels, [own for own in np.unique(labels) if np.ptp(folds[labels == own]) == 0])
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(stuck))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    folds[by_class] = np.arange(len(by_class)) % _INNER_FOLDS
    return InnerFolds(np.unique(folds, return_inverse=True)[1], not stuck.any())


def confounded_class(examples: Sequence[Example]) -> int | None:
    """Return a class whose cases all come from one site that has no other class, if any."""
    cells = {(example.label, example.site) for example in examples}
    sites_of = Counter(label for label, _ in cells)
    classes_at = Counter(site for _, site in cells)
    alone = [label for label, site in cells if site and sites_of[label] == classes_at[site] == 1]
    return min(alone, default=None)
