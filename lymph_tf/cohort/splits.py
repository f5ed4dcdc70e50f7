"""Stratified, seeded splits in which no case sits on two sides."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lymph_tf.cohort.cases import Case
from lymph_tf.errors import refuse
from lymph_tf.settings.settled import SettledSplit

SETS = ("train", "validation", "test")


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
        return {name: getattr(self, name) for name in SETS}


def make_splits(cases: Sequence[Case], settings: SettledSplit, seed: int) -> list[Split]:
    """`settings.validation` of `auto` sets no cases aside; the sheet's own split outranks all."""
    cases = sorted(cases, key=lambda case: case.id)  # the order of the sheet changes nothing
    share = 0.0 if settings.validation == "auto" else settings.validation
    random = np.random.default_rng(seed)
    sizes = Counter(case.label for case in cases)
    if len(sizes) < 2:
        refuse([f"The sheet has one class only ({', '.join(sizes)}). Add cases of another."])
    if any(case.split for case in cases):
        tests = [_from_sheet(cases)]
    elif settings.by == "site":
        tests = _by_site(cases, settings.folds, seed)
    else:
        refuse(
            f"Class {label!r} has {count} case{'s' * (count > 1)}, too few to train, validate and "
            "test on. Add cases so that it has at least 3, or remove the class."
            for label, count in sizes.items()
            if count < 3
        )
        if settings.folds > 1 and settings.method == "kfold":
            if settings.folds > len(cases):
                refuse(
                    [f"{len(cases)} cases cannot fill {settings.folds} folds. Lower split.folds."]
                )
            tests = deal(cases, settings.folds, random)
        else:
            tests = [_draw(cases, sizes, settings.test, 2, random) for _ in range(settings.folds)]
    splits = []
    for test in tests:
        rest = [case for case in cases if case.id not in test]
        validation = {case.id for case in rest if case.split == "validation"}
        if share and not validation:
            validation = _draw(rest, sizes, share, 1, random)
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


def _shuffled_classes(cases: Sequence[Case], random: np.random.Generator) -> list[list[Case]]:
    classes = defaultdict(list)
    for case in cases:
        classes[case.label].append(case)
    return [[own[i] for i in random.permutation(len(own))] for _, own in sorted(classes.items())]


def deal(cases: Sequence[Case], folds: int, random: np.random.Generator) -> list[set[str]]:
    """Stratified folds: the cases are dealt out like cards, one class after another."""
    deck = [case.id for own in _shuffled_classes(cases, random) for case in own]
    return [set(deck[fold::folds]) for fold in range(folds)]


def _draw(
    cases: Sequence[Case],
    sizes: Counter[str],
    share: float,
    spare: int,
    random: np.random.Generator,
) -> set[str]:
    """`share` of each whole class, but at least one case, while `spare` cases remain."""
    return {
        case.id
        for own in _shuffled_classes(cases, random)
        for case in own[: min(max(1, int(share * sizes[own[0].label] + 0.5)), len(own) - spare)]
    }


def _from_sheet(cases: Sequence[Case]) -> set[str]:
    problems = [
        f"Case {case.id!r} has no split. Fill the sheet's split column on every row, or delete it."
        for case in cases
        if not case.split
    ]
    test = {case.id for case in cases if case.split == "test"}
    refuse(
        problems + ["The sheet's split column has no test case. Mark some as test."] * (not test)
    )
    return test


def _by_site(cases: Sequence[Case], folds: int, seed: int) -> list[set[str]]:
    """Return test sets that keep each site whole, and the classes as even as that allows."""
    from sklearn.model_selection import StratifiedGroupKFold

    labels, sites = [case.label for case in cases], [case.site for case in cases]
    if "" in sites or len(set(sites)) < 2:
        refuse(
            ["split.by=site needs two sites or more. Fill the sheet's site column on every row."]
        )
    parts = min(len(set(sites)), folds if folds > 1 else 5, max(Counter(labels).values()))
    splitter = StratifiedGroupKFold(max(2, parts), shuffle=True, random_state=seed)
    tests = [{cases[n].id for n in test} for _, test in splitter.split(labels, labels, sites)]
    tests = [test for test in tests if test]
    return tests if folds > 1 else [min(tests, key=len)]
