"""Looks for what inflates scores: copies across cases, and colour or site as a shortcut."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from lymph_tf.cohort.cases import Case
from lymph_tf.cohort.splits import Split, deal
from lymph_tf.evaluation.duplicates import copied_features, has_detail, near_duplicates
from lymph_tf.evaluation.inputs import Appearance, Thumbnail
from lymph_tf.evaluation.results import Audit, DuplicatePair
from lymph_tf.evaluation.shortcuts import Folds, colour_shortcut, site_shortcut

_FOLDS = 5


def audit(cases: Sequence[Case], splits: Sequence[Split] | None, appearance: Appearance) -> Audit:
    """Look for copies across cases, and test colour and site as shortcuts under `splits`.

    Without splits, the cases are dealt into folds by patient.
    """
    number = {case.id: n for n, case in enumerate(cases)}
    labels = np.array([case.label for case in cases])
    sites = np.array([case.site for case in cases])
    folds = _folds_by_patient(cases) if splits is None else _numbered(splits, number)
    kept_apart = all(not set(sites[train]) & set(sites[test]) for train, test in folds)
    site_by_patient = None
    if splits and kept_apart:
        site_by_patient = site_shortcut(sites, labels, _folds_by_patient(cases))
    colours = np.array([appearance.colours.get(case.id, (0, 0, 0)) for case in cases], float)
    files = [file for file in appearance.thumbnails if file.case_id in number]
    images = [file for file in files if has_detail(file.grey)]
    features = [file for file in files if len(file.sketch)]
    compared = {file.case_id for file in images + features}
    similar = near_duplicates(np.array([file.grey for file in images]), _owners(images))
    copied = copied_features([file.sketch for file in features], _owners(features))
    return Audit(
        near_duplicates=_named(similar, images) + _named(copied, features),
        images_compared=len(images),
        feature_files_compared=len(features),
        cases_not_compared=len(cases) - len(compared),
        colour=colour_shortcut(colours, labels, folds),
        site=site_shortcut(sites, labels, folds),
        sites_kept_apart=kept_apart,
        site_by_patient=site_by_patient,
    )


def _numbered(splits: Sequence[Split], number: Mapping[str, int]) -> Folds:
    return [
        (
            np.array([number[case_id] for case_id in split.train], int),
            np.array([number[case_id] for case_id in split.test], int),
        )
        for split in splits
    ]


def _folds_by_patient(cases: Sequence[Case]) -> Folds:
    tests = deal(cases, _FOLDS, np.random.default_rng(0))
    marks = [np.array([case.id in test for case in cases]) for test in tests]
    return [(np.flatnonzero(~tested), np.flatnonzero(tested)) for tested in marks]


def _owners(files: Sequence[Thumbnail]) -> list[str]:
    return [file.case_id for file in files]


def _named(
    pairs: Sequence[tuple[int, int, float]], files: Sequence[Thumbnail]
) -> list[DuplicatePair]:
    return [
        DuplicatePair(
            cases=(files[a].case_id, files[b].case_id),
            files=(Path(files[a].path).name, Path(files[b].path).name),
            similarity=round(similarity, 3),
        )
        for a, b, similarity in pairs
    ]
