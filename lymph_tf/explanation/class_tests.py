"""Tests of nuclear measures between classes."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

P_VALUES = ("p_per_case", "q_fdr", "p_per_nucleus_as_in_paper")
_COLUMNS = "measure class_a class_b cases_a cases_b median_a median_b cliffs_delta p_per_case"


def compare_classes(
    cases: pd.DataFrame, nuclei: pd.DataFrame, measures: Sequence[str]
) -> pd.DataFrame:
    """Mann-Whitney tests on one value per case, with Benjamini-Hochberg correction.

    Both tables have a `group` column. `p_per_nucleus_as_in_paper` treats the nuclei of one
    patient as independent, which they are not; it is there only for comparison with the study.
    """
    rows = []
    groups = sorted(set(cases["group"]) - {""})
    for measure, pair in itertools.product(measures, itertools.combinations(groups, 2)):
        first, second = (cases.loc[cases["group"] == name, measure].dropna() for name in pair)
        if not len(first) or not len(second):
            continue
        test = stats.mannwhitneyu(first, second)
        pooled = np.nan
        if measure in nuclei:
            pooled = stats.mannwhitneyu(
                *(nuclei.loc[nuclei["group"] == name, measure].dropna() for name in pair)
            ).pvalue
        delta = 2 * test.statistic / (len(first) * len(second)) - 1
        sizes, medians = (len(first), len(second)), (first.median(), second.median())
        rows.append(
            (measure, *pair, *sizes, *medians, delta, np.nan_to_num(test.pvalue, nan=1), pooled)
        )
    table = pd.DataFrame(rows, columns=[*_COLUMNS.split(), "p_per_nucleus_as_in_paper"])
    corrected = stats.false_discovery_control(table["p_per_case"]) if rows else []
    table.insert(len(table.columns) - 1, "q_fdr", corrected)
    return table
