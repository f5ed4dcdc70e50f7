from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lymph_tf import InputError
from lymph_tf.cohort.cases import Case
from lymph_tf.cohort.examples import Example
from lymph_tf.cohort.splits import Split, inner_folds, make_splits
from lymph_tf.settings.schema import SplitSettings


def cohort(sizes):
    return [
        Case(f"{k}-{n}", (), str(k), f"site{n % 3}")
        for k, size in enumerate(sizes)
        for n in range(size)
    ]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(5, 30), min_size=2, max_size=4), st.integers(2, 5), st.integers(0, 99))
def test_k_folds_test_every_case_once_and_evenly(sizes, folds, seed):
    cases, how = cohort(sizes), SplitSettings(folds=folds, validation=0.15)
    splits = make_splits(cases, how, seed)
    assert splits == make_splits(cases[::-1], how, seed)
    assert sorted(c for split in splits for c in split.test) == sorted(case.id for case in cases)
    for split in splits:
        assert sorted(split.train + split.validation + split.test) == sorted(c.id for c in cases)
        tested = Counter(int(case_id[0]) for case_id in split.test)
        assert all(abs(tested[k] - size / folds) < 1 for k, size in enumerate(sizes))


def test_repeated_hold_outs_have_the_stated_shares_and_differ():
    splits = make_splits(
        cohort([60, 40]),
        SplitSettings(folds=3, by="case", method="holdout", test=0.15, validation=0.15),
        0,
    )
    assert {tuple(map(len, split.sets().values())) for split in splits} == {(70, 15, 15)}
    assert len(set(splits)) == 3


@pytest.mark.parametrize("method", ["kfold", "holdout"])
def test_sites_are_kept_apart_in_every_set_with_even_classes(method):
    cases = [Case(f"{n}", (), "ab"[n // 5 % 2], f"site{n // 5}") for n in range(200)]
    how = SplitSettings(folds=5, method=method, by="site", validation=0.15)
    splits = make_splits(cases, how, 0)
    assert len(set(splits)) == 5
    for split in splits:
        sites = [{int(c) // 5 for c in ids} for ids in split.sets().values()]
        assert sum(map(len, sites)) == 40 and all(sites)
        assert Counter(site % 2 for site in sites[2]) == {0: 4, 1: 4}


def test_inner_folds_keep_sites_whole_unless_a_class_has_only_one():
    def folds(sites):
        return inner_folds([Example(n % 2, 1, (), site=sites(n)) for n in range(48)], 0)

    apart = folds(lambda n: f"site{n % 6}")
    assert apart.across_sites and all(len(set(apart.folds[n::6])) == 1 for n in range(6))
    stuck = folds(lambda n: f"site{n % 6}" if n % 2 else "only")
    assert not stuck.across_sites and len(set(stuck.folds[::2])) == 10


def test_the_sheets_own_split_is_used_and_checked():
    cases = [
        Case(c.id, (), c.label, split="test" if c.id.endswith("0") else "train")
        for c in cohort([3, 3])
    ]
    assert make_splits(cases, SplitSettings(folds=5), 0)[0].test == ("0-0", "1-0")
    with pytest.raises(InputError, match="'x' has no split"):
        make_splits([*cases, Case("x", (), "0")], SplitSettings(folds=1), 0)


def test_a_small_class_is_refused_and_a_leak_cannot_be_built():
    with pytest.raises(InputError, match="Class '1' has 2 cases"):
        make_splits(cohort([9, 2]), SplitSettings(folds=1), 0)
    with pytest.raises(ValueError, match="two sets"):
        Split(("a",), (), ("a",))
