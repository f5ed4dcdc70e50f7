"""Looks for what inflates scores: copies across cases, and colour or site as a shortcut."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lymph_tf.cohort.cases import Case
from lymph_tf.cohort.splits import Split
from lymph_tf.evaluation.duplicates import copied_features, has_detail, near_duplicates
from lymph_tf.evaluation.inputs import Appearance, Thumbnail
from lymph_tf.evaluation.results import Audit, DuplicatePair
from lymph_tf.evaluation.shortcuts import colour_shortcut, site_shortcut


def audit(cases: Sequence[Case], splits: Sequence[Split], appearance: Appearance) -> Audit:
    """Look for copies across cases, and test colour and site as shortcuts under `splits`."""
    number = {case.id: n for n, case in enumerate(cases)}
    labels = np.array([case.label for case in cases])
    sites = np.array([case.site for case in cases])
    folds = [
        (
            np.array([number[case_id] for case_id in split.train], int),
            np.array([number[case_id] for case_id in split.test], int),
        )
        for split in splits
    ]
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
        sites_kept_apart=all(not set(sites[train]) & set(sites[test]) for train, test in folds),
    )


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
